"""Harmonic functions on a graph: interpolated values, propagated labels and Tutte's layout."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.neighbor_embedding import neighbor_count, require_more_rows
from salsa_dr.methods.spectral import laplacian
from salsa_dr.metrics.choice import MetricLike, choose_metric
from salsa_dr.neighbors.exact import nearest_points
from salsa_dr.neighbors.graphs import join_components, symmetric_graph
from salsa_dr.neighbors.nearest import as_given, graph_in
from salsa_dr.neighbors.points import gather_points
from salsa_dr.neighbors.weights import both_ways, neighbor_weights
from salsa_dr.parameters import Count, Range, require
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource

_Alpha: TypeAlias = Annotated[float, Range(0, 1, exclusive="high")]
_VALUE_BYTES = 80  # what one value takes, with the solver's copies
# Something for each node in turn, or for some nodes by their numbers.
ByNode: TypeAlias = ArrayLike | Sequence[object] | Mapping[int, object]


class Propagated(NamedTuple):
    """Each node's label, and its (n_nodes, n_classes) probabilities of the sorted `classes`."""

    labels: np.ndarray
    probabilities: np.ndarray
    classes: np.ndarray


def interpolate_on_graph(
    graph: RowsLike,
    values: ByNode,
    *,
    alpha: float = 0.0,
    n_neighbors: int | None = None,
    metric: MetricLike = "auto",
) -> np.ndarray:
    """Fill in unknown values, so that each is the weighted mean of its neighbours'.

    This is the function with the least `sum w (f_i - f_j)^2` that agrees with the known values.
    They bound it. It is solved on one core.

    Parameters
    ----------
    graph : square matrix, or rows
        The weights, sparse or dense: higher is more alike, and 0 is no edge. With `n_neighbors`, it
        is rows in any form that `fit` takes, and each is linked to its nearest by a heat kernel.
    values : array of shape (n_nodes,) or (n_nodes, n_columns), or dict
        The values, with NaN where they are unknown; or the known ones, by node.
    alpha : float, default=0.0
        The share of its value that a known node takes from its neighbours. At 0 it keeps its own.
    n_neighbors : int, default=None
        Link each row to this many neighbours. By default `graph` is a graph already.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. It may be a
        function of two rows, or "precomputed" for a matrix of dissimilarities.

    Returns
    -------
    values : ndarray of shape (n_nodes,) or (n_nodes, n_columns)
        The values of all nodes. In a given graph, a node with no path to a known value stays NaN,
        with a warning. Among rows, such a group is joined to the others by its shortest link.

    References
    ----------
    .. [1] X. Zhu, Z. Ghahramani and J. Lafferty, "Semi-supervised learning using Gaussian fields
       and harmonic functions", International Conference on Machine Learning, 2003.

    Examples
    --------
    >>> path = np.eye(4, k=1)
    >>> interpolate_on_graph(path, {0: 1.0, 3: 7.0}).round(9).tolist()
    [1.0, 3.0, 5.0, 7.0]
    """
    require("alpha", alpha, _Alpha)

    def run() -> np.ndarray:
        nodes = _NodeGraph(graph, n_neighbors, metric, executor)
        return nodes.fill(_as_values(values, len(nodes), "values"), alpha)

    with current_executor(graph) as executor:
        return _warn_of_unreached(executor.lead(run))


