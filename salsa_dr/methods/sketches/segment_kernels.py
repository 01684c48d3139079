"""Means, spreads and slopes of stretches of series."""

import math

import numpy as np

from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import fma, full, item, load, total

Array = np.ndarray

MEANS, VARIANCES, LINES = range(3)


@kernel
def summarize(rows: Array, edges: Array, kind: int) -> Array:
    """Return each segment's mean times the root of its length, and beside it what `kind` adds.

    That is the norm of its deviations from the mean, or their part along a line of norm 1.
    """
    each = 1 if kind == MEANS else 2
    out = np.empty((len(rows), each * (len(edges) - 1)))
    weights = 1 / np.sqrt(edges[1:] - edges[:-1])
    for row in range(len(rows)):
        for segment in range(len(weights)):
            first = row * rows.shape[1] + item(edges, segment)
            length, amount = item(edges, segment + 1) - item(edges, segment), 0.0
            for n in range(length):
                amount += item(rows, first + n)
            out[row, each * segment] = amount * weights[segment]
            if kind == MEANS:
                continue
            mean, amount = amount / length, 0.0
            for n in range(length):
                gap = item(rows, first + n) - mean
                amount += gap * (gap if kind == VARIANCES else n - (length - 1) / 2)
            ramp = math.sqrt(max(length * (length**2 - 1.0) / 12, 0.5))
            out[row, 2 * segment + 1] = math.sqrt(amount) if kind == VARIANCES else amount / ramp
    return out


@step
def _powers(values: Array, first: int, length: int, origin: float) -> tuple[float, float]:
    """Return the sum of some values' distances from `origin`, and of their squares."""
    ones = twos = full(values, 0)
    for n in range(0, length - 7, 8):
        gaps = load(values, first + n) - full(values, origin)
        ones, twos = ones + gaps, fma(gaps, gaps, twos)
    one, two = total(ones), total(twos)
    for n in range(length - length % 8, length):
        gap = item(values, first + n) - origin
        one, two = one + gap, two + gap * gap
    return one, two


@kernel
def standardize_windows(values: Array, starts: Array, length: int) -> Array:
    """Return stretches of float64 values, each with a mean of 0 and a variance of 1, or all 0."""
    out = np.empty((len(starts), length))
    for row in range(len(starts)):
        first, origin = starts[row], item(values, starts[row])
        one, two = _powers(values, first, length, origin)  # from a value, so that little cancels
        mean, variance = one / length, two / length - (one / length) ** 2
        factor = 1 / math.sqrt(variance) if variance > 0 else 0.0
        for n in range(length):
            out[row, n] = (item(values, first + n) - origin - mean) * factor
    return out
