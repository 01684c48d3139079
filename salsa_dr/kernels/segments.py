"""Means, spreads and slopes of the segments of series."""

import math

import numpy as np

from salsa_dr.kernels.compiling import kernel
from salsa_dr.kernels.lanes import item

Array = np.ndarray

MEANS, VARIANCES, LINES = range(3)


@kernel
def summarise(rows: Array, edges: Array, kind: int) -> Array:
    """Return each segment's mean times the root of its length, and beside it what `kind` adds.

    That is the norm of its deviations from the mean, or their part along a line of norm 1.
    """
    each = 1 if kind == MEANS else 2
    out = np.empty((len(rows), each * (len(edges) - 1)))
    weights = 1 / np.sqrt(edges[1:] - edges[:-1])
    for row in range(len(rows)):
        for segment in range(len(weights)):
            first = row * rows.shape[1] + item(edges, segment)
            length, total = item(edges, segment + 1) - item(edges, segment), 0.0
            for n in range(length):
                total += item(rows, first + n)
            out[row, each * segment] = total * weights[segment]
            if kind == MEANS:
                continue
            mean, total = total / length, 0.0
            for n in range(length):
                gap = item(rows, first + n) - mean
                total += gap * (gap if kind == VARIANCES else n - (length - 1) / 2)
            ramp = math.sqrt(max(length * (length**2 - 1.0) / 12, 0.5))
            out[row, 2 * segment + 1] = math.sqrt(total) if kind == VARIANCES else total / ramp
    return out
