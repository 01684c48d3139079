"""What a store knows about each row besides its features: its id, SMILES and other columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, DTypeLike

from salsa_dr.storage import paths, stores
from salsa_dr.storage.cells import as_text, as_type, is_numeric
from salsa_dr.storage.chunks import CHUNK_ROWS, TEXT, Appender, ChunkedArray
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack

SOURCE = "source"
_READ_BYTES = 2 << 20
Index: TypeAlias = int | slice | list[int] | np.ndarray | np.integer


class Column(ABC):
    """A value for each row, read on demand. Index it as a NumPy vector, or convert it to one.

    Attributes
    ----------
    type : "text", "integer", or "number" (which is NaN where a value is missing)
    """

    type: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def arrow(self, start: int, stop: int) -> pa.Array:
        """Return rows `start` to `stop` as an Arrow array, with nulls for missing numbers."""

    @property
    def paths(self) -> list[str]:
        """The stores that it is read from, if any."""
        return []

    def write(self, path: str) -> None:
        """Store the values, as text, in an array at `path`."""
        stored = Appender(path, TEXT)
        for start in range(0, len(self), CHUNK_ROWS):
            stored.append(as_text(self.arrow(start, start + CHUNK_ROWS)))
        stored.finish({})

    def __getitem__(self, rows: Index) -> Any:
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            return self[row : row + 1].tolist()[0]
        return take(self._numpy, len(self), rows, CHUNK_ROWS)

    def _numpy(self, start: int, stop: int) -> np.ndarray:
        return np.asarray(self.arrow(start, stop).to_numpy(zero_copy_only=False))

    def __iter__(self) -> Iterator[str | float]:
        for start in range(0, len(self), CHUNK_ROWS):
            yield from self[start : start + CHUNK_ROWS].tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self[:], dtype)

    def __repr__(self) -> str:
        return f"<{len(self):,} values ({self.type}): {self[:3].tolist()}>"


def take(
    read: Callable[[int, int], np.ndarray], n_rows: int, rows: Index, chunk_rows: int
) -> np.ndarray:
    """Return the rows that a slice, a mask or row numbers choose, reading each chunk once."""
    if isinstance(rows, slice):
        span = range(n_rows)[rows]
        if span.step == 1:
            return read(span.start, max(span.start, span.stop))
        rows = np.arange(span.start, span.stop, span.step)
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64)
    if rows.size and not -n_rows <= rows.min() <= rows.max() < n_rows:
        raise IndexError(f"There are only {n_rows:,} rows.")
    rows, order = np.unique(rows % max(1, n_rows), return_inverse=True)
    pieces = [read(start, stop)[inside] for start, stop, inside in by_chunk(rows, chunk_rows)]
    return np.concatenate(pieces or [read(0, 0)])[order]


def by_chunk(rows: np.ndarray, chunk_rows: int) -> Iterator[tuple[int, int, np.ndarray]]:
    """Group sorted row numbers by chunk: yield a range to read, and their places within it."""
    for group in np.split(rows, np.flatnonzero(np.diff(rows // chunk_rows)) + 1):
        if len(group):
            yield int(group[0]), int(group[-1]) + 1, group - group[0]


def read_chosen(source: RowSource, rows: np.ndarray) -> Block:
    """Return a source's `rows`, in the order given. Only the chunks that hold them are read."""
    if isinstance(source, MemorySource):
        return source.block[rows]
    if (np.diff(rows) < 0).any():
        in_order, places = np.unique(rows, return_inverse=True)
        return read_chosen(source, in_order)[places]
    stretch = source.chunk_rows * max(1, _READ_BYTES // source.row_bytes // source.chunk_rows)
    blocks = [source.read(start, stop)[inside] for start, stop, inside in by_chunk(rows, stretch)]
    return stack(blocks or [source.read(0, 1)[:0]])


class StoredColumn(Column):
    """Text as it was read, converted to numbers where every cell is one."""

    def __init__(self, path: str, type: str = "text") -> None:
        self.text, self.type = ChunkedArray(path), type

    def __len__(self) -> int:
        return self.text.shape[0]

    @property
    def paths(self) -> list[str]:
        return [self.text.path]

    def arrow(self, start: int, stop: int) -> pa.Array:
        return as_type(self.text.read(start, stop), self.type)


class MemoryColumn(Column):
    """Values in memory, with the type that they would have in a store."""

    def __init__(self, values: pa.Array | pa.ChunkedArray, text: bool = False) -> None:
        self.values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        whole = pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)
        self.type = "text"
        if is_numeric(values.type) and not text:
            fits_int64 = whole and not values.null_count and values.type != pa.uint64()
            self.type = "integer" if fits_int64 else "number"

    def __len__(self) -> int:
        return len(self.values)

    def arrow(self, start: int, stop: int) -> pa.Array:
        values = self.values[start:stop]
        if self.type == "text":
            return as_text(values)
        return values.cast(pa.int64() if self.type == "integer" else pa.float64(), safe=False)


