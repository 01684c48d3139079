"""Classical scaling of geodesic distances, and placing other rows by theirs.

The distances among the scaled points stay on the workers, as the upper half of their matrix. What
does not fit a worker's budget is searched for again in each pass.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import Pieces
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.mds.classical import MOST_IN_FLOAT64, Triangulation, scale_tiles
from salsa_dr.metrics.pairs import PairTile
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.path_kernels import through_links
from salsa_dr.neighbors.shortest_paths import PathGraph, bundles, write_rows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

JUDGED_POINTS = 1000  # among whose pairs the residual variance is measured


@storable("Chart")
@dataclass(frozen=True)
class GeodesicScaling:
    """A network, and the way from geodesics to coordinates.

    Attributes
    ----------
    scaled : the points that `triangulation` wants the distances from: all, or the landmarks
    """

    network: PathGraph
    scaled: np.ndarray
    triangulation: Triangulation


@dataclass(frozen=True)
class IsomapFit:
    """A fit. `judged` are some of the points, and `geodesics` their condensed distances."""

    chart: GeodesicScaling
    eigenvalues: np.ndarray
    coordinates: np.ndarray
    judged: np.ndarray
    geodesics: np.ndarray


def unfold(
    network: PathGraph,
    scaled: np.ndarray,
    masses: np.ndarray,
    count: int,
    seed: int,
    executor: Executor,
    checkpoint: Checkpoint,
) -> IsomapFit:
    """Scale the points `scaled` into `count` dimensions, and place the others against them."""
    network.require_room(executor, 4 * network.bundle * len(scaled))
    scaled, size = scaled[network.together(scaled)], len(scaled)
    # Strips differ in length and in cost. In the golden ratio's order, any run is a fair mix.
    strips = list(bundles(size, network.bundle))
    strips = [strips[n] for n in np.argsort(np.arange(len(strips)) * (5**0.5 - 1) / 2 % 1)]
    n_groups = min(len(strips), max(64, 1 << (len(strips) // 4).bit_length()))
    edges = np.arange(n_groups + 1) * len(strips) // n_groups
    groups = [strips[start:stop] for start, stop in pairwise(edges)]
    sizes = [sum(4 * network.bundle * strip.stop for strip in group) for group in groups]
    pieces = Pieces(partial(_tiles, network, scaled, groups), sizes, True)
    judged = np.sort(np.random.default_rng(seed).permutation(size)[:JUDGED_POINTS])
    dtype, tol = (np.float64, 1e-6) if size <= MOST_IN_FLOAT64 else (np.float32, 1e-5)
    with executor.load(pieces, network.seconds * size / 8) as tiles:

        def first_pass() -> np.ndarray:
            with progress.task("Geodesics", len(groups), "parts") as task:
                parts = dict(executor.map_reduce(partial(_among, judged), tiles, task.advance))
            square = np.hstack([parts[column] for column in sorted(parts)])
            return np.asarray(square[np.triu_indices(len(judged), 1)] * network.unit)

        geodesics = checkpoint.remember("judged", first_pass)
        given = tiles, masses[scaled], network.unit, count, dtype, tol
        scaling, triangulation = scale_tiles(executor, checkpoint, *given)
    chart = GeodesicScaling(network, scaled, triangulation)
    if size == len(network):
        coordinates = scaling.points[np.argsort(scaled)]
    else:
        coordinates = _triangulate_all(chart, executor)
    return IsomapFit(chart, scaling.eigenvalues, coordinates, scaled[judged], geodesics)


def _tiles(
    network: PathGraph, scaled: np.ndarray, groups: Any, number: int, _: bool
) -> list[PairTile]:
    """Return some strips of columns of the matrix, each down to the diagonal."""

    def tile(strip: slice) -> PairTile:
        values = network.from_points(scaled[strip]).take(network.nodes[scaled[: strip.stop]], 0)
        values[:, strip.stop - strip.start :] = 0
        return PairTile(values.astype(np.float32, copy=False), None, 0, strip.start)

    return list(map(tile, groups[number]))


def _among(judged: np.ndarray, tiles: list[PairTile], _: int) -> list[tuple[int, np.ndarray]]:
    """Return the tiles' columns of the `judged` points' matrix, each with its place."""
    parts = []
    for values, _weights, _row, first in tiles:
        rows = judged[judged < len(values)]
        part = np.zeros((len(judged), len(columns := rows[rows >= first] - first)))
        part[: len(rows)] = values[np.ix_(rows, columns)]
        parts.append((first, part))
    return parts


def _triangulate_all(chart: GeodesicScaling, executor: Executor) -> np.ndarray:
    """Search from the landmarks once more, adding up what each does for every point."""
    network, triangulation = chart.network, chart.triangulation
    strips = list(bundles(len(chart.scaled), network.bundle))
    pieces = Pieces(partial(_pull, chart, strips), [0] * len(strips), True)
    with (
        executor.load(pieces, network.seconds * len(chart.scaled), keep=False) as pulls,
        progress.task("Triangulating", len(strips), "bundles") as task,
    ):
        total = executor.map_reduce(_itself, pulls, task.advance)
    return np.asarray(total[network.nodes] - triangulation.mean @ triangulation.axes)


def _pull(chart: GeodesicScaling, strips: list[slice], number: int, _: bool) -> np.ndarray:
    axes = chart.triangulation.axes[strips[number]]
    table = chart.network.from_points(chart.scaled[strips[number]])[:, : len(axes)]
    bands = bundles(len(table), 1024)
    return np.concatenate([np.square(table[band], dtype=np.float64) @ axes for band in bands])


def _itself(value: Any, number: int) -> Any:
    return value


def residual_variances(geodesics: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return 1 - r^2 between condensed geodesics and the distances in the first 1, 2, ... axes."""
    from scipy.spatial.distance import pdist

    size, squares, residuals = geodesics.max() or 1.0, np.zeros(len(geodesics)), []
    given = geodesics / size - geodesics.mean() / size
    for axis in coordinates.T / size:
        squares += pdist(axis[:, None], "sqeuclidean")
        found = (distances := np.sqrt(squares)) - distances.mean()
        if (spread := (given @ given) * (found @ found)) > 1e-24:
            residuals.append(max(0.0, 1 - (given @ found) ** 2 / spread))
        else:  # equal distances have no correlation
            residuals.append(float(not np.allclose(distances, geodesics / size, atol=1e-5)))
    return np.array(residuals)


