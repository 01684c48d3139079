"""Passes over a list of pairs in the order of their dissimilarities, for non-metric scaling.

`ends` holds each pair's two points. `points` has a row for each point, of at least two axes.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel

Array = np.ndarray


@kernel
def pair_distances(ends: Array, points: Array, distances: Array) -> None:
    for pair in range(len(ends)):
        a, b = ends[pair, 0], ends[pair, 1]
        square = (points[a, 0] - points[b, 0]) ** 2 + (points[a, 1] - points[b, 1]) ** 2
        for axis in range(2, points.shape[1]):
            square += (points[a, axis] - points[b, axis]) ** 2
        distances[pair] = np.sqrt(square)


@kernel
def monotone_fit(distances: Array, weights: Array, starts: Array) -> tuple[Array, Array, float]:
    """Fit a rising step function by pooling adjacent violators, never stepping within a run.

    Runs begin at `starts`, which ends in the number of pairs. Returns where each step ends, its
    height, and the share of `sum w distance**2` that the fit leaves: Kruskal's stress, squared.
    """
    sums, masses = np.empty(len(starts)), np.empty(len(starts))
    stops, steps, size = np.empty(len(starts), np.int64), 0, 0.0
    for run in range(len(starts) - 1):
        summed = mass = 0.0
        for pair in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            summed += weights[pair] * distances[pair]
            size += weights[pair] * distances[pair] ** 2
            mass += weights[pair]
        while steps and sums[steps - 1] * mass >= summed * masses[steps - 1]:
            steps -= 1
            summed, mass = summed + sums[steps], mass + masses[steps]
        sums[steps], masses[steps], stops[steps] = summed, mass, starts[run + 1]
        steps += 1
    explained = 0.0
    for n in range(steps):
        sums[n] /= masses[n]
        explained += masses[n] * sums[n] ** 2
    return stops[:steps], sums[:steps], max(0.0, 1 - explained / size)


@kernel
def pair_pulls(
    ends: Array,
    points: Array,
    distances: Array,
    weights: Array,
    stops: Array,
    targets: Array,
    pulls: Array,
) -> float:
    """Add half the gradient of `sum w (d - target)**2` to `pulls`, and return `sum w d**2`.

    Each of `targets` serves the pairs up to its stop.
    """
    size, start = 0.0, 0
    for n in range(len(stops)):
        for pair in range(np.uintp(start), np.uintp(stops[n])):
            a, b, distance = ends[pair, 0], ends[pair, 1], distances[pair]
            size += weights[pair] * distance * distance
            force = weights[pair] * (1 - targets[n] / (distance + 1e-150))
            x, y = force * (points[a, 0] - points[b, 0]), force * (points[a, 1] - points[b, 1])
            pulls[a, 0], pulls[a, 1] = pulls[a, 0] + x, pulls[a, 1] + y
            pulls[b, 0], pulls[b, 1] = pulls[b, 0] - x, pulls[b, 1] - y
            for axis in range(2, points.shape[1]):
                z = force * (points[a, axis] - points[b, axis])
                pulls[a, axis], pulls[b, axis] = pulls[a, axis] + z, pulls[b, axis] - z
        start = stops[n]
    return size
