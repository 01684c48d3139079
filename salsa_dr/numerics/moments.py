"""First and second moments of one block."""

from dataclasses import dataclass

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.numerics import products
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.tiles import Centering, as_floats, empty_table, frozen, realigned, zero_table
from salsa_dr.storage.rows import Bits, Block
from salsa_dr.storage.serialization import storable

LARGEST_VALUE = 1e150  # squares must stay finite


@storable("Moments")
@dataclass(frozen=True)
class Moments:
    """The count of rows, and each column's mean and sum of squared deviations."""

    count: int
    mean: np.ndarray
    scatter: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        between = gap**2 * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)


def require_finite(block: Block, first_row: int | np.ndarray) -> None:
    """Refuse a block with a missing, infinite or absurdly large value, and say where it is.

    For rows that are not consecutive, `first_row` holds the number of each.
    """
    if isinstance(block, Bits):
        return
    values = block if isinstance(block, np.ndarray) else block.data
    if values.dtype.kind != "f" or not values.size:
        return
    if float(values.min()) > -LARGEST_VALUE and float(values.max()) < LARGEST_VALUE:
        return
    place = int(np.argmin(np.abs(values.astype(np.float64)) < LARGEST_VALUE))
    if isinstance(block, np.ndarray):
        row, column = divmod(place, block.shape[1])
    else:
        row, column = np.searchsorted(block.indptr, place, "right") - 1, block.indices[place]
    value = values.flat[place]
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    number = first_row[row] if isinstance(first_row, np.ndarray) else first_row + row
    remedy = "Fill that value in, or drop its row or column."
    if np.isfinite(value):
        remedy = "It is too large to square. Take that column's logarithm, or drop the column."
    raise InputError(
        f"Input contains {what} in row {number:,}, column {column} (counting from 0). {remedy}"
    )


def block_moments(block: Block, first_row: int) -> Moments:
    count, n_features = block.shape
    if isinstance(block, Bits):
        histogram = np.zeros((block.packed.shape[1], 256), np.int64)
        products.count_bytes(frozen(np.ascontiguousarray(block.packed)), histogram)
        bits_of = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        mean = (histogram @ bits_of.astype(np.float64)).ravel()[:n_features] / count
        return Moments(count, mean, count * mean * (1 - mean))
    if isinstance(block, np.ndarray):
        # Measured from the first row, a constant column has a scatter of exactly zero.
        sums, squares = np.zeros((2, n_features))
        rows = as_floats(block)
        _add_powers(rows, sums, squares)
        if not (squares + np.abs(rows[0])).max() < LARGEST_VALUE:
            require_finite(block, first_row)
        offset = sums / count
        return Moments(count, rows[0] + offset, np.maximum(squares - sums * offset, 0))
    require_finite(block, first_row)
    entries = block.astype(np.float64)
    entries.sum_duplicates()
    mean = np.bincount(entries.indices, entries.data, n_features) / count
    scatter = np.bincount(entries.indices, (entries.data - mean[entries.indices]) ** 2, n_features)
    zeros = count - np.bincount(entries.indices, minlength=n_features)
    return Moments(count, mean, scatter + zeros * mean**2)


@kernel
def _add_powers(rows: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    origin = rows[0]
    for row in range(len(rows)):
        values = rows[row]
        for column in range(len(sums)):
            gap = np.float64(values[column]) - np.float64(origin[column])
            sums[column] += gap
            squares[column] += gap * gap


def scatter_product(
    centering: Centering, table: np.ndarray, offset: np.ndarray, block: Block, first_row: int
) -> tuple[np.ndarray, np.ndarray]:
    """With `P = tile @ table - offset`, return `tile.T @ P` and the column sums of P."""
    table, columns = realigned(table), len(offset)
    projected = empty_table(centering.tile_rows(columns), columns, centering.dtype)
    product, sums = zero_table(len(table), columns, centering.dtype), np.zeros(columns)
    for _, tile in centering.tiles(block, columns):
        tile.multiply(table, columns, projected)
        rows = projected[: tile.n_rows, :columns]
        rows -= offset
        tile.accumulate(projected, columns, product)
        sums += np.ones(tile.n_rows, centering.dtype) @ rows
    return product[:, :columns].astype(np.float64), sums
