"""Lists of neighbours as weighted graphs."""

import numpy as np
from scipy import sparse


def listed(values: np.ndarray, indices: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Return a value for each row's neighbours as a sparse matrix, in their order."""
    kind = np.int32 if max(indices.size, n_columns) < 2**30 else np.int64
    starts = np.arange(len(indices) + 1, dtype=kind) * indices.shape[1]
    parts = values.flatten(), indices.astype(kind).ravel(), starts
    return sparse.csr_array(parts, shape=(len(indices), n_columns))


def over_farthest(distances: np.ndarray) -> np.ndarray:
    """Return each row's sorted distances as shares of its last."""
    return np.asarray(distances / np.where(distances[:, -1:] > 0, distances[:, -1:], 1))


def neighbor_weights(distances: np.ndarray, heat: bool) -> np.ndarray:
    """Return ones, or a heat kernel as wide as each row's own neighbourhood."""
    return np.exp(-np.square(over_farthest(distances))) if heat else np.ones(distances.shape)


def both_ways(weights: np.ndarray, indices: np.ndarray) -> sparse.csr_array:
    """Return the mean of the weights that two nodes give each other."""
    graph = listed(weights / 2, indices, len(indices))
    graph.sort_indices()
    return sparse.csr_array(graph + graph.T)
