"""The files of the index. Each is made once, whole or not at all, and may be deleted any time."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.shuffle import grouped
from salsa_dr.storage import paths
from salsa_dr.storage.records import take

BUCKET_ROWS = 1 << 21  # that are sorted in memory together
_READ_ROWS = 4096


def stamps(stores: Iterable[str]) -> list[str]:
    """Return for each store or array a text that changes whenever it is written anew."""
    located = (paths.locate(f"{store}/zarr.json") for store in stores)
    return [filesystem.ukey(file) for filesystem, file in located]


def made_once(path: Path, write: Callable[[Path], object]) -> Path:
    """Return a file or a folder, which `write` makes unless it is there."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, suffix=".partial") as scratch:
        draft = Path(scratch, path.name)
        write(draft)
        paths.flush(str(draft))
        if not path.exists():  # another server may have been quicker
            draft.replace(path)
    return path


@dataclass(frozen=True)
class ArrayFile:
    """A vector in a file of raw bytes. It is not mapped, which would count as memory in use."""

    path: Path
    dtype: np.dtype

    def __len__(self) -> int:
        return self.path.stat().st_size // self.dtype.itemsize

    def read(self, start: int, stop: int) -> np.ndarray:
        return np.fromfile(self.path, self.dtype, stop - start, offset=start * self.dtype.itemsize)

    def take(self, places: np.ndarray) -> np.ndarray:
        return take(self.read, len(self), places, _READ_ROWS)


def regrouped(
    pieces: Iterable[tuple[np.ndarray, np.ndarray]], dtype: np.dtype, folder: Path
) -> Iterator[np.ndarray]:
    """Yield the records of each bucket in turn, given pieces of bucket numbers and records."""
    files: dict[int, Path] = {}
    for buckets, records in pieces:
        for number, members in grouped(buckets.astype(np.uint16)):
            with files.setdefault(number, folder / f"bucket-{number}").open("ab") as file:
                file.write(records.take(members).tobytes())
    with progress.task("Sorting the index", len(files), "parts") as task:
        for _, path in sorted(files.items()):
            yield np.fromfile(path, dtype)
            path.unlink()
            task.advance()


def write_permuted(
    path: Path, pieces: Iterable[tuple[np.ndarray, np.ndarray]], dtype: np.dtype
) -> None:
    """Write a vector, given pieces of places and the values that go there. Each place has one."""
    raw = np.dtype((np.void, dtype.itemsize))  # copied far faster than fields
    pair = np.dtype([("place", np.uint32), ("value", raw)])

    def paired(places: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        records = np.empty(len(places), pair)
        records["place"] = places % BUCKET_ROWS
        records["value"] = values.view(raw)
        return places // BUCKET_ROWS, records

    with path.open("wb") as file:
        for records in regrouped((paired(*piece) for piece in pieces), pair, path.parent):
            values = np.empty(len(records), raw)
            values[records["place"]] = records["value"]
            file.write(values.tobytes())
