"""The stress of a tile of pairs and its gradient, and the placing of single rows.

Coordinates are float32, with one row of a table for each axis. There are at least two axes, which
stay in registers; a map in one dimension has zeros in the second.
"""

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES, STRIP
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import fma, full, item, load, maximum, splat, sqrt, store, total

Array = np.ndarray
# A row's targets and weights, the fixed points, how many of them count, and room for the forces.
RowProblem = tuple[Array, Array, Array, int, Array]

_TINY = 1e-30  # added to squared distances, so that points which coincide exert no force
_MOST_STEPS = 100


@kernel
def tile_stress(
    targets: Array,
    weights: Array | None,
    first_row: int,
    first_column: int,
    points: Array,
    masses: Array,
    shift: float,
    gradient: Array,
) -> float:
    """Return `sum w (d - max(0, target - shift))**2`, and add half its gradient to `gradient`.

    A pair's weight is the product of its masses, times its entry in `weights` if there are any.
    Rows from `first_column` on meet their columns twice, and so count half.
    """
    n_axes, stride = points.shape
    pulls = np.zeros((n_axes + 1, STRIP), np.float32)  # on the columns; the last row is spare
    zero, tiny, lowered, stress = full(points, 0), full(points, _TINY), full(points, shift), 0.0
    for n in range(len(targets)):
        row = first_row + n
        x, y = splat(points, row), splat(points, stride + row)
        mass = full(points, item(masses, row) * (0.5 if row >= first_column else 1.0))
        pull_x = pull_y = errors = zero
        for lane in range(0, STRIP, LANES):
            column = first_column + lane
            dx, dy = x - load(points, column), y - load(points, stride + column)
            square = fma(dx, dx, fma(dy, dy, tiny))
            for axis in range(2, n_axes):
                dz = splat(points, axis * stride + row) - load(points, axis * stride + column)
                square = fma(dz, dz, square)
            distance, weight = sqrt(square), mass * load(masses, column)
            if weights is not None:
                weight = weight * load(weights, n * STRIP + lane)
            error = distance - maximum(load(targets, n * STRIP + lane) - lowered, zero)
            weighted = weight * error
            errors, force = fma(weighted, error, errors), weighted / distance
            pull_x, pull_y = fma(force, dx, pull_x), fma(force, dy, pull_y)
            store(pulls, lane, fma(force, dx, load(pulls, lane)))
            store(pulls, STRIP + lane, fma(force, dy, load(pulls, STRIP + lane)))
            if n_axes > 2:
                store(pulls, n_axes * STRIP + lane, force)
        stress += total(errors)
        gradient[0, row] += total(pull_x)
        gradient[1, row] += total(pull_y)
        for axis in range(2, n_axes):
            z, pull_z = splat(points, axis * stride + row), zero
            for lane in range(0, STRIP, LANES):
                dz = z - load(points, axis * stride + first_column + lane)
                pull, at = load(pulls, n_axes * STRIP + lane) * dz, axis * STRIP + lane
                pull_z = pull_z + pull
                store(pulls, at, load(pulls, at) + pull)
            gradient[axis, row] += total(pull_z)
    for axis in range(n_axes):
        for lane in range(STRIP):
            gradient[axis, first_column + lane] -= pulls[axis, lane]
    return stress


@kernel
def tile_totals(
    targets: Array,
    weights: Array | None,
    first_row: int,
    first_column: int,
    points: Array,
    masses: Array,
    sums: Array,
) -> None:
    """Add each point's `sum w`, `sum w target**2` and `sum w (d - target)**2` to `sums`."""
    n_axes, stride = points.shape
    columns = np.zeros((3, STRIP), np.float32)
    for n in range(len(targets)):
        row = first_row + n
        mass = full(points, item(masses, row) * (0.5 if row >= first_column else 1.0))
        a = b = c = full(points, 0)
        for lane in range(0, STRIP, LANES):
            column, square = first_column + lane, full(points, 0)
            for axis in range(n_axes):
                gap = splat(points, axis * stride + row) - load(points, axis * stride + column)
                square = fma(gap, gap, square)
            weight, target = mass * load(masses, column), load(targets, n * STRIP + lane)
            if weights is not None:
                weight = weight * load(weights, n * STRIP + lane)
            error = sqrt(square) - target
            size, misfit = weight * target * target, weight * error * error
            a, b, c = a + weight, b + size, c + misfit
            store(columns, lane, load(columns, lane) + weight)
            store(columns, STRIP + lane, load(columns, STRIP + lane) + size)
            store(columns, 2 * STRIP + lane, load(columns, 2 * STRIP + lane) + misfit)
        sums[0, row] += total(a)
        sums[1, row] += total(b)
        sums[2, row] += total(c)
    for kind in range(3):
        for lane in range(STRIP):
            sums[kind, first_column + lane] += columns[kind, lane]


