"""Matrices of dissimilarities or weights, of which any worker can read any window."""

from abc import abstractmethod

import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import DTypeLike
from scipy import sparse

from salsa_dr.storage import paths, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.records import Column, MemoryColumn, RecordNumbers
from salsa_dr.storage.rows import MemorySource, RowSource, to_dense
from salsa_dr.storage.zarr_source import ZarrCells

MATRIX = "matrix"  # the kind of store
_READ_BYTES = 8 << 20
_DAMDS_ONE = 32767


class Matrix(RowSource):
    """Dense rows in which NaN marks a missing cell.

    Attributes
    ----------
    labels : the rows' names, if they have any; the columns' are in `features`
    identity : a text that changes with the content, where one is known without reading it
    graph : the sparse array that was given, if one was; its absent cells are read as zeros
    """

    form = "dense"
    labels: tuple[str, ...] | None = None
    identity: str | None = None
    graph: sparse.csr_array | None = None

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.row_bytes = (shape[0], shape[1]), 8 * shape[1]
        self.features = numeric_features(shape[1])

    @property
    def ids(self) -> Column:
        return MemoryColumn(pa.array(self.labels)) if self.labels else RecordNumbers(len(self))

    @abstractmethod
    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        """Return a window, in any type of number."""

    def window(self, rows: slice, columns: slice = slice(None)) -> np.ndarray:
        """Return a window as float64. It may be a view, so it must not be changed."""
        return np.asarray(self.cells(rows, columns), np.float64)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.window(slice(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        return MemorySource(self.read(start, stop)) if self.in_memory else super().part(start, stop)

    def among(self, chosen: np.ndarray) -> np.ndarray:
        """Return the square of the `chosen` rows and columns, in their order."""
        square = np.empty((len(chosen), len(chosen)))
        step = max(1, _READ_BYTES // self.row_bytes)
        step = max(step, min(self.chunk_rows, 1024))
        for band in np.unique(chosen // step):
            inside = chosen // step == band
            rows = chosen[inside]
            read = self.read(int(rows.min()), int(rows.max()) + 1)
            square[inside] = read[np.ix_(rows - rows.min(), chosen)]
        return square

    def pair_name(self, row: int, column: int) -> str:
        """Say which cell is meant."""
        if self.labels and max(row, column) < len(self.labels):
            return f"row {self.labels[row]!r}, column {self.labels[column]!r}"
        return f"row {row:,}, column {column:,} (counting from 0)"


class ArrayMatrix(Matrix):
    """A NumPy or Zarr array."""

    def __init__(self, array: np.ndarray | zarr.Array) -> None:
        super().__init__(array.shape)
        self.chunk_rows = getattr(array, "chunks", (1,))[0]
        self.array = array if isinstance(array, np.ndarray) else ZarrCells(array)
        self.in_memory = getattr(self.array, "in_memory", True)

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        return np.asarray(self.array[rows, columns])


class StoredMatrix(Matrix):
    """An array that was written here, of which a missing or damaged chunk is an error."""

    def __init__(self, path: str) -> None:
        about, self.array = stores.open_store(path, MATRIX), ChunkedArray(path)
        super().__init__(self.array.shape)
        self.chunk_rows, self.labels = self.array.chunk_rows, tuple(about["ids"] or ()) or None

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        return np.asarray(self.array.read(rows.start, rows.stop)[:, columns])


class RowsMatrix(Matrix):
    """Any source that is read by whole rows."""

    def __init__(self, source: RowSource) -> None:
        super().__init__(source.shape)
        self.source, self.chunk_rows, self.in_memory = source, source.chunk_rows, source.in_memory
        if isinstance(source, MemorySource) and source.form == "sparse":
            self.graph = source.block

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        step, stop = max(256, _READ_BYTES // self.row_bytes), min(rows.stop, len(self))
        bands = (self.source.read(n, min(n + step, stop)) for n in range(rows.start, stop, step))
        parts = [to_dense(band)[:, columns].copy() for band in bands]
        return np.concatenate(parts) if parts else np.empty((0, self.shape[1]))[:, columns]


class FileMatrix(Matrix):
    """Numbers in a file, row after row. SPIDAL's `damds` has scaled 16-bit integers."""

    def __init__(
        self,
        path: str,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        offset: int = 0,
        damds: bool = False,
    ) -> None:
        super().__init__(shape)
        self.path, self.dtype, self.offset, self.damds = path, np.dtype(dtype), offset, damds

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        values: np.ndarray
        if paths.is_local(self.path):
            values = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[rows, columns]
        else:
            filesystem, name = paths.locate(self.path)
            ends = np.minimum([rows.start, rows.stop], len(self)) * self.shape[1]
            start, end = (self.offset + ends * self.dtype.itemsize).tolist()
            data = filesystem.cat_file(name, start=start, end=end)
            values = np.frombuffer(data, self.dtype).reshape(-1, self.shape[1])[:, columns]
        return np.where(values < 0, np.nan, values / _DAMDS_ONE) if self.damds else values


class Complement(Matrix):
    """Similarities as dissimilarities: `ceiling` minus each."""

    def __init__(self, similarities: Matrix, ceiling: float) -> None:
        super().__init__(similarities.shape)
        self.similarities, self.ceiling, self.labels = similarities, ceiling, similarities.labels
        self.chunk_rows, self.in_memory = similarities.chunk_rows, similarities.in_memory

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        return self.ceiling - self.similarities.window(rows, columns)