def propagate_labels(
    graph: RowsLike,
    labels: ByNode,
    *,
    alpha: float = 0.0,
    n_neighbors: int | None = None,
    metric: MetricLike = "auto",
) -> Propagated:
    """Give every node the label that a random walk from it most likely meets first.

    This is the harmonic solution of Zhu, Ghahramani and Lafferty.

    Parameters
    ----------
    graph : square matrix, or rows
        The weights, sparse or dense: higher is more alike, and 0 is no edge. With `n_neighbors`, it
        is rows in any form that `fit` takes, and each is linked to its nearest by a heat kernel.
    labels : array of shape (n_nodes,), or dict
        Numbers or text; or the known labels, by node. None, NaN or "" marks an unknown label, and
        so does -1 where none of those occurs.
    alpha : float, default=0.0
        At 0 the given labels are clamped. Above 0 they are soft: a walk passes a labelled node with
        this probability, so that its neighbours can overrule a wrong label.
    n_neighbors : int, default=None
        Link each row to this many neighbours. By default `graph` is a graph already.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. It may be a
        function of two rows, or "precomputed" for a matrix of dissimilarities.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
        The label of each node. A node of a given graph with no path to a label gets None (-1 or NaN
        among numbers), with a warning.
    probabilities : ndarray of shape (n_nodes, n_classes)
        The probability of each class, or NaN for a node with no path to a label.
    classes : ndarray of shape (n_classes,)
        The known labels, sorted.

    References
    ----------
    .. [1] X. Zhu, Z. Ghahramani and J. Lafferty, "Semi-supervised learning using Gaussian fields
       and harmonic functions", International Conference on Machine Learning, 2003.

    Examples
    --------
    >>> propagate_labels(np.eye(4, k=1), ["active", None, None, "inactive"]).labels.tolist()
    ['active', 'active', 'inactive', 'inactive']
    """
    require("alpha", alpha, _Alpha)

    def run() -> tuple[np.ndarray, np.ndarray]:
        nodes = _NodeGraph(graph, n_neighbors, metric, executor)
        codes, classes = _as_codes(labels, len(nodes))
        what = f"The probabilities of {len(classes):,} classes for {len(nodes):,} nodes"
        remedy = "Are these measurements? Then use interpolate_on_graph."
        require_memory(_VALUE_BYTES * len(nodes) * len(classes), what, remedy)
        given = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(classes)))
        return np.clip(nodes.fill(given, alpha), 0, 1), classes

    with current_executor(graph) as executor:
        probabilities, classes = executor.lead(run)
    found = classes[probabilities.argmax(axis=1)]
    lost = np.isnan(_warn_of_unreached(probabilities)[:, 0])
    if lost.any():
        none = np.nan if classes.dtype.kind == "f" else None
        unknown = -1 if classes.dtype.kind == "i" and -1 not in classes else none
        found = np.where(lost, unknown, found)
    return Propagated(found, probabilities, classes)


def tutte_layout(graph: RowsLike, pinned: ByNode) -> np.ndarray:
    """Pin some nodes, and put each other one at the weighted mean of its neighbours.

    If the graph is planar and 3-connected, and a face is pinned to a convex polygon, no edges
    cross (Tutte, 1963).

    Parameters
    ----------
    graph : square matrix
        The weights, sparse or dense: higher is more alike, and 0 is no edge.
    pinned : sequence of nodes, or dict
        Nodes that go around the unit circle in that order; or positions of any length, by node.

    Returns
    -------
    positions : ndarray of shape (n_nodes, 2)
        The coordinates of each node. Given positions set the number of columns.

    References
    ----------
    .. [1] W. T. Tutte, "How to draw a graph", Proceedings of the London Mathematical Society 13(1),
       1963.

    Examples
    --------
    >>> tutte_layout(np.ones((4, 4)), {0: (0, 0), 1: (3, 0), 2: (0, 3)})[3].round(9).tolist()
    [1.0, 1.0]
    """
    if not isinstance(pinned, Mapping):
        ring = np.asarray(pinned)
        if ring.ndim != 1 or len(set(ring)) < max(3, len(ring)):
            raise InputError(
                "pinned must list at least 3 different nodes, in their order around the outer "
                "face, or be a dict of nodes and their positions."
            )
        angles = 2 * np.pi * np.arange(len(ring)) / len(ring)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        pinned = dict(zip(ring.tolist(), circle, strict=True))

    def run() -> np.ndarray:
        nodes = _NodeGraph(graph, None, "auto", executor)
        return nodes.fill(_as_values(pinned, len(nodes), "pinned").reshape(len(nodes), -1), 0.0)

    with current_executor() as executor:
        positions = executor.lead(run)
    if (loose := np.isnan(positions).any(axis=1)).any():
        raise InputError(
            f"Node {loose.argmax():,} (counting from 0) has no path to a pinned node, so nothing "
            "holds it. Pin nodes in each part of the graph, or lay each part out by itself."
        )
    return positions


