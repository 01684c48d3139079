"""The random-walk kernel between graphs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.graphs import Graph, open_graphs
from salsa_dr.methods.kernel.walk_kernels import NEGLIGIBLE, common_walks
from salsa_dr.parameters import Positive, Range, require

MOST_STEPS = 10_000
_MOST_PIECES = 256


def random_walk_kernel(
    graphs: Iterable[object],
    others: Iterable[object] | None = None,
    *,
    decay: float = 0.05,
    steps: int | None = None,
    normalize: bool = False,
) -> np.ndarray:
    """Return the kernel of each of `graphs` with each of `others`, for `kernel="precomputed"`.

    It counts the pairs of walks, one in each graph, that have the same length k and meet the same
    labels, each weighted by `decay**k` (Gärtner, Flach and Wrobel). With A the adjacency matrix of
    the two graphs' product, that is the sum of the entries of `I + decay A + (decay A)^2 + ...`.

    Parameters
    ----------
    graphs : iterable of graphs
        A graph is an adjacency matrix, dense or sparse; a pair `(matrix, node_labels)`; a NetworkX
        graph, with "label" and "weight" attributes if wanted; or an RDKit molecule or its SMILES,
        which is labelled by element and bond type.
    others : iterable of graphs, default=None
        The graphs to compare with. By default `graphs` are compared with themselves.
    decay : float, default=0.05
        The weight of each further step. Unless `steps` is given, it must be below one over the
        square of the graphs' largest eigenvalue.
    steps : int, default=None
        The length of the longest walks to count. By default the series is summed until its terms
        are lost in rounding.
    normalize : bool, default=False
        Divide by the roots of the two graphs' kernels with themselves, so that size does not count.

    Returns
    -------
    kernel : ndarray of shape (n_graphs, n_others)
        The weighted count of the walks that each pair of graphs has in common.

    References
    ----------
    .. [1] T. Gärtner, P. Flach and S. Wrobel, "On graph kernels: hardness results and efficient
       alternatives", Learning Theory and Kernel Machines, 2003.

    Examples
    --------
    >>> edge = np.array([[0, 1], [1, 0]])
    >>> random_walk_kernel([edge], decay=0.5).round(6).tolist()
    [[8.0]]
    """
    require("decay", decay, Positive)
    require("steps", steps, Annotated[int, Range(0, MOST_STEPS)] | None)
    require("normalize", normalize, bool)
    opened = open_graphs(graphs, "graphs")
    n_rows = len(opened)
    if others is not None:
        opened += open_graphs(others, "others")
    columns = np.arange(0 if others is None else n_rows, len(opened))
    what = f"The kernel of {n_rows:,} graphs with {len(columns):,}"
    require_memory(24 * n_rows * len(columns), what, "Give fewer graphs at a time.")
    batch = GraphBatch.of(opened)

    def run() -> np.ndarray:
        walks = _walk_counts(batch, decay, steps)
        if batch.is_unlabeled:  # any two walks of one length match
            values, own = walks[:n_rows] @ walks[columns[0] :].T, np.square(walks).sum(axis=1)
        else:
            longest = MOST_STEPS if steps is None else steps
            values, own = _labeled_kernel(
                batch, n_rows, columns, float(decay), int(longest), executor
            )
        if normalize:
            roots = np.sqrt(np.where(own > 0, own, 1))
            values /= np.outer(roots[:n_rows], roots[columns])
        return values

    with current_executor() as executor:
        return executor.lead(run)


@dataclass(frozen=True)
class GraphBatch:
    """All the graphs in a few arrays, as `common_walks` takes them."""

    node_starts: np.ndarray
    labels: np.ndarray
    edge_starts: np.ndarray
    edges: np.ndarray
    weights: np.ndarray
    undirected: bool

    @classmethod
    def of(cls, graphs: list[Graph]) -> Self:
        node_starts = np.cumsum([0] + [len(one.node_labels) for one in graphs])
        edge_starts = np.cumsum([0] + [len(one.weights) for one in graphs])
        labels = _codes(chain.from_iterable(one.node_labels for one in graphs))
        kinds = _codes(chain.from_iterable(one.edge_labels for one in graphs))
        tails, heads, weights = (
            np.concatenate([getattr(one, name) for one in graphs])
            for name in ("tails", "heads", "weights")
        )
        owners = np.repeat(np.arange(len(graphs)), np.diff(edge_starts))
        ends = tails + node_starts[owners], heads + node_starts[owners]
        there, back = (np.array([a, b, kinds, weights]) for a, b in (ends, ends[::-1]))
        undirected = np.array_equal(there[:, np.lexsort(there)], back[:, np.lexsort(back)])
        for end in ends:
            kinds = np.unique(kinds * len(labels) + labels[end], return_inverse=True)[1]
        order = np.lexsort((kinds, owners))
        edges = np.column_stack([kinds, tails, heads]).astype(np.int64)[order]
        return cls(node_starts, labels, edge_starts, edges, weights[order], undirected)

    @property
    def is_unlabeled(self) -> bool:
        return not (self.labels.any() or self.edges[:, 0].any())


def _codes(labels: Iterable[object]) -> np.ndarray:
    known: dict[object, int] = {}
    try:
        return np.array([known.setdefault(label, len(known)) for label in labels], np.int64)
    except TypeError:
        raise InputError("Labels are compared for equality. Give numbers or text.") from None


def _walk_counts(batch: GraphBatch, decay: float, steps: int | None) -> np.ndarray:
    """Return each graph's walks of each length k, times `decay**(k / 2)`. Refuse if they grow."""
    sizes, n_nodes = np.diff(batch.node_starts), len(batch.labels)
    shifts = np.repeat(batch.node_starts[:-1], np.diff(batch.edge_starts))
    entries = batch.weights * decay**0.5, tuple(batch.edges[:, 1:].T + shifts)
    adjacency = sparse.csr_array(entries, shape=(n_nodes, n_nodes))
    owners, walks = np.repeat(np.arange(len(sizes)), sizes), np.ones(n_nodes)
    counts: list[np.ndarray] = [sizes.astype(np.float64)]
    settled = False
    while len(counts) <= (MOST_STEPS if steps is None else steps):
        walks = adjacency @ walks
        counts.append(np.bincount(owners, walks, len(sizes)))
        settled = (counts[-1] <= 0.01 * NEGLIGIBLE**0.5 * sizes).all()
        if settled or counts[-1].max() > 1e100:
            break
    if steps is None and not settled:
        worst, span = counts[-1].argmax(), 2 * max(1, len(counts) // 4)
        growth = (counts[-1][worst] / counts[max(-1 - span, -len(counts))][worst]) ** (2 / span)
        raise InputError(
            f"With decay={decay:g} the series does not settle: long walks outweigh short ones. "
            f"Give a decay below {0.98 * decay / growth:.3g}, or limit their length with steps."
        )
    if steps is not None and counts[-1].max() > 1e100:
        raise InputError("The counts of walks overflow. Give a lower decay or fewer steps.")
    return np.column_stack(counts)


def _labeled_kernel(
    batch: GraphBatch,
    n_rows: int,
    columns: np.ndarray,
    decay: float,
    steps: int,
    executor: Executor,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel, and each graph's with itself."""
    nodes, edges = (int(np.diff(one).max()) for one in (batch.node_starts, batch.edge_starts))
    what = f"The product of labelled graphs with {nodes:,} nodes and {edges:,} edges"
    require_memory(20 * (nodes**2 + edges**2) * executor.threads, what, "Leave out the labels.")
    n_graphs = len(batch.node_starts) - 1
    count = min(_MOST_PIECES, -(-n_graphs // 8))
    pieces = Partitions(partial(_piece, batch, count), [0] * count)
    seconds = 2e-8 * batch.edge_starts[n_rows] * len(batch.edges)
    values, own = np.zeros((n_rows, len(columns))), np.empty(n_graphs)
    with (
        executor.load_partitions(pieces, seconds, keep=False) as loaded,
        progress.task("Counting walks", count, "pieces") as task,
    ):
        work = partial(_rows_of_kernel, n_rows, columns, decay, steps)
        for graph, row in executor.map_reduce(work, loaded, task.advance):
            own[graph] = row[-1]
            if graph < n_rows:
                values[graph, : len(row) - 1] = row[:-1]
    if columns[0] == 0:
        values += values.T + np.diag(own)
    return values, own


def _piece(batch: GraphBatch, count: int, number: int, _: bool) -> tuple[GraphBatch, range]:
    return batch, range(number, len(batch.node_starts) - 1, count)


def _rows_of_kernel(
    n_rows: int,
    columns: np.ndarray,
    decay: float,
    steps: int,
    piece: tuple[GraphBatch, range],
    _: int,
) -> list[tuple[int, np.ndarray]]:
    """Return each graph's number, and its kernel with the `columns` and then with itself."""
    batch, graphs = piece
    arrays = batch.node_starts, batch.labels, batch.edge_starts, batch.edges, batch.weights
    rows = []
    for graph in graphs:
        if columns[0] == 0:  # the kernel is symmetric, so only its lower triangle is counted
            wanted = columns[:graph]
        elif graph < n_rows:
            wanted = columns
        else:  # of the other graphs, only each one's kernel with itself is needed
            wanted = columns[:0]
        others = np.append(wanted, graph)
        rows.append((graph, common_walks(graph, others, *arrays, decay, steps, batch.undirected)))
    return rows
