"""Columns that no store holds as such: computed values, features, and joined cells."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from salsa_dr.chemistry.computed import ComputedColumn
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.records import Column, by_chunk
from salsa_dr.storage.rows import Bits, Block, RowSource, to_dense

_READ_BYTES = 16 << 20


class ArrayColumn(Column):
    """A column of numbers that `read(start, stop)` gives, or one `axis` of what it gives."""

    type = "number"

    def __init__(
        self, n_rows: int, read: Callable[[int, int], np.ndarray], axis: int | None = None
    ) -> None:
        self.n_rows, self.read, self.axis = n_rows, read, axis

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        values = self.read(start, min(stop, self.n_rows))
        return pa.array(values if self.axis is None else values[:, self.axis], from_pandas=True)


class FeatureColumn(Column):
    """One of the rows' features, as the user gave it."""

    type = "number"

    def __init__(self, source: RowSource, number: int, paths: list[str]) -> None:
        self.source, self.number, self._paths = source, number, paths

    def __len__(self) -> int:
        return len(self.source)

    @property
    def paths(self) -> list[str]:
        return self._paths

    def arrow(self, start: int, stop: int) -> pa.Array:
        source, stop = self.source, min(stop, len(self))
        step = source.chunk_rows * max(1, _READ_BYTES // source.row_bytes // source.chunk_rows)
        blocks = (source.read(n, min(n + step, stop)) for n in range(start, stop, step))
        values = np.concatenate([*map(self._within, blocks)] or [np.empty(0)])
        cells = pa.array(values, from_pandas=True)
        # By way of its digits, a float32 of 0.1 still equals the 0.1 of a condition.
        return (cells.cast(pa.string()) if values.dtype == np.float32 else cells).cast(pa.float64())

    def _within(self, block: Block) -> np.ndarray:
        columns = block.toarray() if isinstance(block, Bits) else block
        return to_dense(columns[:, [self.number]]).ravel()


class JoinedColumn(Column):
    """The `cells` of some sorted `rows`. The other rows are missing."""

    def __init__(self, n_rows: int, rows: np.ndarray, cells: pa.Array) -> None:
        self.n_rows, self.rows = n_rows, rows
        self.type = "text" if pa.types.is_string(cells.type) else "number"
        exact = self.type == "text" or cells.type == pa.int64()
        self.cells = cells if exact else cells.cast(pa.float64(), safe=False)

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        low, high = np.searchsorted(self.rows, [start, stop])
        places = np.full(min(stop, self.n_rows) - start, -1)
        places[self.rows[low:high] - start] = np.arange(low, high)
        cells = self.cells.take(pa.array(places, mask=places < 0))
        return cells.fill_null("") if self.type == "text" else cells


def cells_at(column: Column, rows: np.ndarray) -> pa.Array:
    """Return the cells of some rows, in the order given, reading each chunk once."""
    rows, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    if isinstance(column, ComputedColumn):
        return column.at(rows).take(order)
    groups = list(by_chunk(rows, CHUNK_ROWS)) or [(0, 0, rows)]
    parts = [column.arrow(start, stop).take(inside) for start, stop, inside in groups]
    return pa.concat_arrays(parts).take(order)
