"""A layer's rows in the order of their places along two axes, read a chunk at a time.

A row's *entry* is its number in that order. On a map of one axis, every y is 0.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.columns import cells_at
from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.index.files import ArrayFile, made_once, write_permuted
from salsa_dr.explorer.jobs import SharedResults
from salsa_dr.methods.atlas.ordering import write_order
from salsa_dr.methods.atlas.tiling import Square
from salsa_dr.plots.scene import evenly_spread
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding
from salsa_dr.storage.records import Column, StoredColumn
from salsa_dr.storage.spatial_order import GROUP, SpatialOrder

_ENTRY = np.dtype(np.uint32)
_KEPT_CHUNKS, _KEPT_TEXT_CHUNKS = 192, 32
_SAMPLED_STRETCHES = 32
_OUTLYING_SHARE = 0.001  # of the rows at each end of an axis, which the curve need not cover


class Plane:
    """Rows in a spatial `order`, whose curve fills the `square`. `folder` holds what is prepared.

    Attributes
    ----------
    boxes : (n_chunks, 4)
        The least x and y in each chunk, and then the greatest.
    """

    def __init__(self, placed: MapRows, order: SpatialOrder, square: Square, folder: Path) -> None:
        self.placed, self.order, self.square, self.folder = placed, order, square, folder
        self.boxes = order.bounds.reshape(-1, 4).astype(np.float64)
        self.points = lru_cache(_KEPT_CHUNKS)(self._points)
        self._text = lru_cache(_KEPT_TEXT_CHUNKS)(self._read_text)
        self._entries = SharedResults[ArrayFile]()

    @classmethod
    def of(cls, placed: MapRows, axes: tuple[int, ...], folder: Path) -> Self:
        """Open the map's own order if it is along these axes, and else one in the `folder`."""
        if axes == (0, 1) and len(placed.axes) == 2 and (order := placed.spatial_order):
            return cls(placed, order, Square(), folder)
        read = partial(_along, placed.read, axes)
        coordinates = LazyEmbedding((len(placed), 2), read)
        square = _square_around(coordinates)
        write = partial(_write_order, coordinates, stored_texts(placed), square)
        folder = made_once(folder / "sorted", write)
        return cls(placed, SpatialOrder(folder / GROUP), square, folder)

    def __len__(self) -> int:
        return len(self.placed)

    @property
    def extent(self) -> np.ndarray:
        """The box around all the rows."""
        return np.append(self.boxes[:, :2].min(axis=0), self.boxes[:, 2:].max(axis=0))

    def chunks_in(self, box: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the numbers of the chunks that reach into a box."""
        overlaps = (self.boxes[:, :2] <= box[2:]) & (self.boxes[:, 2:] >= box[:2])
        return np.flatnonzero(overlaps[:, 0] & overlaps[:, 1])

    def span(self, chunk: int) -> tuple[int, int]:
        """Return the range of a chunk's entries."""
        return int(chunk) * CHUNK_ROWS, min((int(chunk) + 1) * CHUNK_ROWS, len(self))

    def rows(self, chunk: int) -> np.ndarray:
        return np.asarray(self.order.rows.read(*self.span(chunk)))

    def _points(self, chunk: int) -> np.ndarray:
        """Return a chunk's x and y, (2, n_rows)."""
        return np.ascontiguousarray(self.order.embedding.read(*self.span(chunk)).T, np.float64)

    def texts(self, name: str, chunk: int, places: np.ndarray) -> pa.Array:
        """Return the "ids" or "smiles" at some places in a chunk."""
        if name in self.order.members:
            return self._text(name, chunk).take(places)
        return as_text(cells_at(getattr(self.placed, name), self.rows(chunk)[places]))

    def _read_text(self, name: str, chunk: int) -> pa.Array:
        return getattr(self.order, name).arrow(*self.span(chunk))

    def entries(self) -> ArrayFile:
        """Return each row's entry."""
        return self._entries.get(None, self._open_entries)

    def _open_entries(self) -> ArrayFile:
        def pieces() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            with progress.task("Indexing the rows", len(self)) as task:
                for start, stop in spans(len(self), 16 * PIECE_ROWS):
                    yield self.order.rows.read(start, stop), np.arange(start, stop, dtype=_ENTRY)
                    task.advance(stop - start)

        write = partial(write_permuted, pieces=pieces(), dtype=_ENTRY)
        return ArrayFile(made_once(self.folder / "entries", write), _ENTRY)


def by_chunks(entries: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each chunk that holds some of the sorted `entries`, and their places in it."""
    for group in np.split(entries, np.flatnonzero(np.diff(entries // CHUNK_ROWS)) + 1):
        if len(group):
            yield int(group[0]) // CHUNK_ROWS, group % CHUNK_ROWS


def stored_texts(placed: MapRows) -> dict[str, Column]:
    """Return the ids and SMILES that lie in a store, where scattered rows are slow to read."""
    texts = {"ids": placed.ids, "smiles": placed.smiles}
    return {name: one for name, one in texts.items() if isinstance(one, StoredColumn)}


def _along(
    read: Callable[[int, int], np.ndarray], axes: tuple[int, ...], start: int, stop: int
) -> np.ndarray:
    return np.pad(read(start, stop)[:, axes], [(0, 0), (0, 2 - len(axes))])


def _square_around(coordinates: LazyEmbedding) -> Square:
    """Return a square around most rows. A few far outliers would leave the rest on one key."""
    pieces = spans(len(coordinates), CHUNK_ROWS)
    chosen = evenly_spread(len(pieces), _SAMPLED_STRETCHES)
    sample = np.concatenate([coordinates.read(*pieces[n]) for n in chosen], dtype=np.float64)
    low, high = np.quantile(sample, [_OUTLYING_SHARE, 1 - _OUTLYING_SHARE], axis=0)
    side = 1.25 * float((high - low).max() or np.ptp(sample, axis=0).max() or 1)
    return Square(tuple((low + high - side) / 2), side)


def _write_order(
    coordinates: LazyEmbedding, texts: dict[str, Column], square: Square, folder: Path
) -> None:
    with current_executor() as executor:
        write_order(str(folder), coordinates, texts, executor, Checkpoint(), square=square)
