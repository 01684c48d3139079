"""Rows against several subspaces: which is nearest, and each cluster's covariance times a basis."""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.tiles import DenseTile, SparseTile, Tile, empty_table

Array = np.ndarray

PULL = 1e-6  # the weight of the distance within a subspace: it decides where several are exact


@kernel
def find_nearest(products: Array, offsets: Array, norms: Array, projections: Array) -> Array:
    """Return each row's nearest subspace, and fill in its coordinates and residuals.

    `products - offsets` holds, for each subspace, a row's coordinates and then half of what its
    squared distance from the centre is below `norms`.
    """
    n_rows, n_clusters, size = projections.shape
    nearest = np.zeros(n_rows, np.int64)
    for row in range(n_rows):
        least = np.inf
        for c in range(n_clusters):
            inside = 0.0
            for k in range(size - 1):
                projections[row, c, k] = value = products[row, c * size + k] - offsets[c, k]
                inside += value * value
            closer = products[row, (c + 1) * size - 1] - offsets[c, size - 1]
            square = max(norms[row] - 2 * closer - inside, 0.0)
            projections[row, c, size - 1] = np.sqrt(square)
            if square + PULL * inside < least:
                least, nearest[row] = square + PULL * inside, c
    return nearest


def add_own_products(
    tile: Tile, clusters: Array, used: Array, table: Array, offsets: Array, out: Array
) -> Array:
    """With `P = row @ table - offset` for a row's own cluster, add `row' P` there; return P.

    `table` and `out` are the clusters' tables, one above the other. Only `used` rows count.
    """
    n_clusters, columns = offsets.shape
    depth = len(table) // n_clusters
    if isinstance(tile, DenseTile):
        points = np.zeros((tile.n_rows, columns))
        for c in np.unique(clusters[used]):
            own, part = np.flatnonzero(used & (clusters == c)), slice(c * depth, (c + 1) * depth)
            rows = tile.rows[own]
            projected = rows @ table[part, :columns] - offsets[c]
            points[own] = projected
            out[part, :columns] += rows.T @ projected
        return points
    starts, indices, values = tile.entries
    moved = indices[: starts[-1]] + np.repeat((depth * clusters).astype(np.int32), np.diff(starts))
    tile = SparseTile(starts, moved, values)
    points = empty_table(tile.n_rows, columns, np.float64)
    tile.multiply(table, columns, points)
    points[:, :columns] -= offsets[clusters]
    points[~used] = 0
    tile.accumulate(points, columns, out)
    return points[:, :columns]
