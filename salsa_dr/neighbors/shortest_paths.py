"""Geodesic distances: shortest paths in a graph, from bundles of sources on the workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.tasks import Tasks
from salsa_dr.metrics.metrics import power_of_two
from salsa_dr.neighbors import path_kernels
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage import stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunk_files import chunk_path, write_checked
from salsa_dr.storage.serialization import storable

_MOST_FLOAT32_HOPS = 400  # along longer paths, rounding would pile up
_MOST_WIDE_NODES = 400_000  # beyond, half as many sources share a table
_PATIENCE = 400  # sweeps, after which Dijkstra's algorithm would have been quicker
_EDGE_SECONDS = 6e-10  # for each source
_ROUND_BYTES = 256 << 20  # of rows that a worker sends back at once

FilledRows = tuple[np.ndarray, np.ndarray]  # the numbers of some rows, and their values


@storable("Network")
@dataclass(frozen=True)
class PathGraph:
    """A symmetric graph whose nodes are renumbered so that neighbours lie close in memory.

    Attributes
    ----------
    starts, ends, lengths : its edges in CSR form; the lengths times `unit` are the graph's
    nodes : for each of the graph's points, its node here
    ranks : for each point, its place in an order that keeps near points together
    """

    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray
    unit: float
    nodes: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, graph: sparse.csr_array) -> "PathGraph":
        order = csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True)[::-1]
        nodes, graph = _inverse(order), graph[order]
        starts, ends = graph.indptr.astype(np.int64), nodes.astype(np.int32)[graph.indices]
        balls = np.empty_like(nodes)
        hops = path_kernels.order_in_balls(frozen(starts), frozen(ends), balls)
        unit = power_of_two(graph.data.max(initial=0))
        shortest = graph.data[graph.data > 0].min(initial=unit)
        wide = hops > _MOST_FLOAT32_HOPS or shortest < unit / 1e30
        lengths = (graph.data / unit).astype(np.float64 if wide else np.float32)
        return cls(starts, ends, lengths, unit, nodes, _inverse(balls)[nodes])

    def __len__(self) -> int:
        return len(self.nodes)

    @property
    def bundle(self) -> int:
        """How many sources are searched from together."""
        return path_kernels.BUNDLE * (2 if len(self) <= _MOST_WIDE_NODES else 1)

    @property
    def seconds(self) -> float:
        """About what a source costs one core."""
        return _EDGE_SECONDS * (len(self.ends) + 4 * len(self))

    def require_room(self, executor: Executor, more: int = 0) -> None:
        """Refuse if a table, and `more` bytes, do not fit for each thread."""
        needed = executor.threads * (self.bundle * len(self) * self.lengths.itemsize + more)
        what = f"Shortest paths among {len(self):,} rows, on {executor.threads} threads,"
        require_memory(needed, what, "Use fewer threads (--workers), or fewer rows.")

    def together(self, points: np.ndarray) -> np.ndarray:
        """Return the order in which these points make the quickest bundles."""
        return np.argsort(self.ranks[points], kind="stable")

    def from_points(self, points: np.ndarray) -> np.ndarray:
        """Return a table, (n_nodes, lanes) in `unit`s, of distances from a bundle of points."""
        return self.from_links(NeighborLists.of_table(np.zeros(len(points)), points[:, None]))

    def from_links(self, links: NeighborLists) -> np.ndarray:
        """Return such a table for a bundle of new rows, each of which is linked to some points."""
        lanes = len(links) + -len(links) % path_kernels.BUNDLE
        table = aligned((len(self), lanes), self.lengths.dtype)
        seeds = links.owners, self.nodes[links.indices], links.distances / self.unit
        edges = map(frozen, (self.starts, self.ends, self.lengths))
        if not path_kernels.relax(*edges, seeds, table, _PATIENCE * (len(self.ends) + len(self))):
            graph = sparse.csr_array((self.lengths, self.ends, self.starts), (len(self),) * 2)
            graph = graph.astype(np.float64)
            for lane, node, gone in zip(*seeds, strict=True):
                found = gone + csgraph.dijkstra(graph, indices=node)
                table[:, lane] = np.minimum(table[:, lane], found)
        return table


def _inverse(order: np.ndarray) -> np.ndarray:
    places = np.empty(len(order), np.int64)
    places[order] = np.arange(len(order))
    return places


def write_rows(
    table: np.ndarray, nodes: np.ndarray, factor: float, rows: np.ndarray, out: np.ndarray
) -> None:
    """Set `out[rows[lane], column]` to `factor * table[nodes[column], lane]`."""
    if table.dtype != np.float32:
        table, factor = (table * factor).astype(np.float32), 1.0
    path_kernels.write_rows(table, frozen(nodes), factor, frozen(rows), out)


class _Shared:
    """An array that workers in this process fill themselves. It does not travel to the others."""

    def __init__(self, array: np.ndarray | None = None) -> None:
        self.array = array

    def __reduce__(self) -> tuple[object, ...]:
        return _Shared, ()


@dataclass(frozen=True)
class Geodesics:
    """The matrix of distances from the points `sources` to the points `targets`, in float32."""

    graph: PathGraph
    sources: np.ndarray
    targets: np.ndarray

    def __post_init__(self) -> None:
        if not 1e-30 < self.graph.unit < 1e30:
            raise InputError(
                f"Links are up to about {self.graph.unit:.0e} long, which float32 distances "
                "cannot hold. Give the input in other units."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.sources), len(self.targets)

    def compute(self, executor: Executor) -> np.ndarray:
        """Return the matrix."""
        require_room_for(self.shape)
        self.graph.require_room(executor)
        out = np.empty(self.shape, np.float32)

        def take_in(parts: list[FilledRows | None]) -> None:
            for rows, values in filter(None, parts):
                out[rows] = values

        fill = partial(self._fill, _Shared(out), self.graph.together(self.sources))
        most = max(1, _ROUND_BYTES // (4 * self.graph.bundle * len(self.targets)))
        tasks = replace(self._tasks(fill), join=take_in, most=most)
        tasks.run(executor, Checkpoint(), "Geodesics", "sources")
        return out

    def store(self, path: str, executor: Executor, checkpoint: Checkpoint) -> None:
        """Have the workers write the matrix as a Zarr array, a chunk for each bundle."""
        rows = min(self.graph.bundle, len(self.sources))
        self.graph.require_room(executor, 4 * rows * len(self.targets))
        stores.create_array(path, self.shape, np.float32, rows, compress=False)
        tasks = self._tasks(partial(self._write, path, rows))
        tasks.run(executor, checkpoint, "Geodesics", "sources")

    def _tasks(self, work: Callable[[int, int], object]) -> Tasks:
        """Return a task for each bundle of sources. Their results are dropped."""
        count = len(self.sources)
        seconds = self.graph.seconds * count
        return Tasks(work, count, self.graph.bundle, seconds, join=lambda parts: None)

    def _solve(self, sources: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        table = self.graph.from_points(self.sources[sources])
        write_rows(table, self.graph.nodes[self.targets], self.graph.unit, rows, out)
        return out

    def _fill(self, shared: _Shared, order: np.ndarray, start: int, stop: int) -> FilledRows | None:
        """Compute a bundle's rows: into the shared array if it is here, and else to send back."""
        rows = order[start:stop]
        if shared.array is not None:
            self._solve(rows, rows, shared.array)
            return None
        room = np.empty((len(rows), len(self.targets)), np.float32)
        return rows, self._solve(rows, np.arange(len(rows)), room)

    def _write(self, path: str, chunk_rows: int, start: int, stop: int) -> None:
        chunk = np.empty((chunk_rows, len(self.targets)), np.float32)
        chunk[stop - start :] = 0
        self._solve(np.arange(start, stop), np.arange(stop - start), chunk)
        write_checked(chunk_path(path, start // chunk_rows, 2), chunk)


def require_room_for(shape: tuple[int, int]) -> None:
    require_memory(
        4 * shape[0] * shape[1],
        f"The geodesic distances of {shape[0]:,} x {shape[1]:,} pairs",
        "Give out= to write them to a Zarr array, or fewer sources.",
    )
