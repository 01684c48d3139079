"""Centred rows, a tile at a time, whatever form their block has.

Packed and sparse rows cannot be centred without making them dense. So a tile holds a stand-in
`t` for each row, and the centred, scaled row is `factor * t - shift`. Callers fold `factor` into
their tables and `shift` into their constants, once for a whole pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from salsa_dr.numerics import products
from salsa_dr.numerics.lanes import aligned, lane_count
from salsa_dr.storage.rows import Bits, Block, Form

_TILE_BYTES = 1 << 21  # of a tile's product with a table, or of its own dense rows
_MOST_TILE_ROWS = 2048
_FLOAT32_RANGE = 3e4  # logits up to this size are good to about 0.003
_ENTRIES_PER_COLUMN = 24  # in a strip of rows that is transposed; fewer make loops too short


def empty_table(n_rows: int, columns: int, dtype: DTypeLike) -> np.ndarray:
    """Return room for a table. Its rows take an odd number of cache lines, so as not to collide."""
    lanes = lane_count(dtype)
    return aligned((n_rows, (-(-columns // lanes) | 1) * lanes), dtype)


def zero_table(n_rows: int, columns: int, dtype: DTypeLike) -> np.ndarray:
    table = empty_table(n_rows, columns, dtype)
    table.fill(0)
    return table


def as_table(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    table = empty_table(len(values), values.shape[1], dtype)
    table[:, : values.shape[1]], table[:, values.shape[1] :] = values, 0
    return table


def realigned(table: np.ndarray) -> np.ndarray:
    """Return a table on a cache line again, after it has travelled between processes."""
    return table if table.ctypes.data % 64 == 0 else as_table(table, table.dtype)


class DenseTile:
    """Rows that are already centred and scaled."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.n_rows = rows, len(rows)

    def multiply(self, table: np.ndarray, columns: int, out: np.ndarray) -> None:
        """Set the first rows of `out` to the tile times `table`."""
        products.dense_product(self.rows, table, columns, out)

    def accumulate(self, table: np.ndarray, columns: int, out: np.ndarray) -> None:
        """Add the tile's transpose times the first rows of `table` to `out`."""
        out[:, :columns] += self.rows.T @ table[: self.n_rows, :columns]

    def squared_norms(self, centering: "Centering") -> np.ndarray:
        return np.square(self.rows, dtype=np.float64).sum(axis=1)


class SparseTile:
    """Rows in CSR form; `values` is None where all are ones."""

    def __init__(self, starts: np.ndarray, indices: np.ndarray, values: np.ndarray | None) -> None:
        self.entries, self.n_rows = (starts, indices, values), len(starts) - 1

    def multiply(self, table: np.ndarray, columns: int, out: np.ndarray) -> None:
        products.sparse_product(*self.entries, table, columns, out, False)

    def accumulate(self, table: np.ndarray, columns: int, out: np.ndarray) -> None:
        starts, _, values = self.entries
        count = int(starts[-1] - starts[0])
        strip = max(128, _ENTRIES_PER_COLUMN * len(out) * self.n_rows // max(count, 1))
        room = np.empty(len(out) + 2, np.int64), np.empty(count, np.int32)
        to_values = None if values is None else np.empty(count, values.dtype)
        products.transposed_product(*self.entries, strip, *room, to_values, table, columns, out)

    def squared_norms(self, centering: "Centering") -> np.ndarray:
        norms: np.ndarray = products.sparse_norms(*self.entries, centering.factor, centering.shift)
        return norms + np.square(centering.shift).sum()


Tile: TypeAlias = DenseTile | SparseTile


@dataclass(frozen=True)
class Centering:
    """How blocks of one form become the rows `(x - mean) * scale`, in one precision."""

    mean: np.ndarray
    scale: np.ndarray
    form: Form
    dtype: DTypeLike = np.float32

    @cached_property
    def origin(self) -> np.ndarray:
        """The point that tiles measure from. For bits it is the majority, so few bits are set."""
        if self.form == "dense":
            return self.mean
        return 1.0 * (self.mean > 0.5) if self.form == "bits" else np.zeros_like(self.mean)

    @cached_property
    def factor(self) -> np.ndarray:
        if self.form == "bits":
            return self.scale * (1 - 2 * self.origin)
        return np.ones_like(self.scale)

    @cached_property
    def shift(self) -> np.ndarray:
        return (self.mean - self.origin) * self.scale

    def precise_for(self, spread: float, variance: float) -> "Centering":
        """Return this centering in the precision that squared distances over `variance` need.

        `spread` is the rows' mean squared norm. Expanding a square loses digits in proportion to
        it, and a sparse tile's distance from the mean counts too.
        """
        size = spread + float(self.shift @ self.shift)
        return replace(self, dtype=np.float32 if size < _FLOAT32_RANGE * variance else np.float64)

    def tile_rows(self, columns: int) -> int:
        """Return the most rows in a tile, a whole number of vectors, for tables of `columns`."""
        widest = max(columns, len(self.mean) if self.form == "dense" else 0)
        return min(_MOST_TILE_ROWS, max(128, _TILE_BYTES // (4 * widest) // 16 * 16))

    def tiles(self, block: Block, columns: int) -> Iterator[tuple[slice, Tile]]:
        """Yield each tile and the block's rows that it holds. The next tile reuses its memory."""
        size, n_rows = self.tile_rows(columns), block.shape[0]
        if isinstance(block, Bits):
            yield from self.bit_tiles(np.ascontiguousarray(block.packed), size)
            return
        dense = isinstance(block, np.ndarray)
        room = aligned((min(size, n_rows) * dense, block.shape[1]), self.dtype)
        for start in range(0, n_rows, size):
            rows = slice(start, min(start + size, n_rows))
            part: Any = block[rows]
            if dense:
                products.center(as_floats(part), *map(frozen, (self.mean, self.scale)), room)
                yield rows, DenseTile(room[: len(part)])
            else:
                part.sum_duplicates()
                with np.errstate(over="ignore"):  # placing reports rows that overflow
                    values = (part.data * self.scale[part.indices]).astype(self.dtype)
                indices = part.indices.astype(np.int32)
                yield rows, SparseTile(part.indptr.astype(np.int64), indices, values)

    def bit_tiles(self, packed: np.ndarray, size: int) -> Iterator[tuple[slice, Tile]]:
        flip = np.packbits(self.origin > 0)
        if (short := 8 - len(flip)) > 0:
            packed, flip = np.pad(packed, ((0, 0), (0, short))), np.pad(flip, (0, short))
        starts = np.empty(size + 1, np.int64)
        indices = np.empty(size * 128 + 8 * len(flip), np.int32)
        start = 0
        while start < len(packed):
            part = frozen(packed[start : start + size])
            done = products.list_set_bits(part, flip, starts, indices)
            yield slice(start, start + done), SparseTile(starts[: done + 1], indices, None)
            start += done


def as_floats(rows: np.ndarray) -> np.ndarray:
    """Return dense rows in one of the two types that kernels are compiled for."""
    kind = np.float32 if rows.dtype == np.float32 else np.float64
    return frozen(np.ascontiguousarray(rows, kind))


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that kernels are compiled once for both kinds of array."""
    view = array.view()
    view.flags.writeable = False
    return view
