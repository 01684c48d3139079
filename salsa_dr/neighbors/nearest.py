"""Nearest neighbours, neighbours within a radius, and the neighbour graph."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import cloudpickle
import numpy as np
from scipy import sparse

from salsa_dr import __version__
from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.hashing import content_of
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import aligned_to, open_matrix
from salsa_dr.metrics.choice import METRIC, choose_metric
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors import exact, graphs
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.points import DistinctRows, gather_points
from salsa_dr.parameters import as_json
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import MemorySource, RowSource
from salsa_dr.storage.serialization import plain

N_NEIGHBORS = 10
PARAMETERS = {
    "n_neighbors": declare.optional(
        declare.whole(f"Neighbours of each row.  [default: {N_NEIGHBORS}]", 1)
    ),
    "radius": declare.number(
        "Take the rows within this distance instead.", "of at least 0", lambda r: r >= 0, True
    ),
    "metric": replace(
        METRIC, help=METRIC.help.replace("dissimilarities", "dissimilarities or a graph")
    ),
    "approximate": declare.flag("Search approximately, with faiss, and report the recall."),
}


@dataclass(frozen=True)
class Neighborhood:
    """Which rows count as a row's neighbours."""

    n_neighbors: int | None
    radius: float | None
    metric: Any
    approximate: bool = False

    def __post_init__(self) -> None:
        for name, parameter in PARAMETERS.items():
            parameter.check(name, getattr(self, name))
            object.__setattr__(self, name, plain(getattr(self, name)))
        if self.radius is not None and self.n_neighbors is not None:
            raise InputError("Give n_neighbors or radius, not both.")
        if self.radius is not None and self.approximate:
            raise InputError("Search within a radius is always exact. Leave out approximate.")

    def open(self, X: Any, like: RowSource | None = None) -> RowSource:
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

    def identity(self, executor: Executor, *sources: RowSource | None) -> list[Any]:
        """Return JSON that tells this search of these rows from any other."""
        settings = [as_json(getattr(self, name)) for name in PARAMETERS]
        code = hashlib.sha256(cloudpickle.dumps(self.metric)).hexdigest()
        contents = [one and [one.shape, content_of(as_given(one), executor)] for one in sources]
        return [__version__, settings, code, contents]

    def points(self, source: RowSource, executor: Executor) -> DistinctRows:
        return gather_points(source, executor, choose_metric(self.metric, source))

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
            points = self.points(source, executor)
            return exact.within_rows(points, self.radius, executor, saved, queries), 1.0
        exact.require_enough(k := self.n_neighbors or N_NEIGHBORS, len(source), queries)
        given = k, executor, saved, queries, self.approximate
        return exact.nearest_rows_and_recall(self.points(source, executor), *given)

    def graph(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        gather: Callable[[RowSource, Executor], DistinctRows] | None = None,
    ) -> tuple[sparse.csr_array, DistinctRows]:
        """Return the graph of the distinct rows, and those. A user's graph is left unjoined."""
        if (given := graph_in(source)) is not None:
            links, own = (
                graphs.given_links(given, self.n_neighbors, self.radius),
                np.arange(len(source)),
            )
            return graphs.graph_of(links), DistinctRows(
                None, own, np.ones(len(own)), own, Metric("precomputed")
            )
        exact.require_enough(self.n_neighbors or 0, len(source))
        points = (gather or self.points)(source, executor)
        wanted = self.n_neighbors or N_NEIGHBORS, self.radius, self.approximate
        return graphs.connected_graph(points, executor, checkpoint, *wanted), points

    def run(
        self,
        X: Any,
        queries: Any,
        checkpoint: PathLike | None,
        work: Callable[[RowSource, Any, Executor, Checkpoint], Result],
    ) -> Result:
        """Open the input, and do some `work` with it as the driver."""

        def drive() -> Result:
            source = self.open(X)
            asked = None if queries is None else self.open(queries, source)
            with checkpointing(checkpoint, lambda: self.identity(executor, source, asked)) as saved:
                return work(source, asked, executor, saved)

        with current_executor(X) as executor:
            return executor.lead(drive)


def graph_in(source: RowSource | None) -> Any:
    """Return the sparse graph that was given as a precomputed matrix, if one was."""
    return getattr(source, "graph", None)


