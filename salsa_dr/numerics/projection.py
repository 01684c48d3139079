"""Rows of any form, centred and multiplied by a matrix: what every linear method places with."""

from functools import cached_property

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import (
    aligned,
    fma,
    full,
    item,
    load,
    load_float64,
    prefetch,
    store,
    total,
    width,
)
from salsa_dr.numerics.moments import LARGEST_VALUE, require_finite
from salsa_dr.numerics.products import dense_product
from salsa_dr.numerics.tiles import Centering, as_floats, as_table, empty_table, frozen
from salsa_dr.storage.rows import Bits, Block, Form

_MOST_LOOK_UP_BYTES = 2 << 20
_MOST_CONVERTED = 1 << 19  # values of another type or order, at once
_FEW = 3  # axes
_AHEAD = 1024  # values
_BAND = 48  # dense rows that are centred and multiplied while they are in cache


class Projection:
    """Gives `(block - mean) @ axes` in float64. A row's result does not depend on the others."""

    def __init__(self, mean: np.ndarray, axes: np.ndarray, form: Form) -> None:
        self.centering, self.axes = Centering(mean, np.ones_like(mean), form, np.float64), axes

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray, Form]]:
        return Projection, (self.centering.mean, self.axes, self.centering.form)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        table = as_table(self.axes * self.centering.factor[:, None], np.float64)
        return table, self.centering.shift @ self.axes

    @cached_property
    def _few_axes(self) -> np.ndarray:
        return as_table(np.pad(self.axes.T, ((0, _FEW - self.axes.shape[1]), (0, 0))), np.float64)

    @cached_property
    def _by_byte(self) -> np.ndarray | None:
        """Each value of each byte's share of the result, if that is quicker than bit by bit."""
        mean, n_bytes = self.centering.mean, -(-len(self.axes) // 8)
        few_bits = 4 * np.minimum(mean, 1 - mean).sum() < n_bytes
        table_bytes = 256 * n_bytes * empty_table(1, self.axes.shape[1], float).nbytes
        if few_bits or table_bytes > _MOST_LOOK_UP_BYTES:
            return None
        axes = np.pad(self.axes, ((0, -len(mean) % 8), (0, 0))).reshape(n_bytes, 8, -1)
        shares = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) @ axes
        shares[0] -= mean @ self.axes
        return as_table(shares.reshape(256 * n_bytes, -1), np.float64)

    def __call__(self, block: Block, first_row: int) -> np.ndarray:
        count = self.axes.shape[1]
        points = np.empty((block.shape[0], count))
        if isinstance(block, Bits) and self._by_byte is not None:
            _look_up(frozen(np.ascontiguousarray(block.packed)), self._by_byte, points)
            return points
        if isinstance(block, np.ndarray):
            step = max(_BAND, _MOST_CONVERTED // block.shape[1])
            for start in range(0, len(block), step):
                self._dense(as_floats(block[start : start + step]), points[start : start + step])
        else:
            table, offset = self._table
            room = empty_table(min(len(points), self.centering.tile_rows(count)), count, np.float64)
            for rows, tile in self.centering.tiles(block, count):
                tile.multiply(table, count, room)
                np.subtract(room[: tile.n_rows, :count], offset, out=points[rows])
        if points.size and not max(-points.min(), points.max()) < LARGEST_VALUE**0.5:
            require_finite(block, first_row)  # a NaN or an infinity spoils all of its row's results
        return points

    def _dense(self, rows: np.ndarray, points: np.ndarray) -> None:
        mean, count = frozen(np.ascontiguousarray(self.centering.mean, np.float64)), points.shape[1]
        if count <= _FEW:
            _on_few_axes(rows, mean, self._few_axes, points)
        else:
            band = min(len(rows), _BAND)
            rooms = aligned((band, rows.shape[1]), np.float64), empty_table(band, count, float)
            _in_bands(rows, mean, self._table[0], *rooms, points)

    def place(self, block: Block, first_row: int) -> dict[str, np.ndarray]:
        """The same, as a placer."""
        return {"embedding": self(block, first_row)}


@kernel
def _on_few_axes(rows: np.ndarray, mean: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """Let a row's columns fill the lanes, which so few axes would leave mostly idle."""
    (n_rows, depth), stride = rows.shape, axes.shape[1]
    whole = depth - depth % width(axes)
    for row in range(n_rows):
        a = b = c = full(axes, 0)
        for n in range(0, whole, width(axes)):
            prefetch(rows, row * depth + n + _AHEAD)
            values = load_float64(rows, row * depth + n) - load(mean, n)
            a, b = fma(values, load(axes, n), a), fma(values, load(axes, stride + n), b)
            c = fma(values, load(axes, 2 * stride + n), c)
        sums = total(a), total(b), total(c)
        for axis in range(out.shape[1]):
            point = sums[axis]
            for n in range(whole, depth):
                value = item(rows, row * depth + n) - item(mean, n)
                point += value * item(axes, axis * stride + n)
            out[row, axis] = point


@kernel
def _in_bands(
    rows: np.ndarray,
    mean: np.ndarray,
    table: np.ndarray,
    centered: np.ndarray,
    product: np.ndarray,
    out: np.ndarray,
) -> None:
    (n_rows, depth), count = rows.shape, out.shape[1]
    for start in range(0, n_rows, _BAND):
        band = min(_BAND, n_rows - start)
        for row in range(band):
            for column in range(0, depth, width(rows)):
                prefetch(rows, (start + row + _BAND) * depth + column)
            for column in range(depth):
                centered[row, column] = item(rows, (start + row) * depth + column) - mean[column]
        dense_product(centered[:band], table, count, product)
        for row in range(band):
            for column in range(count):
                out[start + row, column] = product[row, column]


@kernel
def _look_up(packed: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    (n_rows, n_bytes), stride = packed.shape, table.shape[1]
    line = np.empty(stride)
    for row in range(n_rows):
        for column in range(0, out.shape[1], width(table)):
            sums = full(table, 0)
            for byte in range(n_bytes):
                value = item(packed, row * n_bytes + byte)
                sums = sums + load(table, (256 * byte + value) * stride + column)
            store(line, column, sums)
        for column in range(out.shape[1]):
            out[row, column] = line[column]
