"""What SNE and t-SNE share: how likely a row is to pick each neighbour, and placing by that."""

import numpy as np

from salsa_dr.methods.tsne import affinity_kernels
from salsa_dr.metrics.tile_kernels import LANES

PLACING_NEIGHBORS, _PLACING_PERPLEXITY = 15, 5.0


def whole_lanes(count: int) -> int:
    return -(-count // LANES) * LANES


def three_axes(points: np.ndarray) -> np.ndarray:
    """Return (n_points, L) coordinates as the table that the kernels take."""
    table = np.zeros((3, whole_lanes(len(points))), np.float32)
    table[: points.shape[1], : len(points)] = points.T
    return table


def probabilities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """Return Gaussians of each row's distances that sum to 1 and have the given perplexity.

    An infinite distance gets none. The result is float32, and padded with zeros to whole lanes.
    """
    n_rows, count = distances.shape
    top = np.max(distances, axis=1, keepdims=True, initial=0, where=np.isfinite(distances))
    squares = np.square(distances / np.where(top > 0, top, 1))
    gaps = np.full((n_rows, whole_lanes(count)), np.inf, np.float32)
    gaps[:, :count] = squares - squares.min(axis=1, keepdims=True)
    affinity_kernels.calibrate(gaps, float(perplexity))
    return gaps


def among_neighbors(places: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Place rows where their neighbours attract them; `places` is (n_rows, n_neighbors, n_axes)."""
    n_rows, count, n_axes = places.shape
    weights = probabilities(distances, min(_PLACING_PERPLEXITY, max(1, count / 2)))
    placed = np.empty((n_rows, 3))
    affinity_kernels.settle(weights, np.pad(places, ((0, 0), (0, 0), (0, 3 - n_axes))), placed)
    return placed[:, :n_axes]
