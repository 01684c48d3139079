"""Rows of any form, centred and multiplied by a matrix: what every linear method places with."""

from functools import cached_property
from typing import Any

import numpy as np

from salsa_dr.kernels.compiling import kernel
from salsa_dr.kernels.lanes import aligned, full, item, load, prefetch, store, width
from salsa_dr.kernels.moments import LARGEST_VALUE, require_finite
from salsa_dr.kernels.products import dense_product
from salsa_dr.kernels.tiles import Frame, as_table, empty_table, frozen
from salsa_dr.storage.rows import Bits, Block, Form

_MOST_LOOK_UP_BYTES = 2 << 20
_BAND = 48  # dense rows that are centred and multiplied while they are in cache


class Projection:
    """Gives `(block - mean) @ axes` in float64. A row's result does not depend on the others."""

    def __init__(self, mean: np.ndarray, axes: np.ndarray, form: Form) -> None:
        self.frame, self.axes = Frame(mean, np.ones_like(mean), form, np.float64), axes

    def __reduce__(self) -> Any:
        return Projection, (self.frame.mean, self.axes, self.frame.form)

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        frame = self.frame
        return as_table(self.axes * frame.factor[:, None], np.float64), frame.shift @ self.axes

    @cached_property
    def _by_byte(self) -> np.ndarray | None:
        """Each value of each byte's share of the result, if that is quicker than bit by bit."""
        mean, n_bytes = self.frame.mean, -(-len(self.axes) // 8)
        few_bits = 4 * np.minimum(mean, 1 - mean).sum() < n_bytes
        if few_bits or 256 * n_bytes * empty_table(1, self.axes.shape[1], float).nbytes > (
            _MOST_LOOK_UP_BYTES
        ):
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
        table, offset = self._table
        if isinstance(block, np.ndarray) and block.dtype.char in "fd" and block.flags.c_contiguous:
            band = min(len(block), _BAND)
            rooms = aligned((band, block.shape[1]), np.float64), empty_table(band, count, float)
            _in_bands(frozen(block), frozen(self.frame.mean), table, *rooms, points)
        else:
            room = empty_table(min(len(points), self.frame.tile_rows(count)), count, np.float64)
            for rows, tile in self.frame.tiles(block, count):
                tile.multiply(table, count, room)
                np.subtract(room[: tile.n_rows, :count], offset, out=points[rows])
        if points.size and not max(-points.min(), points.max()) < LARGEST_VALUE**0.5:
            require_finite(block, first_row)  # a NaN or an infinity spoils all of its row's results
        return points

    def place(self, block: Block, first_row: int) -> dict[str, np.ndarray]:
        """The same, as a placer."""
        return {"embedding": self(block, first_row)}


@kernel
def _in_bands(
    rows: np.ndarray,
    mean: np.ndarray,
    table: np.ndarray,
    centred: np.ndarray,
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
                centred[row, column] = item(rows, (start + row) * depth + column) - mean[column]
        dense_product(centred[:band], table, count, product)
        for row in range(band):
            for column in range(count):
                out[start + row, column] = product[row, column]


@kernel
def _look_up(packed: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    (n_rows, n_bytes), stride = packed.shape, table.shape[1]
    line = np.empty(stride)
    for row in range(n_rows):
        for column in range(0, out.shape[1], width(table)):
            total = full(table, 0)
            for byte in range(n_bytes):
                value = item(packed, row * n_bytes + byte)
                total = total + load(table, (256 * byte + value) * stride + column)
            store(line, column, total)
        for column in range(out.shape[1]):
            out[row, column] = line[column]