@kernel
def place_rows(
    targets: Array,
    weights: Array,
    nearest: Array,
    points: Array,
    trials: Array,
    near: float,
    roam: bool,
    placed: Array,
    stresses: Array,
) -> None:
    """Put each row where its own stress against the fixed `points` is least.

    A row's stress can have several minima. So it descends from its `nearest` point and from the
    best of some others, whose distances to the first few points are the rows of `trials`; and it
    does so against those few before all. A row within `near` of a point stays by that point,
    unless it may `roam`. `weights` has one row, or one for each row.
    """
    (n_axes, count), few = points.shape, trials.shape[1]
    spots, inverses = np.empty((2, n_axes)), np.empty((2, n_axes, n_axes))
    room, forces = np.empty((5, n_axes)), np.empty(count, np.float32)
    for row in range(len(targets)):
        target, weight, start = targets[row], weights[row % len(weights)], nearest[row]
        size = full(points, 0)
        for n in range(0, count, LANES):
            size = fma(load(weight, n) * load(target, n), load(target, n), size)
        searching = roam or target[start] > near
        for attempt in range(1 + searching):
            start = _best_trial(target, weight, trials) if attempt else start
            for axis in range(n_axes):
                spots[attempt, axis] = points[axis, start]
                for other in range(n_axes):
                    inverses[attempt, axis, other] = axis == other
            if searching and few < count:
                given = target, weight, points, few, forces
                _descend(given, spots[attempt], inverses[attempt], 3 * near, room)
        apart, least = 0.0, np.inf
        for axis in range(n_axes):
            apart += (spots[0, axis] - spots[1, axis]) ** 2
        for attempt in range(2 if searching and apart > (30 * near) ** 2 else 1):
            enough = near / 5 if roam or target[nearest[row]] > 0 else np.inf
            given = target, weight, points, count, forces
            stress = _descend(given, spots[attempt], inverses[attempt], enough, room)
            if stress < least or attempt == 0:
                least = stress
                for axis in range(placed.shape[1]):
                    placed[row, axis] = spots[attempt, axis]
        stresses[row] = least / max(total(size), _TINY)


@step
def _best_trial(target: Array, weight: Array, trials: Array) -> int:
    best, least, few = 0, np.inf, trials.shape[1]
    for trial in range(len(trials)):
        errors = full(trials, 0)
        for n in range(0, few, LANES):
            error = load(trials, trial * few + n) - load(target, n)
            errors = fma(load(weight, n) * error, error, errors)
        if total(errors) < least:
            best, least = trial, total(errors)
    return best


@step
def _row_stress(given: RowProblem, spot: Array, slope: Array) -> float:
    """Return a row's stress at `spot`, and set `slope` to half its gradient over its weight."""
    target, weight, points, count, forces = given
    n_axes, stride = points.shape
    x, y, tiny = full(points, spot[0]), full(points, spot[1]), full(points, _TINY)
    pull_x = pull_y = errors = mass = full(points, 0)
    for n in range(0, count, LANES):
        dx, dy = x - load(points, n), y - load(points, stride + n)
        square = fma(dx, dx, fma(dy, dy, tiny))
        for axis in range(2, n_axes):
            dz = full(points, item(spot, axis)) - load(points, axis * stride + n)
            square = fma(dz, dz, square)
        distance = sqrt(square)
        error = distance - load(target, n)
        weighted = load(weight, n) * error
        errors, force = fma(weighted, error, errors), weighted / distance
        mass = mass + load(weight, n)
        pull_x, pull_y = fma(force, dx, pull_x), fma(force, dy, pull_y)
        if n_axes > 2:
            store(forces, n, force)
    whole = max(total(mass), _TINY)
    slope[0], slope[1] = total(pull_x) / whole, total(pull_y) / whole
    for axis in range(2, n_axes):
        z, pull_z = full(points, spot[axis]), full(points, 0)
        for n in range(0, count, LANES):
            pull_z = fma(load(forces, n), z - load(points, axis * stride + n), pull_z)
        slope[axis] = total(pull_z) / whole
    return np.float64(total(errors))


@step
def _descend(given: RowProblem, spot: Array, inverse: Array, enough: float, room: Array) -> float:
    """Move `spot` by BFGS until a step is shorter than `enough`; an infinite one moves nothing.

    `inverse` is the inverse Hessian so far. As the identity it makes the step SMACOF's.
    """
    slope, move, trial, new_slope, bent = room[0], room[1], room[2], room[3], room[4]
    axes, stress, reach = range(len(spot)), np.inf, 0.0
    for a in axes:
        move[a], slope[a], trial[a] = 0.0, 0.0, spot[a]
    for attempt in range(_MOST_STEPS):
        found = _row_stress(given, trial, new_slope)
        if attempt == 0 or found <= stress * (1 + 1e-6):
            curvature = bend = 0.0
            for a in axes:
                spot[a], bent[a] = trial[a], 0.0
                for b in axes:
                    bent[a] += inverse[a, b] * (new_slope[b] - slope[b])
                curvature += move[a] * (new_slope[a] - slope[a])
                bend += bent[a] * (new_slope[a] - slope[a])
            for a in axes:
                slope[a] = new_slope[a]
                for b in axes:
                    if curvature > 0:
                        crossed = bent[a] * move[b] + move[a] * bent[b]
                        along = (1 + bend / curvature) * move[a] * move[b]
                        inverse[a, b] += (along - crossed) / curvature
                    elif attempt:  # the ground curves away: stride out
                        inverse[a, b] *= 2
            stress, reach = found, 1.0
        else:
            reach /= 4
        length = 0.0
        for a in axes:
            move[a] = 0.0
            for b in axes:
                move[a] -= reach * inverse[a, b] * slope[b]
            trial[a] = spot[a] + move[a]
            length += move[a] ** 2
        if not length > enough**2:
            for a in axes:
                spot[a] = trial[a] if enough < np.inf else spot[a]
            break
    return stress
