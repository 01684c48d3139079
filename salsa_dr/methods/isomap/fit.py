"""Classical scaling of geodesic distances, and placing other rows by theirs.

The distances among the scaled points stay on the workers, as the upper half of their matrix. What
does not fit a worker's budget is searched for again in each pass.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.mds.classical import MOST_IN_FLOAT64, Triangulation, scale_tiles
from salsa_dr.metrics.pairs import PairTile
from salsa_dr.neighbors.lists import NeighborLists, slices
from salsa_dr.neighbors.path_kernels import through_links
from salsa_dr.neighbors.shortest_paths import PathGraph, write_rows
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

SAMPLED_POINTS = 1000  # among whose pairs the residual variance is measured


@storable("Chart", graph="network")
@dataclass(frozen=True)
class GeodesicScaling:
    """A graph, and the way from geodesics to coordinates.

    Attributes
    ----------
    scaled : the points that `triangulation` wants the distances from: all, or the landmarks
    """

    graph: PathGraph
    scaled: np.ndarray
    triangulation: Triangulation


@dataclass(frozen=True)
class IsomapFit:
    """A fit. `sampled` are some of the points, and `geodesics` their condensed distances."""

    scaling: GeodesicScaling
    eigenvalues: np.ndarray
    coordinates: np.ndarray
    sampled: np.ndarray
    geodesics: np.ndarray


def unfold(
    graph: PathGraph,
    scaled: np.ndarray,
    masses: np.ndarray,
    count: int,
    seed: int,
    executor: Executor,
    saved: Checkpoint,
) -> IsomapFit:
    """Scale the points `scaled` into `count` dimensions, and place the others against them."""
    graph.require_room(executor, 4 * graph.bundle * len(scaled))
    scaled, size = scaled[graph.together(scaled)], len(scaled)
    # Strips differ in length and in cost. In the golden ratio's order, any run is a fair mix.
    strips = list(slices(size, graph.bundle))
    strips = [strips[n] for n in np.argsort(np.arange(len(strips)) * (5**0.5 - 1) / 2 % 1)]
    n_groups = min(len(strips), max(64, 1 << (len(strips) // 4).bit_length()))
    edges = np.arange(n_groups + 1) * len(strips) // n_groups
    groups = [strips[start:stop] for start, stop in pairwise(edges)]
    sizes = [sum(4 * graph.bundle * strip.stop for strip in group) for group in groups]
    partitions = Partitions(partial(_tiles, graph, scaled, groups), sizes)
    sampled = np.sort(np.random.default_rng(seed).permutation(size)[:SAMPLED_POINTS])
    tol = 1e-6 if size <= MOST_IN_FLOAT64 else 1e-5
    with executor.load_partitions(partitions, graph.seconds * size / 8) as tiles:

        def first_pass() -> np.ndarray:
            with progress.task("Geodesics", len(groups), "parts") as task:
                parts = dict(executor.map_reduce(partial(_among, sampled), tiles, task.advance))
            square = np.hstack([parts[column] for column in sorted(parts)])
            return np.asarray(square[np.triu_indices(len(sampled), 1)] * graph.unit)

        geodesics = saved.remember("sampled", first_pass)
        eigenvalues, points, triangulation = scale_tiles(
            executor, saved, tiles, masses=masses[scaled], unit=graph.unit, count=count, tol=tol
        )
    scaling = GeodesicScaling(graph, scaled, triangulation)
    everything = size == len(graph)
    points = points[np.argsort(scaled)] if everything else _triangulate_all(scaling, executor)
    return IsomapFit(scaling, eigenvalues, points, scaled[sampled], geodesics)


def _tiles(
    graph: PathGraph, scaled: np.ndarray, groups: list[list[slice]], number: int, _: bool
) -> list[PairTile]:
    """Return some strips of columns of the matrix, each down to the diagonal."""

    def tile(strip: slice) -> PairTile:
        values = graph.from_points(scaled[strip]).take(graph.nodes[scaled[: strip.stop]], 0)
        values[:, strip.stop - strip.start :] = 0
        return PairTile(values.astype(np.float32, copy=False), None, 0, strip.start)

    return list(map(tile, groups[number]))


def _among(sampled: np.ndarray, tiles: list[PairTile], _: int) -> list[tuple[int, np.ndarray]]:
    """Return the tiles' columns of the `sampled` points' matrix, each with its place."""
    parts = []
    for values, _weights, _row, first in tiles:
        rows = sampled[sampled < len(values)]
        columns = rows[rows >= first] - first
        part = np.zeros((len(sampled), len(columns)))
        part[: len(rows)] = values[np.ix_(rows, columns)]
        parts.append((first, part))
    return parts


def _triangulate_all(scaling: GeodesicScaling, executor: Executor) -> np.ndarray:
    """Search from the landmarks once more, adding up what each does for every point."""
    graph, triangulation = scaling.graph, scaling.triangulation
    strips = list(slices(len(scaling.scaled), graph.bundle))
    partitions = Partitions(partial(_share, scaling, strips), [0] * len(strips))
    with (
        executor.load_partitions(partitions, graph.seconds * len(scaling.scaled), False) as shares,
        progress.task("Triangulating", len(strips), "bundles") as task,
    ):
        total = executor.map_reduce(_itself, shares, task.advance)
    return np.asarray(total[graph.nodes] - triangulation.mean @ triangulation.axes)


def _share(scaling: GeodesicScaling, strips: list[slice], number: int, _: bool) -> np.ndarray:
    """Return what one bundle of landmarks adds to the coordinates of every node."""
    axes = scaling.triangulation.axes[strips[number]]
    table = scaling.graph.from_points(scaling.scaled[strips[number]])[:, : len(axes)]
    bands = slices(len(table), 1024)
    return np.concatenate([np.square(table[band], dtype=np.float64) @ axes for band in bands])


def _itself(value: np.ndarray, number: int) -> np.ndarray:
    return value


def residual_variances(geodesics: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return 1 - r^2 between condensed geodesics and the distances in the first 1, 2, ... axes."""
    from scipy.spatial.distance import pdist

    size = geodesics.max() or 1.0
    squares, residuals = np.zeros(len(geodesics)), []
    given = geodesics / size - geodesics.mean() / size
    for axis in coordinates.T / size:
        squares += pdist(axis[:, None], "sqeuclidean")
        distances = np.sqrt(squares)
        found = distances - distances.mean()
        if (spread := (given @ given) * (found @ found)) > 1e-24:
            residuals.append(max(0.0, 1 - (given @ found) ** 2 / spread))
        else:  # equal distances have no correlation
            residuals.append(float(not np.allclose(distances, geodesics / size, atol=1e-5)))
    return np.array(residuals)


