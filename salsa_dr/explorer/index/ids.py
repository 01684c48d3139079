"""Looking rows up by their ids, in a file of the ids' hashes."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.execution.shuffle import grouped
from salsa_dr.explorer.index.files import BUCKET_ROWS, ArrayFile, made_once, regrouped
from salsa_dr.storage.cells import as_text

# Among a billion ids, one look-up in 18 billion meets another id's hash.
_RECORD = np.dtype([("hash", np.uint64), ("row", np.uint32)])
_PAGE_BITS = 16  # the first of a hash, which say where in the file to look


class IdIndex:
    """Finds the rows that have some ids, whatever their case."""

    def __init__(self, placed: MapRows, folder: Path) -> None:
        # Polars's hashes may change between its releases.
        folder = made_once(folder / f"ids-{pl.__version__}", partial(_write, placed))
        self._records = ArrayFile(folder / "records", _RECORD)
        self._page_starts = np.load(folder / "pages.npy")

    def look_up(self, ids: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the rows of each of the ids that has any."""
        if not ids:
            return {}
        hashes, found = _hashes(pa.array(ids, pa.string())), {}
        for page, numbers in grouped(_pages(hashes)):
            records = self._records.read(*self._page_starts[page : page + 2])
            for number in numbers:
                if len(rows := records["row"][records["hash"] == hashes[number]]):
                    found[ids[number]] = rows.astype(np.int64)
        return found


def _hashes(ids: pa.Array) -> np.ndarray:
    return pl.Series(as_text(ids)).str.strip_chars().str.to_lowercase().hash().to_numpy()


def _pages(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _PAGE_BITS)).astype(np.uint16)


def _write(placed: MapRows, folder: Path) -> None:
    folder.mkdir()
    pages_in_bucket = max(1, 2**_PAGE_BITS * BUCKET_ROWS // len(placed))

    def hashed(piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        records = np.empty(len(piece.cells["id"]), _RECORD)
        records["hash"] = _hashes(piece.cells["id"])
        records["row"] = piece.first_row + np.arange(len(records))
        return _pages(records["hash"]).astype(np.int64) // pages_in_bucket, records

    pieces: Iterator[tuple[np.ndarray, np.ndarray]] = placed.map(
        hashed, {"id": placed.ids}, "Indexing the ids", with_coordinates=False
    )
    sizes = np.zeros(2**_PAGE_BITS, np.int64)
    with (folder / "records").open("wb") as file:
        for records in regrouped(pieces, _RECORD, folder):
            pages = _pages(records["hash"])
            sizes += np.bincount(pages, minlength=len(sizes))
            file.write(records.take(np.argsort(pages, kind="stable")).tobytes())
    np.save(folder / "pages.npy", np.append(0, sizes.cumsum()))