class _NodeGraph:
    """A given graph, or that of some rows' neighbours, in which equal rows share a node."""

    def __init__(
        self, X: RowsLike, n_neighbors: int | None, metric: MetricLike, executor: Executor
    ) -> None:
        require("n_neighbors", n_neighbors, Count | None)
        require("metric", metric, MetricLike)
        self.executor, self.points = executor, None
        if n_neighbors is None:
            if metric != "auto" or (isinstance(X, RowSource) and X.shape[0] != X.shape[1]):
                raise InputError("To link rows into a graph, give n_neighbors, such as 10.")
            self.graph = laplacian.read_graph(as_given(open_matrix(X)))
            self.places = np.arange(self.graph.shape[0])
            return
        source = open_matrix(X) if metric == "precomputed" else open_rows(X)
        if graph_in(source) is not None:
            raise InputError("A sparse matrix is a graph already. Give its weights alone.")
        require_more_rows("n_neighbors", n_neighbors, len(source))
        points = gather_points(source, executor, choose_metric(metric, source))
        if len(points) == 1 or (points.matrix and points.matrix.absent):
            raise InputError("A graph needs rows that differ, and all of their dissimilarities.")
        count = neighbor_count(n_neighbors, len(points))
        self.nearest = distances, indices = nearest_points(points, count, executor, Checkpoint())
        self.graph = both_ways(neighbor_weights(distances, True), indices)
        self.points, self.places = points, points.places

    def __len__(self) -> int:
        return len(self.places)

    def fill(self, values: np.ndarray, alpha: float) -> np.ndarray:
        """Return the harmonic extension of each column. Equal rows' known values are averaged."""
        table = values.reshape(len(self), -1)
        filled = np.empty_like(table)
        alike: dict[bytes, list[int]] = {}
        for column, known in enumerate(~np.isnan(table.T)):
            alike.setdefault(known.tobytes(), []).append(column)
        for columns in alike.values():
            rows = np.flatnonzero(~np.isnan(table[:, columns[0]]))
            given, owners = table[rows[:, None], columns], self.places[rows]
            counts = np.bincount(owners, minlength=self.graph.shape[0])
            means = np.zeros((len(counts), len(columns)))
            np.add.at(means, owners, given)
            means /= np.maximum(counts, 1)[:, None]
            solved = laplacian.harmonic(self._reaching(counts > 0), means, counts > 0, alpha)
            filled[:, columns] = solved[self.places]
        return np.where(np.isnan(table) | (alpha > 0), filled, table).reshape(values.shape)

    def _reaching(self, known: np.ndarray) -> sparse.csr_array:
        """Return the graph, with the links that give every row a path to a known one."""
        if self.points is None or (reached := laplacian.reached(self.graph, known)).all():
            return self.graph
        joined = join_components(symmetric_graph(*self.nearest), self.points, self.executor)
        ends = np.array(joined.tocoo().coords)
        ends = ends[:, ~reached[ends].all(axis=0)]
        links = sparse.csr_array((np.full(len(ends[0]), self.graph.data.min()), ends), joined.shape)
        return self.graph.maximum(links)


def _numbered(given: Mapping[int, object], size: int, name: str) -> list[int]:
    for key in given:
        require(f"Each node in {name}", key, Annotated[int, Range(0, size - 1)])
    return list(given)


def _require_each(shape: tuple[int, ...], size: int, name: str, most_axes: int) -> None:
    if not 1 <= len(shape) <= most_axes or shape[0] != size or 0 in shape:
        raise InputError(
            f"There are {size:,} nodes, but {name} has the shape {shape}. Give one for each node, "
            "with NaN where it is unknown, or a dict of the known ones."
        )


def _as_values(given: ByNode, size: int, name: str) -> np.ndarray:
    nodes = None
    if isinstance(given, Mapping):
        nodes, given = _numbered(given, size, name), list(given.values())
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, equally many for each node.") from None
    if isinstance(given, np.ma.MaskedArray):
        values[given.mask] = np.nan
    if nodes is not None:
        known, values = values, np.full((size, *values.shape[1:]), np.nan)
        values[nodes] = known
    _require_each(values.shape, size, name, 2)
    if np.isinf(values).any() or np.isnan(values).all(axis=0).any():
        raise InputError(f"Each column of {name} needs a known value, and none may be infinite.")
    return values


def _as_codes(given: ByNode, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each node's place among the classes, or -1, and the classes."""
    import pandas as pd

    if isinstance(given, Mapping):
        labels = np.full(size, None)
        labels[_numbered(given, size, "labels")] = list(given.values())
    else:
        labels = np.asarray(given, object)
    _require_each(labels.shape, size, "labels", 1)
    labels = np.where(pd.isna(labels), "", labels)
    marked = isinstance(given, Mapping) or (labels == "").any()
    known = labels != ("" if marked else -1)
    codes = np.full(size, -1)
    codes[known], found = pd.factorize(labels[known], sort=True)
    if len(found) < (1 if marked else 2):
        raise InputError(
            f"labels has {len(found)} known class(es). Give some labels; and if -1 is a class, "
            "mark the unknown ones with None or NaN."
        )
    return codes, pd.Series(found, dtype=object).infer_objects().to_numpy()


def _warn_of_unreached(values: np.ndarray) -> np.ndarray:
    if count := np.isnan(values).reshape(len(values), -1).any(axis=1).sum():
        message = f"{count:,} nodes have no path to a known one, and stay unknown."
        warnings.warn(message, stacklevel=3)
    return values
