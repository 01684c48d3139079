"""Moving free centres to their rows' means with momentum: one step, or all of them on few rows.

A run's state is three arrays, changed in place. `points` are (3, K, D): the last means, where the
next pass starts, and the end of the last step made `_STRETCH` times as long. `mass` is the means'.
`status` are at `COST`, `RUN` (the steps since momentum was dropped), `PASSES`, `CONVERGED`, `DONE`.
"""

from typing import NamedTuple

import numpy as np

from salsa_dr.numerics.centers import LOWEST, add_dense, best_scores, share_scores
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.products import dense_product

Array = np.ndarray

COST, RUN, PASSES, CONVERGED, DONE = range(5)
_STRETCH = 1.3  # a step to the means is too short; beyond 4/3, momentum makes it unstable
_HOPE = 10  # a run is given up if this many more falls like its last would not reach its goal


class LloydRule(NamedTuple):
    """A run stops when its cost falls by under `tol` of it or `least`, or cannot reach `goal`.

    `prior` is the temperature if centres are weighted by their mass, and else zero.
    """

    temperature: float
    prior: float
    tol: float
    least: float
    goal: float
    max_iter: float


@kernel
def weight_handicaps(mass: Array, prior: float) -> Array:
    """Return the handicaps that weigh each centre's memberships by its share of the mass."""
    handicaps, whole = np.empty(len(mass)), 0.0
    for k in range(len(mass)):
        whole += mass[k]
    for k in range(len(mass)):
        handicaps[k] = -prior * np.log(max(mass[k] / whole, 1e-30))
    return handicaps


@kernel
def advance(
    points: Array,
    mass: Array,
    status: Array,
    given: Array,
    sums: Array,
    cost: float,
    rule: LloydRule,
) -> None:
    """Take in a pass: the mass `given` to each centre, its rows' sums, and their mean cost."""
    fall, run = status[COST] - cost if status[PASSES] else np.inf, status[RUN]
    overshot = fall < 0 and run > 0
    for k in range(len(mass)):
        mass[k] = mass[k] if overshot else given[k]
        for d in range(sums.shape[1]):
            start = points[1, k, d]
            if overshot:
                points[1, k, d] = points[0, k, d]
                continue
            points[0, k, d] = sums[k, d] / given[k] if given[k] > 1e-6 else start
            end = start + _STRETCH * (points[0, k, d] - start)
            points[1, k, d] = end + run / (run + 2) * (end - points[2, k, d])
            points[2, k, d] = end
    status[PASSES] += 1
    status[RUN], status[COST] = (0.0, status[COST]) if overshot else (run + 1, cost)
    small = fall <= max(rule.least, rule.tol * max(cost, rule.temperature))
    hopeless = cost - _HOPE * fall > rule.goal
    status[CONVERGED] = small and not overshot
    status[DONE] = ((small or hopeless) and not overshot) or status[PASSES] >= rule.max_iter


@kernel
def run_on_few(
    rows: Array,
    columns: Array,
    mean_square: float,
    points: Array,
    mass: Array,
    status: Array,
    rule: LloydRule,
    table: Array,
    products: Array,
) -> None:
    """Make a whole run on dense rows whose pass is shorter than a call from Python.

    `columns` is their transpose. `table` and `products` are zero tables for the centres' scores.
    """
    (count, depth), n_rows = points.shape[1:], len(rows)
    constants, shares = np.empty(table.shape[1], np.float32), np.empty(table.shape[1], np.float32)
    best, top, ones = np.empty(n_rows, np.int32), np.empty(n_rows), np.empty(n_rows, np.float32)
    moments, sums, given = np.empty((count, depth), np.float32), np.empty((count, depth)), mass * 0
    constants.fill(LOWEST)
    ones.fill(1)
    while not status[DONE]:
        costs = weight_handicaps(mass, rule.prior)
        for k in range(count):
            for d in range(depth):
                table[d, k] = points[1, k, d]
                costs[k] += points[1, k, d] ** 2
            constants[k], given[k] = -costs[k] / 2, 0
        dense_product(rows, table, count, products)
        score = 0.0
        if rule.temperature:
            shares.fill(0)
            score = share_scores(products, constants, count, 2 / rule.temperature, shares)
            dense_product(columns, products, count, table)
        else:
            moments.fill(0)
            best_scores(products, constants, count, best, top)
            add_dense(rows, best, ones, given, moments)
            for row in range(n_rows):
                score += top[row]
        for k in range(count):
            given[k] = shares[k] if rule.temperature else given[k]
            for d in range(depth):
                sums[k, d] = table[d, k] if rule.temperature else moments[k, d]
        advance(points, mass, status, given, sums, mean_square - 2 * score / n_rows, rule)