class IsomapPlacer:
    """Places new rows on a chart, given their links to its points. Each is placed by itself.

    If every point was scaled, the new rows are the sources of a search. Else they take the
    landmarks' distances from the points they are linked to, and those are found on first use.
    """

    def __init__(self, chart: GeodesicScaling) -> None:
        self.chart, self._lock = chart, threading.Lock()
        self._from_landmarks: np.ndarray | None = None

    def __reduce__(self) -> Any:
        return IsomapPlacer, (self.chart,)

    def place(self, links: NeighborLists) -> np.ndarray:
        chart = self.chart
        order = chart.network.together(links.indices[links.starts[:-1]])
        measure = self._searched if len(chart.scaled) == len(chart.network) else self._looked_up
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is not finite
            placed = chart.triangulation.place(measure(links.take(order)), len(links))
        return placed[np.argsort(order)]

    def _searched(self, links: NeighborLists) -> Iterator[tuple[slice, np.ndarray]]:
        network = self.chart.network
        room = np.empty((min(network.bundle, len(links)), len(network)), np.float32)
        for rows in bundles(len(links), network.bundle):
            table, values = network.from_links(links.between(rows)), room[: rows.stop - rows.start]
            write_rows(table, network.nodes[self.chart.scaled], 1.0, np.arange(len(values)), values)
            for few in bundles(len(values), 12):
                yield slice(rows.start + few.start, rows.start + few.stop), values[few]

    def _looked_up(self, links: NeighborLists) -> Iterator[tuple[slice, np.ndarray]]:
        network, table = self.chart.network, self._landmark_table()
        for rows in bundles(len(links), 96):
            own = links.between(rows)
            gone = (own.distances / network.unit).astype(np.float32)
            values = np.empty((len(own), table.shape[1]), np.float32)
            through_links(table, own.starts, network.nodes[own.indices], gone, values)
            yield rows, values

    def _landmark_table(self) -> np.ndarray:
        network, landmarks = self.chart.network, self.chart.scaled
        with self._lock:
            if self._from_landmarks is None:
                what = f"Placing rows by {len(landmarks):,} landmarks among {len(network):,} rows"
                require_memory(4 * len(network) * len(landmarks), what, "Fit fewer landmarks.")
                table = np.zeros((len(network), len(landmarks) + -len(landmarks) % 16), np.float32)
                for some in bundles(len(landmarks), network.bundle):
                    table[:, some] = network.from_points(landmarks[some])[
                        :, : some.stop - some.start
                    ]
                self._from_landmarks = table
            return self._from_landmarks