class IsomapPlacer:
    """Places new rows, given their links to the fitted points. Each is placed by itself.

    If every point was scaled, the new rows are the sources of a search. Else they take the
    landmarks' distances from the points they are linked to, and those are found on first use.
    """

    def __init__(self, scaling: GeodesicScaling) -> None:
        self.scaling, self._lock = scaling, threading.Lock()
        self._from_landmarks: np.ndarray | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return IsomapPlacer, (self.scaling,)

    def place(self, links: NeighborLists) -> np.ndarray:
        scaling = self.scaling
        order = scaling.graph.together(links.indices[links.starts[:-1]])
        measure = self._searched if len(scaling.scaled) == len(scaling.graph) else self._looked_up
        with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is not finite
            placed = scaling.triangulation.place(measure(links.take(order)), len(links))
        return placed[np.argsort(order)]

    def _searched(self, links: NeighborLists) -> Iterator[tuple[slice, np.ndarray]]:
        graph = self.scaling.graph
        room = np.empty((min(graph.bundle, len(links)), len(graph)), np.float32)
        for rows in slices(len(links), graph.bundle):
            table, values = graph.from_links(links.between(rows)), room[: rows.stop - rows.start]
            write_rows(table, graph.nodes[self.scaling.scaled], 1.0, np.arange(len(values)), values)
            for few in slices(len(values), 12):
                yield slice(rows.start + few.start, rows.start + few.stop), values[few]

    def _looked_up(self, links: NeighborLists) -> Iterator[tuple[slice, np.ndarray]]:
        graph, table = self.scaling.graph, self._landmark_table()
        for rows in slices(len(links), 96):
            own = links.between(rows)
            gone = (own.distances / graph.unit).astype(np.float32)
            values = np.empty((len(own), table.shape[1]), np.float32)
            through_links(table, own.starts, graph.nodes[own.indices], gone, values)
            yield rows, values

    def _landmark_table(self) -> np.ndarray:
        graph, landmarks = self.scaling.graph, self.scaling.scaled
        with self._lock:
            if self._from_landmarks is None:
                what = f"Placing rows by {len(landmarks):,} landmarks among {len(graph):,} rows"
                require_memory(4 * len(graph) * len(landmarks), what, "Fit fewer landmarks.")
                table = np.zeros((len(graph), len(landmarks) + -len(landmarks) % 16), np.float32)
                for some in slices(len(landmarks), graph.bundle):
                    found = graph.from_points(landmarks[some])
                    table[:, some] = found[:, : some.stop - some.start]
                self._from_landmarks = table
            return self._from_landmarks
