"""All the dissimilarities of a few points, and principal coordinates estimated from those."""

import numpy as np

from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.neighbors.points import DistinctRows

_PIVOTS, _BAND = 128, 4096


def reference_to(points: DistinctRows) -> ReferencePoints:
    """Return what measures `take`n points against these."""
    if points.matrix is not None:
        return points.matrix.pairs.reference(points.firsts)
    return ReferencePoints(points.metric.scaled_to(points.rows), points.rows)


def measured(points: DistinctRows, numbers: np.ndarray, reference: ReferencePoints) -> np.ndarray:
    """Return the dissimilarities of some points from a reference, in the unit of its metric."""
    distances = np.empty((len(numbers), len(reference)), np.float32)
    for rows, values in reference.measure(points.take(numbers), 0):
        distances[rows] = values[:, : len(reference)]
    return distances


def principal_coordinates(points: DistinctRows, count: int, seed: int) -> np.ndarray:
    """Approximate classical scaling, up to a factor, by Brandes and Pich's pivot MDS."""
    pivots, size = reference_to(points.subset(points.sample(_PIVOTS, seed))), len(points)
    squares = np.empty((size, len(pivots)), np.float32)
    n_bands = -(-size // (_PIVOTS if points.matrix else _BAND))
    for band in np.array_split(np.argsort(points.firsts), n_bands):
        squares[band] = np.square(measured(points, band, pivots))
    squares /= squares.max() or 1
    squares -= squares.mean(axis=0, dtype=np.float64)
    squares -= squares.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh((squares.T @ squares).astype(np.float64))[1][:, : -count - 1 : -1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    found = squares @ axes
    found /= np.sqrt(np.maximum(found.std(axis=0), 1e-6))  # they had the variances as spreads
    return np.pad(found, ((0, 0), (0, count - found.shape[1])))
