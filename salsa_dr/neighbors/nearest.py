"""Nearest neighbours, neighbours within a radius, and the neighbour graph."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields

import cloudpickle
import numpy as np
from scipy import sparse

from salsa_dr import __version__
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.hashing import content_of
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import aligned_to, open_matrix
from salsa_dr.io.types import RowsLike
from salsa_dr.metrics.choice import MetricLike, choose_metric
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors import exact, graphs
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.points import DistinctRows, gather_points
from salsa_dr.neighbors.sharded_rows import SHARDS
from salsa_dr.parameters import Count, NonNegative, as_json, require
from salsa_dr.storage import paths
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import MemorySource, RowSource
from salsa_dr.storage.serialization import plain

N_NEIGHBORS = 10


@dataclass(frozen=True)
class Neighborhood:
    """Which rows count as a row's neighbours."""

    n_neighbors: Count | None
    radius: NonNegative | None
    metric: MetricLike
    approximate: Approximate = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            require(field.name, value, field.type)
            object.__setattr__(self, field.name, plain(value))
        if self.radius is not None and self.n_neighbors is not None:
            raise InputError("Give n_neighbors or radius, not both.")
        if self.radius is not None and self.approximate is True:
            raise InputError("Search within a radius is always exact. Leave out approximate.")

    def open(self, X: RowsLike, like: RowSource | None = None) -> RowSource:
        """Open rows; or queries, which must be `like` those."""
        features = like.features if like is not None else None
        source: RowSource
        if self.metric == "precomputed":
            source = aligned_to(open_matrix(X), (features or {}).get("columns"))
        else:
            source = open_rows(X, like=features)
        if not len(source):
            raise InputError("The input has no rows. Give at least one.")
        if like is not None and source.shape[1] != like.shape[1]:
            raise InputError(
                f"The queries have {source.shape[1]:,} columns, but the rows have "
                f"{like.shape[1]:,}. Give both the same columns."
            )
        return source

    def identity(self, executor: Executor, *sources: RowSource | None) -> list[object]:
        """Return JSON that tells this search of these rows from any other."""
        settings = [as_json(value) for value in vars(self).values()]
        code = hashlib.sha256(cloudpickle.dumps(self.metric)).hexdigest()
        contents = [
            None if one is None else [one.shape, content_of(as_given(one), executor)]
            for one in sources
        ]
        return [__version__, settings, code, contents]

    def points(self, source: RowSource, executor: Executor, saved: Checkpoint) -> DistinctRows:
        return gather_points(source, executor, choose_metric(self.metric, source), saved)

    def search(
        self, source: RowSource, queries: RowSource | None, executor: Executor, saved: Checkpoint
    ) -> tuple[NeighborLists, float]:
        """Return each row's or query's neighbours, and the share of the true ones among them."""
        if graph_in(source) is not None or graph_in(queries) is not None:
            raise InputError(
                "A sparse matrix does not say whether an absent pair is 0 or unknown. Give a "
                "dense one, with NaN for what is unknown."
            )
        if self.radius is not None:
            points = self.points(source, executor, saved)
            return exact.within_rows(points, self.radius, executor, saved, queries), 1.0
        k = self.n_neighbors or N_NEIGHBORS
        exact.require_enough(k, len(source), queries)
        points = self.points(source, executor, saved)
        return exact.nearest_rows_and_recall(points, k, executor, saved, queries, self.approximate)

    def graph(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        gather: Callable[[RowSource, Executor, Checkpoint], DistinctRows] | None = None,
    ) -> tuple[sparse.csr_array, DistinctRows]:
        """Return the graph of the distinct rows, and those. A user's graph is left unjoined."""
        if (given := graph_in(source)) is not None:
            links = graphs.given_links(given, self.n_neighbors, self.radius)
            own = np.arange(len(source))
            points = DistinctRows(None, own, np.ones(len(own)), own, Metric("precomputed"))
            return graphs.graph_of(links), points
        exact.require_enough(self.n_neighbors or 0, len(source))
        points = (gather or self.points)(source, executor, checkpoint)
        wanted = self.n_neighbors or N_NEIGHBORS, self.radius, self.approximate
        return graphs.connected_graph(points, executor, checkpoint, *wanted), points

    def run(
        self,
        X: RowsLike,
        queries: RowsLike | None,
        checkpoint: PathLike | None,
        work: Callable[[RowSource, RowSource | None, Executor, Checkpoint], Result],
    ) -> Result:
        """Open the input, and do some `work` with it as the driver."""

        def drive() -> Result:
            source = self.open(X)
            asked = None if queries is None else self.open(queries, source)
            with checkpointing(checkpoint, lambda: self.identity(executor, source, asked)) as saved:
                result = work(source, asked, executor, saved)
            if saved.folder:
                paths.remove(f"{saved.folder}/{SHARDS}")
            return result

        with current_executor(X) as executor:
            return executor.lead(drive)


def graph_in(source: RowSource | None) -> sparse.csr_array | None:
    """Return the sparse graph that was given as a precomputed matrix, if one was."""
    return getattr(source, "graph", None)


def as_given(source: RowSource) -> RowSource:
    """Return a graph as its sparse rows, and any other source as it is."""
    return source if (graph := graph_in(source)) is None else MemorySource(graph)


class Neighbors(tuple[np.ndarray, np.ndarray]):
    """The pair `(distances, indices)`. Its `recall` is 1, or that of an approximate search."""

    recall = 1.0


