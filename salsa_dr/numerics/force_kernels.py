"""The force layout's arithmetic.

`points` are float32 of shape (n_points + SLICE, 2 or 3): the last rows are spare. A slice
is as many consecutive points as a vector has lanes. Results for some points are laid out as
(n_columns + 1, whole slices): a row for each axis, and a last row for a sum of weights.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    Lanes,
    exp2,
    fma,
    full,
    gather_pairs,
    load,
    log2,
    prefetch,
    splat,
    store,
    where_zero,
)

Array = np.ndarray

SLICE = 16
_ADDRESSES = np.outer(range(4), range(SLICE)).astype(np.uint32)  # of a slice, by number of columns
_AHEAD = 512  # edges; asking for them early halves the time of a pass
_NEAREST = 1e-4  # added to a squared distance before a power of it is taken
_LONGEST_STEP = np.float32(5)
_LEAST_STIFFNESS = np.float32(0.02)  # stands for that of the repulsion, which is not measured


@kernel
def interleave_edges(
    starts: Array, others: Array, weights: Array, rows: Array, addresses: Array, masses: Array
) -> tuple[Array, Array, Array]:
    """Lay out some rows of a CSR graph so that one vector holds an edge of each row of a slice.

    Return where each slice starts, the `addresses` of the edges' far ends, and the edges' weights
    for a unit of mass. Rows are filled up with edges of no weight.
    """
    counts = np.zeros(-(-len(rows) // SLICE), np.int64)
    for n in range(len(rows)):
        counts[n // SLICE] = max(counts[n // SLICE], starts[rows[n] + 1] - starts[rows[n]])
    bounds = np.zeros(len(counts) + 1, np.int64)
    for n in range(len(counts)):
        bounds[n + 1] = bounds[n] + SLICE * counts[n]
    ends, strengths = np.zeros(bounds[-1], np.uint32), np.zeros(bounds[-1], np.float32)
    for n in range(len(rows)):
        at = bounds[n // SLICE] + n % SLICE
        for edge in range(starts[rows[n]], starts[rows[n] + 1]):
            ends[at], strengths[at] = addresses[others[edge]], weights[edge] / masses[rows[n]]
            at += SLICE
    return bounds, ends, strengths


@step
def _slice_at(points: Array, first: int, addresses: Array) -> tuple[Lanes, Lanes, Lanes]:
    offset = first * points.shape[1]
    x, y = gather_pairs(points, offset, addresses, 0)
    if points.shape[1] == 2:
        return x, y, full(points, 0)
    return x, y, gather_pairs(points, offset + 1, addresses, 0)[1]


@step
def _put(out: Array, at: int, along: tuple[Lanes, Lanes, Lanes], weights: Lanes) -> None:
    width = out.shape[1]
    store(out, at, along[0])
    store(out, width + at, along[1])
    store(out, 2 * width + at, along[2])
    store(out, (len(out) - 1) * width + at, weights)


@kernel
def attract(
    bounds: Array, ends: Array, weights: Array, points: Array, first: int, power: float, out: Array
) -> None:
    """Sum the pull of the edges on the points from `first` on, and the edges' stiffness."""
    zero, one, lanes = full(points, 0), full(points, 1), _ADDRESSES[points.shape[1]]
    for number in range(len(bounds) - 1):
        x, y, z = _slice_at(points, first + SLICE * number, lanes)
        along_x = along_y = along_z = stiffness = zero
        for at in range(bounds[number], bounds[number + 1], SLICE):
            prefetch(ends, at + _AHEAD)
            prefetch(weights, at + _AHEAD)
            a, b = gather_pairs(points, 0, ends, at)
            a, b = a - x, b - y
            c = gather_pairs(points, 1, ends, at)[1] - z if points.shape[1] > 2 else zero
            square, bend = fma(a, a, fma(b, b, c * c)), one
            if power != 1:
                bend = exp2(full(points, power - 1) * log2(square + full(points, _NEAREST)))
            pull = load(weights, at) * bend / fma(bend, square, one)
            along_x, along_y = fma(pull, a, along_x), fma(pull, b, along_y)
            along_z, stiffness = fma(pull, c, along_z), stiffness + pull
        _put(out, SLICE * number, (along_x, along_y, along_z), stiffness)


@kernel
def repel(
    points: Array, masses: Array, first: int, power: float, softening: float, out: Array
) -> None:
    """Sum the push of all points on those from `first` on, and the masses times their closeness."""
    zero, one, lanes = full(points, 0), full(points, 1), _ADDRESSES[points.shape[1]]
    columns, soft = points.shape[1], full(points, softening)
    for at in range(0, out.shape[1], SLICE):
        x, y, z = _slice_at(points, first + at, lanes)
        along_x = along_y = along_z = closeness = zero
        for other in range(len(masses)):
            a, b = x - splat(points, other * columns), y - splat(points, other * columns + 1)
            c = z - splat(points, other * columns + 2) if columns > 2 else zero
            square = raised = fma(a, a, fma(b, b, c * c))
            if power != 1:
                raised = exp2(full(points, power) * log2(square + full(points, _NEAREST)))
            push = splat(masses, other) / ((one + raised) * (soft + square))
            along_x, along_y = fma(push, a, along_x), fma(push, b, along_y)
            along_z = fma(push, c, along_z)
            closeness = fma(push, where_zero(square, zero, soft + square), closeness)
        _put(out, at, (along_x, along_y, along_z), closeness)


@kernel
def advance(
    points: Array,
    velocity: Array,
    sums: Array,
    first: int,
    anchors: Array,
    springs: Array,
    factors: tuple[float, float, float, float],
) -> None:
    """Move the points from `first` on by their force over their stiffness, with momentum.

    `sums` are the results of `attract` and of `repel`. `factors` are float32: the strengths of
    those two, the momentum and the step's length. There may be no `anchors`.
    """
    attraction, repulsion, momentum, rate = factors
    pulls, pushes = sums[0], sums[1]
    for n in range(np.uint64(min(sums.shape[2], len(velocity) - first))):
        point = np.uint64(first) + n
        spring = springs[point] if len(anchors) else np.float32(0)
        length = rate / (attraction * pulls[-1, n] + spring + _LEAST_STIFFNESS)
        for axis in range(np.uint64(velocity.shape[1])):
            force = attraction * pulls[axis, n] + repulsion * pushes[axis, n]
            if len(anchors):
                force += spring * (anchors[point, axis] - points[point, axis])
            move = momentum * velocity[point, axis] + length * force
            velocity[point, axis] = min(_LONGEST_STEP, max(-_LONGEST_STEP, move))
            points[point, axis] += velocity[point, axis]