class RecordNumbers(Column):
    """Each row's place among the input's records, from 0, given those that were `skipped`."""

    type = "integer"

    def __init__(self, n_rows: int, skipped: ArrayLike = ()) -> None:
        self._n_rows, self._skipped = n_rows, np.asarray(skipped, np.int64)
        self._rows_before = self._skipped - np.arange(len(self._skipped))

    def __len__(self) -> int:
        return self._n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        rows = np.arange(start, min(stop, self._n_rows))
        return pa.array(rows + np.searchsorted(self._rows_before, rows, "right"))

    def write(self, path: str) -> None:
        """Store only the gaps, from which the numbers follow."""
        if has_skipped := len(self._skipped) > 0:
            stores.write_array(f"{path}/skipped", self._skipped)
        stores.write_group(path, {"row_numbers": len(self), "has_skipped": has_skipped})


class SourceColumn(Column):
    """The name of the input that each row came from, given each input's name and count of rows."""

    type = "text"

    def __init__(self, sources: Sequence[tuple[str, int]]) -> None:
        names, counts = zip(*sources, strict=True)
        self._names, self._ends = pa.array(names, pa.string()), np.cumsum(counts)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def arrow(self, start: int, stop: int) -> pa.Array:
        rows = np.arange(start, min(stop, len(self)))
        return self._names.take(np.searchsorted(self._ends, rows, "right"))


class Records:
    """The ids, SMILES and other columns of a dataset, a map or placed rows. All are read lazily."""

    def __init__(self, path: PathLike) -> None:
        self.path = paths.absolute(path)

    @cached_property
    def members(self) -> list[str]:
        """The arrays and groups that hold them, relative to `path`."""
        names = ("ids", "smiles", "columns")
        return [name for name in names if paths.exists(f"{self.path}/{name}/zarr.json")]

    @cached_property
    def ids(self) -> Column:
        """The ids as text; for input without any, record numbers from 0."""
        about = stores.read_attributes(f"{self.path}/ids")
        if "row_numbers" not in about:
            return StoredColumn(f"{self.path}/ids")
        skipped = ChunkedArray(f"{self.path}/ids/skipped")
        numbers = skipped.read(0, skipped.shape[0]) if about["has_skipped"] else ()
        return RecordNumbers(about["row_numbers"], numbers)

    @cached_property
    def smiles(self) -> Column | None:
        """The structures as the input gave them, before any standardising."""
        return StoredColumn(f"{self.path}/smiles") if "smiles" in self.members else None

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The input's other columns or SDF tags by name, and `source` if there were several."""
        if "columns" not in self.members:
            return {}
        about = stores.read_attributes(f"{self.path}/columns")
        columns: dict[str, Column] = {
            name: StoredColumn(f"{self.path}/columns/{number}", type)
            for number, (name, type) in enumerate(about["columns"])
        }
        if "sources" in about:
            columns[SOURCE] = SourceColumn(about["sources"])
        return columns


class MemoryRecords(Records):
    """The ids, SMILES and other columns of a data frame, which no store holds yet."""

    def __init__(
        self,
        n_rows: int,
        ids: Column | None,
        smiles: Column | None,
        columns: Mapping[str, Column],
    ) -> None:
        self.path = "the table"
        self.ids = RecordNumbers(n_rows) if ids is None else ids
        self.smiles, self.columns = smiles, {**columns}
        present = {"ids": True, "smiles": smiles is not None, "columns": bool(columns)}
        self.members = [name for name in present if present[name]]

    def write(self, path: str) -> None:
        """Give them to the store at `path`."""
        self.ids.write(f"{path}/ids")
        if self.smiles is not None:
            self.smiles.write(f"{path}/smiles")
        if self.columns:
            types = [[name, column.type] for name, column in self.columns.items()]
            stores.write_group(f"{path}/columns", {"columns": types})
        for number, column in enumerate(self.columns.values()):
            column.write(f"{path}/columns/{number}")