def nearest_neighbors(
    X: RowsLike,
    n_neighbors: int = N_NEIGHBORS,
    metric: MetricLike = "auto",
    queries: RowsLike | None = None,
    *,
    approximate: Approximate = False,
    checkpoint: PathLike | None = None,
) -> Neighbors:
    """Find the rows of `X` that are nearest to each of its rows, or to each of some queries.

    Rows at one distance are listed in an order that follows from their content, so shuffling `X`
    changes nothing but the order of equal rows. Stored rows that are too many for a worker's memory
    are searched from disk.

    Parameters
    ----------
    X : array, data frame, dataset, list of SMILES or path
        The rows; or with `metric="precomputed"`, their square matrix of dissimilarities.
    n_neighbors : int, default=10
        How many rows to find for each.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; a function of two rows; or "precomputed".
        "auto" is Tanimoto for fingerprints, and else Euclidean.
    queries : rows like `X`, default=None
        The rows to find neighbours for; with a matrix, further rows of it. By default they are the
        rows of `X`: then a row is not its own neighbour, but its copies are, at distance 0.
    approximate : bool or "auto", default=False
        Whether to search for neighbours approximately, which finds at least about 95% of them and
        reports how many. "auto" does so only where exact search would be slow.
    checkpoint : path or URL, default=None
        A folder from which a stopped search resumes.

    Returns
    -------
    distances, indices : ndarray of shape (n_queries, n_neighbors)
        Nearest first. The pair also has a `recall`: the share of the true neighbours that it holds.

    Examples
    --------
    >>> distances, indices = nearest_neighbors([[0.0], [1.0], [3.0]], 1)
    >>> distances.ravel().tolist(), indices.ravel().tolist()
    ([1.0, 1.0, 2.0], [1, 0, 1])
    """
    near = Neighborhood(n_neighbors, None, metric, approximate)
    found, recall = near.run(X, queries, checkpoint, near.search)
    neighbors = Neighbors(found.table())
    neighbors.recall = recall
    return neighbors


def radius_neighbors(
    X: RowsLike,
    radius: float,
    metric: MetricLike = "auto",
    queries: RowsLike | None = None,
    *,
    checkpoint: PathLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of `X` at most `radius` from each of its rows, or from each of some queries.

    Parameters
    ----------
    X : array, data frame, dataset, list of SMILES or path
        The rows; or with `metric="precomputed"`, their square matrix of dissimilarities.
    radius : float
        The greatest distance of a neighbour.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; a function of two rows; or "precomputed".
        "auto" is Tanimoto for fingerprints, and else Euclidean.
    queries : rows like `X`, default=None
        The rows to find neighbours for; with a matrix, further rows of it. By default they are the
        rows of `X`: then a row is not its own neighbour, but its copies are, at distance 0.
    checkpoint : path or URL, default=None
        A folder from which a stopped search resumes.

    Returns
    -------
    distances, indices : ndarray of shape (n_queries,), of arrays
        Each is sorted, nearest first.

    Examples
    --------
    >>> [near.tolist() for near in radius_neighbors([[0.0], [1.0], [3.0]], 2)[1]]
    [[1], [0, 2], [1]]
    """
    require("radius", radius, NonNegative)
    near = Neighborhood(None, radius, metric)
    return near.run(X, queries, checkpoint, near.search)[0].lists()


def neighbor_graph(
    X: RowsLike,
    n_neighbors: int | None = None,
    radius: float | None = None,
    metric: MetricLike = "auto",
    *,
    approximate: Approximate = "auto",
    checkpoint: PathLike | None = None,
) -> sparse.csr_array:
    """Return the connected graph that `geodesic_distances` and `Isomap` walk on.

    Two distinct rows are linked if either is among the other's neighbours. Components are joined
    by their shortest links. A repeated row is linked only to its first copy, by a stored zero.

    Parameters
    ----------
    X : array, data frame, dataset, list of SMILES or path
        The rows; or with `metric="precomputed"`, a dense matrix of dissimilarities or a sparse
        graph. A graph's links count in both directions, and its components are not joined.
    n_neighbors : int, default=None
        Link each distinct row with this many nearest; by default 10. A graph that is given is used
        whole, unless this or `radius` is set.
    radius : float, default=None
        Link the rows within this distance instead.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; a function of two rows; or "precomputed".
        "auto" is Tanimoto for fingerprints, and else Euclidean.
    approximate : bool or "auto", default="auto"
        Whether to search for neighbours approximately, which finds at least about 95% of them and
        reports how many. "auto" does so only where exact search would be slow.
    checkpoint : path or URL, default=None
        A folder from which a stopped search resumes.

    Returns
    -------
    graph : sparse array of shape (n_rows, n_rows)
        Symmetric, and holding the lengths of the links.

    Examples
    --------
    >>> neighbor_graph([[0.0], [1.0], [3.0]], 1).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 2.0], [0.0, 2.0, 0.0]]
    """
    near = Neighborhood(n_neighbors, radius, metric, approximate)

    def build(
        source: RowSource, _: object, executor: Executor, saved: Checkpoint
    ) -> sparse.csr_array:
        graph, points = near.graph(source, executor, saved)
        edges, firsts = sparse.triu(graph), points.firsts
        rows = np.arange(len(source))
        heads = np.append(firsts[edges.row], rows)
        tails = np.append(firsts[edges.col], firsts[points.places])
        return graphs.undirected(len(rows), heads, tails, np.pad(edges.data, (0, len(rows))))

    return near.run(X, None, checkpoint, build)
