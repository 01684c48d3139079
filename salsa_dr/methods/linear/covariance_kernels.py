"""A block's scatter matrix times a few vectors, in float64 and in one sweep over its rows."""

import numpy as np
from scipy import sparse

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import fma, full, item, load, prefetch, splat, store, width
from salsa_dr.numerics.products import dense_product
from salsa_dr.numerics.tiles import as_floats, frozen, realigned, zero_table

Array = np.ndarray


def scatter_times(
    mean: Array, table: Array, block: Array | sparse.csr_array, first_row: int
) -> Array:
    """Return `(block - mean).T @ (block - mean) @ table`, for dense or CSR rows.

    It has one more row, and `mean` times that is yet to be subtracted, once for a whole pass.
    """
    table, product = realigned(table), zero_table(len(table) + 1, table.shape[1], np.float64)
    if isinstance(block, np.ndarray):
        _dense(as_floats(block), frozen(mean), table, product)
    else:
        entries = (block.indptr, np.int64), (block.indices, np.int32), (block.data, np.float64)
        arrays = (frozen(np.ascontiguousarray(*one)) for one in entries)
        _sparse(*arrays, mean @ table, table, product)
    return product


@kernel
def _dense(rows: Array, mean: Array, table: Array, product: Array) -> None:
    depth, stride = table.shape
    centered, points = np.zeros((6, depth)), np.empty((6, stride))
    for first in range(0, len(rows), 6):
        for row in range(6):
            values, to = rows[min(first + row, len(rows) - 1)], centered[row]
            counts = 1.0 if first + row < len(rows) else 0.0
            for n in range(depth):
                to[n] = (values[n] - mean[n]) * counts
        dense_product(centered, table, stride, points)
        for k in range(0, stride, width(table)):
            a, b, c = load(points, k), load(points, stride + k), load(points, 2 * stride + k)
            d, e = load(points, 3 * stride + k), load(points, 4 * stride + k)
            f = load(points, 5 * stride + k)
            for n in range(depth):
                total = fma(splat(centered, n), a, load(product, n * stride + k))
                total = fma(splat(centered, depth + n), b, total)
                total = fma(splat(centered, 2 * depth + n), c, total)
                total = fma(splat(centered, 3 * depth + n), d, total)
                total = fma(splat(centered, 4 * depth + n), e, total)
                store(product, n * stride + k, fma(splat(centered, 5 * depth + n), f, total))


@kernel
def _sparse(
    starts: Array, indices: Array, values: Array, offset: Array, table: Array, product: Array
) -> None:
    depth, stride = table.shape
    for row in range(len(starts) - 1):
        entries = range(item(starts, row), item(starts, row + 1))
        for k in range(0, stride, width(table)):
            point = full(table, 0)
            for n in entries:
                at = item(indices, n) * stride + k
                point = fma(splat(values, n), load(table, at), point)
                prefetch(product, at)
            point = point - load(offset, k)
            for n in entries:
                at = item(indices, n) * stride + k
                store(product, at, fma(splat(values, n), point, load(product, at)))
            store(product, depth * stride + k, load(product, depth * stride + k) + point)
