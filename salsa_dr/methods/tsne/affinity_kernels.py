"""Gaussian neighbour probabilities of a given perplexity, and SNE's cost of a map."""

import math

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import exp2, fma, full, load, maximum, splat, store, total

Array = np.ndarray

_HALVINGS = 24
_FLATTEST, _SHARPEST = -20.0, 80.0  # log2 of the precision
_FLOOR = -64.0  # of an exponent: exp2 is zero there
_LOG2_E = 1 / math.log(2)


@kernel
def calibrate(gaps: Array, perplexity: float) -> None:
    """Replace each row by probabilities that fall exponentially with it, and have `perplexity`.

    `gaps` are float32 from 0 to 1, with a 0 in each row and infinity for no neighbour. Rows are
    whole `LANES`. Where more than `perplexity` tie at 0, those share alike.
    """
    width, zero, floor = gaps.shape[1], full(gaps, 0), full(gaps, _FLOOR)
    for row in range(0, gaps.size, width):
        low, high, slope, mass = _FLATTEST, _SHARPEST, zero, 1.0
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            slope, masses, moments = full(gaps, -(2.0**middle)), zero, zero
            for at in range(row, row + width, LANES):
                exponent = maximum(load(gaps, at) * slope, floor)
                term = exp2(exponent)
                masses, moments = masses + term, fma(term, exponent, moments)
            mass = total(masses)
            if math.log2(mass / perplexity) > total(moments) / mass:
                low = middle
            else:
                high = middle
        for at in range(row, row + width, LANES):
            store(gaps, at, exp2(maximum(load(gaps, at) * slope, floor)) / full(gaps, mass))


@kernel
def cross_entropy(wanted: Array, first: int, table: Array, n_points: int, gradient: Array) -> float:
    """Return `-sum p log q` for some points, and add half of its gradient to `gradient`.

    `wanted` are their rows of p, from the point `first` on. q is the softmax over the other points
    of minus the squared distances. `table` and `gradient` are (3, width of `wanted`).
    """
    width, zero, cost = table.shape[1], full(table, 0), 0.0
    terms, barred = np.empty(width, np.float32), np.zeros(width, np.float32)
    tops = np.empty(LANES, np.float32)
    barred[n_points:] = -np.inf
    for row in range(len(wanted)):
        own = first + row
        x, y, z = splat(table, own), splat(table, width + own), splat(table, 2 * width + own)
        barred[own], top, spent = -np.inf, full(table, -np.inf), zero
        for n in range(0, width, LANES):
            a, b, c = x - load(table, n), y - load(table, width + n), z - load(table, 2 * width + n)
            square = fma(a, a, fma(b, b, c * c))
            spent = fma(load(wanted, row * width + n), square, spent)
            store(terms, n, load(barred, n) - square)
            top = maximum(top, load(terms, n))
        store(tops, 0, top)
        barred[own], peak, masses = 0, tops[0], zero
        for lane in range(1, LANES):
            peak = max(peak, tops[lane])
        for n in range(0, width, LANES):
            exponent = (load(terms, n) - full(table, peak)) * full(table, _LOG2_E)
            store(terms, n, exp2(maximum(exponent, full(table, _FLOOR))))
            masses = masses + load(terms, n)
        cost += float(total(spent)) + float(peak) + math.log(float(total(masses)))
        share, along_x, along_y, along_z = full(table, -1 / total(masses)), zero, zero, zero
        for n in range(0, width, LANES):
            pull = fma(load(terms, n), share, load(wanted, row * width + n))
            a, b = pull * (x - load(table, n)), pull * (y - load(table, width + n))
            c = pull * (z - load(table, 2 * width + n))
            along_x, along_y, along_z = along_x + a, along_y + b, along_z + c
            store(gradient, n, load(gradient, n) - a)
            store(gradient, width + n, load(gradient, width + n) - b)
            store(gradient, 2 * width + n, load(gradient, 2 * width + n) - c)
        gradient[0, own] += total(along_x)
        gradient[1, own] += total(along_y)
        gradient[2, own] += total(along_z)
    return cost
