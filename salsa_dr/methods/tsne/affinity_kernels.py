"""Gaussian neighbour probabilities of a given perplexity, the cost of a map, and placing a row."""

import math

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import exp2, fma, full, load, maximum, splat, store, total

Array = np.ndarray

_HALVINGS, _SETTLING_STEPS = 24, 30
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


@kernel
def edge_cost(starts: Array, others: Array, weights: Array, points: Array) -> float:
    """Return the sum of `w log(w / q)` over a CSR graph's edges, for `q = 1 / (1 + d^2)`."""
    cost = 0.0
    for row in range(len(points)):
        for edge in range(starts[row], starts[row + 1]):
            inverse = 1.0
            for axis in range(points.shape[1]):
                inverse += (points[row, axis] - points[others[edge], axis]) ** 2
            if weights[edge] > 0:
                cost += weights[edge] * math.log(weights[edge] * inverse)
    return cost


@kernel
def settle(weights: Array, places: Array, out: Array) -> None:
    """Move each row to where the attraction of its neighbours, at (n_rows, k, 3) places, balances.

    It starts at the neighbour with the most weight around it, so a row whose neighbours lie in two
    clusters lands in one of them, not in between.
    """
    count = places.shape[1]
    for row in range(len(out)):
        best, x, y, z = -1.0, 0.0, 0.0, 0.0
        for trial in range(count + _SETTLING_STEPS):
            a, b, c = x, y, z
            if trial < count:
                a, b, c = places[row, trial, 0], places[row, trial, 1], places[row, trial, 2]
            mass = to_x = to_y = to_z = 0.0
            for n in range(count):
                u, v, w = places[row, n, 0] - a, places[row, n, 1] - b, places[row, n, 2] - c
                pull = weights[row, n] / (1 + u * u + v * v + w * w)
                mass += pull
                to_x, to_y, to_z = to_x + pull * u, to_y + pull * v, to_z + pull * w
            if trial >= count or mass > best:
                best, x, y, z = mass, a + to_x / mass, b + to_y / mass, c + to_z / mass
        out[row, 0], out[row, 1], out[row, 2] = x, y, z
