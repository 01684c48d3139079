"""UMAP's weights of neighbours, and its curve of closeness on the map."""

import numpy as np
from scipy import sparse

_HALVINGS = 22
_LOG_PRECISIONS = (-5.0, 25.0)  # natural logarithms, for gaps that are at most 1


def memberships(distances: np.ndarray, local_connectivity: float) -> np.ndarray:
    """Return weights that fall exponentially with the distance, for each row's nearest others.

    The first `local_connectivity` have the weight 1. A row's weights add up to log2 of the size of
    its neighbourhood, which counts the row itself.
    """
    n_rows, count = distances.shape
    shares = np.maximum(0, 1 - np.abs(np.arange(1, count + 1) - min(local_connectivity, count)))
    gaps = np.maximum(distances - (distances @ shares)[:, None], 0)
    gaps = (gaps / np.where(gaps[:, -1:] > 0, gaps[:, -1:], 1)).astype(np.float32)
    low, high = (np.full((n_rows, 1), bound, np.float32) for bound in _LOG_PRECISIONS)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        weights = np.exp(-np.exp(middle) * gaps)
        too_flat = weights.sum(axis=1, keepdims=True) > np.log2(count + 1)
        low, high = np.where(too_flat, middle, low), np.where(too_flat, high, middle)
    return np.asarray(weights)


def fuzzy_union(one_way: sparse.csr_array, mix_ratio: float) -> sparse.csr_array:
    """Join both directions of each edge: by their fuzzy union at 1, or their intersection at 0."""
    other_way = one_way.T.tocsr()
    either, both = one_way + other_way, one_way * other_way
    return sparse.csr_array(either * np.float32(mix_ratio) + both * np.float32(1 - 2 * mix_ratio))


def closeness_curve(min_dist: float, spread: float) -> tuple[float, float]:
    """Return a and b such that `1 / (1 + a d^2b)` is flat up to `min_dist`, and then decays."""
    from scipy.optimize import curve_fit

    distances = np.linspace(0, 3, 300)  # in units of the spread
    wanted = np.exp(-np.maximum(distances - min_dist / spread, 0))
    a, b = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, wanted)[0]
    return float(a / spread ** (2 * b)), float(b)
