"""Kruskal's non-metric stress. It holds every pair, in the order of their dissimilarities."""

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.mds import nonmetric_kernels
from salsa_dr.metrics.pairs import Pairs

MOST_POINTS = 65_535  # a pair's two points share 32 bits
_PAIR_BYTES = 80
_KNOTS = 1024


def require_room(n_points: int) -> None:
    """Refuse, before any work, more points than there is memory for the pairs of."""
    what = f"Non-metric MDS holds its pairs, and those of {n_points:,} rows"
    remedy = "Give a smaller n_landmarks, or use a metric loss."
    require_memory(_PAIR_BYTES * n_points**2 // 2, what, remedy)
    if n_points > MOST_POINTS:
        raise InputError(f"{what} are too many: the limit is {MOST_POINTS:,} rows. {remedy}")


class KruskalStress:
    """`sum w (d - f(delta))**2 / sum w d**2` for the best rising f: Kruskal's stress-1, squared.

    With `untie` (his primary approach), equal dissimilarities may have different targets.
    """

    def __init__(self, pairs: Pairs, untie: bool) -> None:
        square, weights = pairs.square()
        numbers = np.arange(len(pairs), dtype=np.uint32)
        counted = numbers[:, None] < numbers
        if weights is not None:
            counted &= weights > 0
        records = np.empty((np.count_nonzero(counted), 2), "<u4")  # they sort as one number
        records[:, 0] = (numbers[:, None] << 16 | numbers)[counted]
        records[:, 1] = np.abs(square[counted]).view(np.uint32)
        records.view("<u8").sort(axis=0)
        self.ends = records[:, 0].copy().view("<u2").reshape(-1, 2).astype(np.uint16, copy=False)
        self.given = records[:, 1].astype(np.uint32).view(np.float32)
        self.weights = pairs.masses[self.ends[:, 0]] * pairs.masses[self.ends[:, 1]]
        if weights is not None:
            self.weights *= weights[self.ends[:, 0], self.ends[:, 1]]
        self.starts = np.flatnonzero(np.r_[True, self.given[1:] != self.given[:-1], True])
        self.untie, self._distances = untie, np.empty(len(self.given))

    def _fit(self, points: np.ndarray) -> tuple[tuple[np.ndarray, ...], float]:
        """Return `pair_pulls`' arguments, with the targets for which its gradient is right."""
        table = np.zeros((points.shape[1], max(2, len(points))))
        table[:, : len(points)] = points.T
        ends, distances, weights, starts = self.ends, self._distances, self.weights, self.starts
        nonmetric_kernels.pair_distances(ends, table, distances)
        if self.untie:
            keys = self.given.view(np.uint32).astype(np.uint64) << np.uint64(32)
            order = np.argsort(keys | distances.astype(np.float32).view(np.uint32))
            ends = np.take(ends, order, axis=0)
            distances, weights = distances[order], weights[order]
            starts = np.arange(len(order) + 1)
        stops, heights, stress = nonmetric_kernels.monotone_fit(distances, weights, starts)
        return (ends, table, distances, weights, stops, heights / (1 - stress)), stress

    def evaluate(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the stress and its gradient."""
        given, stress = self._fit(points)
        pulls = np.zeros_like(given[1])
        size = nonmetric_kernels.pair_pulls(*given, pulls)
        return stress, np.ascontiguousarray(pulls.T[: len(points)]) * (2 * (1 - stress) / size)

    def finish(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points on the dissimilarities' scale, the curve f, and each point's stress."""
        (ends, _, distances, weights, stops, heights), _ = self._fit(points)
        targets = np.repeat(heights, np.diff(stops, prepend=0))
        sizes, errors = weights * targets**2, weights * (distances - targets) ** 2
        scale = np.sqrt(self.weights @ np.square(self.given, dtype=np.float64) / sizes.sum())
        error = sum(np.bincount(end, errors, points.shape[1]) for end in ends.T)
        size = sum(np.bincount(end, sizes, points.shape[1]) for end in ends.T)
        runs = np.unique(np.linspace(0, len(self.starts) - 2, _KNOTS).round().astype(np.int64))
        middles = (self.starts[runs] + self.starts[runs + 1]) // 2
        curve = np.array([self.given[middles], scale * targets[middles]])
        curve = np.pad(curve, ((0, 0), (int(curve[0, 0] > 0), 0)))
        return scale * points, curve, error / np.maximum(size, 1e-300)
