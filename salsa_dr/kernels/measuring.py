"""The dissimilarities of chosen pairs of rows, in float64."""

from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.kernels import bit_search, float_search
from salsa_dr.kernels.bit_search import as_words, count_bits
from salsa_dr.kernels.float_search import coordinates, pair_squares
from salsa_dr.kernels.metrics import FORMULAS, Portable, pairwise
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block

_VALUES = 1 << 20  # of rows that are copied out at once


def measure_pairs(
    left: Block,
    ours: np.ndarray,
    right: Block,
    theirs: np.ndarray,
    metric: str,
    function: Portable | None = None,
) -> np.ndarray:
    """Return the dissimilarity of each row `left[ours[n]]` from `right[theirs[n]]`.

    For bits, and for Euclidean and cosine distances of dense rows, these are the very values that
    a scan gives.
    """
    ours, theirs = (np.ascontiguousarray(numbers, np.int64) for numbers in (ours, theirs))
    in_place = all(
        isinstance(side, np.ndarray) and side.dtype.kind == "f" for side in (left, right)
    )
    if in_place and metric in ("euclidean", "sqeuclidean"):
        return _of_floats(left, ours, right, theirs, metric)
    if isinstance(right, Bits) and metric in FORMULAS:
        left = pack_if_binary(left)
    bits = isinstance(left, Bits) and isinstance(right, Bits) and metric in FORMULAS
    wide = sparse.issparse(left) and sparse.issparse(right) and metric in FORMULAS
    out = np.empty(len(ours))
    step = max(1, _VALUES // (256 if bits or wide else right.shape[1]))
    for start in range(0, len(out), step):
        some, others = ours[part := slice(start, start + step)], theirs[part]
        if bits or wide:
            out[part] = (_of_bits if bits else _of_sparse)(left[some], right[others], metric)
        elif metric in float_search.METRICS:
            a, b = (np.unique(numbers, return_inverse=True) for numbers in (some, others))
            out[part] = _of_floats(left[a[0]], a[1], right[b[0]], b[1], metric)
        else:
            for row in np.unique(some):
                own = np.flatnonzero(some == row)
                out[start + own] = pairwise(
                    metric, function, left[row : row + 1], right[others[own]]
                )
    return out


def _of_floats(left: Block, ours: Any, right: Block, theirs: Any, metric: str) -> np.ndarray:
    squares = np.empty(len(ours))
    pair_squares(coordinates(left, metric), ours, coordinates(right, metric), theirs, squares)
    return np.sqrt(squares) if metric == "euclidean" else squares


def _of_bits(left: Any, right: Any, metric: str) -> np.ndarray:
    a, b, out = as_words(left), as_words(right), np.empty(left.shape[0])
    counts = count_bits(a), count_bits(b), count_bits(a & b)
    bit_search.from_counts(*bit_search.formula_of(metric, left.n_bits), *counts, out)
    return out


def _of_sparse(left: Any, right: Any, metric: str) -> Any:
    a, b = left.astype(np.float64), right.astype(np.float64)
    if metric == "cosine":
        lengths = np.sqrt([a.power(2).sum(axis=1), b.power(2).sum(axis=1)])
        scales = [sparse.diags_array(1 / np.where(one > 0, one, 1)) for one in lengths]
        apart = (scales[0] @ a - scales[1] @ b).power(2).sum(axis=1) / 2
        return np.where((lengths > 0).sum(axis=0) == 1, 1, apart)
    gaps = abs(a - b)
    if metric == "hamming":
        return (gaps != 0).sum(axis=1) / a.shape[1]
    if metric == "tanimoto":
        return gaps.sum(axis=1) / np.maximum(a.maximum(b).sum(axis=1), 1)
    sums = (gaps if metric == "manhattan" else gaps.power(2)).sum(axis=1)
    return np.sqrt(sums) if metric == "euclidean" else sums