def as_given(source: RowSource) -> RowSource:
    """Return a graph as its sparse rows, and any other source as it is."""
    return source if (graph := graph_in(source)) is None else MemorySource(graph)


class Neighbors(tuple[np.ndarray, np.ndarray]):
    """The pair `(distances, indices)`. Its `recall` is 1, or that of an approximate search."""

    recall = 1.0

    def with_recall(self, recall: float) -> Self:
        self.recall = recall
        return self


def nearest_neighbors(
    X: Any,
    n_neighbors: int = N_NEIGHBORS,
    metric: Any = "auto",
    queries: Any = None,
    *,
    approximate: bool = False,
    checkpoint: PathLike | None = None,
) -> Neighbors:
    """Find the rows of `X` that are nearest to each of its rows, or to each of some queries.

    Rows at one distance are listed in an order that follows from their content, so shuffling `X`
    changes nothing but the order of equal rows. Every worker holds the distinct rows.

    Parameters
    ----------
    X, queries : any input of an estimator
        Without `queries`, a row is not its own neighbour; its copies are, at distance 0.
    metric : str or function
        As for `MDS`. With "precomputed", `X` is a square matrix, and each query a further row.
    approximate : bool
        Use faiss's HNSW graph, widened until a sample's recall is 95%. The result's `recall` is
        measured on another sample.
    checkpoint : path, optional
        A folder from which a cut run resumes.

    Returns
    -------
    distances, indices : (n_queries, n_neighbors), nearest first

    Examples
    --------
    >>> distances, indices = nearest_neighbors([[0.0], [1.0], [3.0]], 1)
    >>> distances.ravel().tolist(), indices.ravel().tolist()
    ([1.0, 1.0, 2.0], [1, 0, 1])
    """
    near = Neighborhood(n_neighbors, None, metric, approximate)
    found, recall = near.run(X, queries, checkpoint, near.search)
    return Neighbors(found.table()).with_recall(recall)


def radius_neighbors(
    X: Any,
    radius: float,
    metric: Any = "auto",
    queries: Any = None,
    *,
    checkpoint: PathLike | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of `X` at most `radius` from each of its rows, or from each of some queries.

    The other parameters are those of `nearest_neighbors`.

    Returns
    -------
    distances, indices : (n_queries,) arrays of arrays, each nearest first, as in scikit-learn

    Examples
    --------
    >>> [near.tolist() for near in radius_neighbors([[0.0], [1.0], [3.0]], 2)[1]]
    [[1], [0, 2], [1]]
    """
    if radius is None:
        raise InputError("radius must be a number of at least 0, not None.")
    near = Neighborhood(None, radius, metric)
    return near.run(X, queries, checkpoint, near.search)[0].lists()


def neighbor_graph(
    X: Any,
    n_neighbors: int | None = None,
    radius: float | None = None,
    metric: Any = "auto",
    *,
    approximate: bool = False,
    checkpoint: PathLike | None = None,
) -> sparse.csr_array:
    """Return the connected graph that `geodesic_distances` and `Isomap` walk on.

    Two distinct rows are linked if either is among the other's `n_neighbors` nearest (10 by
    default), or within `radius`. Components are joined by their shortest links. A repeated row is
    linked only to its first copy, by a stored zero.

    Returns
    -------
    graph : (n_rows, n_rows), symmetric, holding the lengths

    Examples
    --------
    >>> neighbor_graph([[0.0], [1.0], [3.0]], 1).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 2.0], [0.0, 2.0, 0.0]]
    """
    near = Neighborhood(n_neighbors, radius, metric, approximate)

    def build(
        source: RowSource, _: None, executor: Executor, saved: Checkpoint
    ) -> sparse.csr_array:
        graph, points = near.graph(source, executor, saved)
        edges, firsts, rows = sparse.triu(graph), points.firsts, np.arange(len(source))
        heads = np.append(firsts[edges.row], rows)
        tails = np.append(firsts[edges.col], firsts[points.places])
        return graphs.undirected(len(rows), heads, tails, np.pad(edges.data, (0, len(rows))))

    return near.run(X, None, checkpoint, build)
