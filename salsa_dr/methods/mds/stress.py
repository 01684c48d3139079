"""The normalised stress of points on the workers: one pass gives it and its gradient."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import coo_array, csgraph

from salsa_dr.execution.executor import Executor, Loaded
from salsa_dr.methods.mds.anchors import axes_table, padded_masses, sammon_weights
from salsa_dr.methods.mds.stress_kernels import tile_stress, tile_totals
from salsa_dr.metrics import matrix_kernels
from salsa_dr.metrics.pairs import Pairs, PairTile


@dataclass(frozen=True)
class Stress:
    """`sum w (d - max(0, delta - shift))**2 / sum w delta**2`, for (L, n_points) coordinates."""

    executor: Executor
    pairs: Pairs
    tiles: Loaded

    @cached_property
    def _masses(self) -> np.ndarray:
        return padded_masses(self.pairs.masses)

    def totals(self, points: np.ndarray | None = None) -> np.ndarray:
        """Return each point's `sum w`, `sum w delta**2` and `sum w (d - delta)**2`, as rows."""
        points = np.zeros((1, len(self.pairs))) if points is None else points
        work = partial(_totals, axes_table(points), self._masses)
        return np.asarray(self.executor.map_reduce(work, self.tiles)[:, : len(self.pairs)])

    def evaluate(self, whole: float, shift: float, points: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the stress and its gradient. `whole` is `sum w delta**2`."""
        work = partial(_stress, axes_table(points), self._masses, shift)
        value, gradient = self.executor.map_reduce(work, self.tiles)
        return value / whole, gradient[: len(points), : len(self.pairs)] * (2 / whole)

    def components(self) -> np.ndarray:
        """Return, for each point, the number of the group that pairs of some weight join it to."""
        forest = self.executor.map_reduce(partial(_forest, len(self._masses)), self.tiles)
        return np.asarray(csgraph.connected_components(forest, False)[1][: len(self.pairs)])


@contextmanager
def loaded_stress(executor: Executor, pairs: Pairs, sammon_size: float | None) -> Iterator[Stress]:
    """Share the pairs out; with Sammon's weights if given the typical dissimilarity."""
    with pairs.load(executor, partial(_sammon, sammon_size) if sammon_size else None) as tiles:
        yield Stress(executor, pairs, tiles)


def _sammon(size: float, tile: PairTile) -> PairTile:
    weights = sammon_weights(tile.values, size)
    offset = tile.first_column - tile.first_row
    own = np.arange(max(0, offset), len(weights))
    weights[own, own - offset] = 0
    return tile._replace(weights=weights if tile.weights is None else weights * tile.weights)


def _totals(table: np.ndarray, masses: np.ndarray, tiles: Iterable[PairTile], _: int) -> np.ndarray:
    sums = np.zeros((3, len(masses)))
    for tile in tiles:
        tile_totals(*tile, table, masses, sums)
    return sums


def _stress(
    table: np.ndarray, masses: np.ndarray, shift: float, tiles: Iterable[PairTile], _: int
) -> tuple[float, np.ndarray]:
    gradient = np.zeros(table.shape)
    return sum(tile_stress(*tile, table, masses, shift, gradient) for tile in tiles), gradient


def _forest(size: int, tiles: Iterable[PairTile], _: int) -> coo_array:
    roots = np.arange(size)
    for tile in tiles:
        matrix_kernels.join_pairs(*tile[1:], roots)
    return coo_array((np.ones(size, bool), (np.arange(size), roots)), (size, size)).tocsr()
