"""Locally linear embedding: each row as a mixture of its neighbours, kept on the map."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Literal

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.tasks import Tasks
from salsa_dr.methods.base.declaration import AxisScale, LandmarkCount, Standardize, estimator
from salsa_dr.methods.base.neighbor_embedding import Estimate, is_asinh, neighbor_count
from salsa_dr.methods.spectral.components import PartsLayout, SpectralEmbedding, side_by_side
from salsa_dr.methods.spectral.lowest_eigenpairs import lowest_eigenpairs
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.weights import listed
from salsa_dr.parameters import Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Bits, Block, RowSource, form_of, to_dense

REG, REG_OF_BITS = 1e-3, 0.1


_HELD_VALUES = 1 << 17  # so many of the neighbours' features stay in cache
_TASK_ROWS = 1024


@estimator
class LLE(SpectralEmbedding):
    """Locally linear embedding (Roweis and Saul).

    Each row is rebuilt from its nearest by weights W that sum to 1, and the map Y has the
    orthonormal, centred columns with the least `|Y - W Y|^2`. Memory grows with rows times
    neighbours. A new row gets weights in the same way, and lands on that mixture of positions.
    Equal rows count once. Parts of the graph that are not connected are drawn side by side.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    n_neighbors : int, default=None
        The number of neighbours of each row. By default it is 10, or all the others if there are
        fewer distinct rows.
    reg : float, default=None
        The ridge of the local fits: this share of a Gram matrix's trace is added to its diagonal.
        By default it is 0.001, or 0.1 for rows of bits.
    neighborhood : {"auto", "nearest", "symmetric"}, default="auto"
        Rebuild a row from its "nearest" rows; or, if "symmetric", also from the nearest rows that
        list it. "auto" is symmetric for rows of bits, which lie on no smooth surface and would be
        drawn as a few spikes.
    scale : {"auto", "linear", "asinh"}, default="auto"
        "linear" gives the eigenvectors as they are. "asinh" keeps the order along each, but draws
        its tails in, so that a small, far family does not crowd the rest. "auto" does so for rows
        of bits.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. In Python it may
        be a function of two rows. It only picks the neighbours: the local fits are least squares in
        the features.
    n_landmarks : int or "all", default=None
        Embed this many rows, and place the others among them. By default all rows are embedded up
        to 200,000 of them, and 50,000 beyond that.
    approximate : bool or "auto", default="auto"
        Search for the fitted rows' neighbours approximately, which finds at least about 95% of
        them. "auto" does so only where exact search would be slow. New rows are always searched
        for exactly.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample of landmarks.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates.
    reconstruction_error_ : float
        `|Y - W Y|^2` for the largest part of the graph.
    n_neighbors_ : int
        The number of neighbours that were used.
    n_connected_components_ : int
        The number of parts that the graph falls into.
    landmarks_ : ndarray or None
        The numbers of the rows that were embedded, unless those were all the rows.
    metric_ : str
        The name of the metric that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] S. T. Roweis and L. K. Saul, "Nonlinear dimensionality reduction by locally linear
       embedding", Science 290(5500), 2000.

    Examples
    --------
    >>> turns = np.linspace(0, 9, 200)
    >>> helix = np.column_stack([np.cos(turns), np.sin(turns), turns / 4])
    >>> line = LLE(n_components=1).fit_transform(helix)[:, 0]
    >>> bool(abs(np.corrcoef(line, turns)[0, 1]) > 0.99)
    True
    """

    _name = "lle"
    proximity = "auto"

    _: KW_ONLY
    reg: Annotated[float, Range(1e-12)] | None = None
    neighborhood: Literal["auto", "nearest", "symmetric"] = "auto"
    scale: AxisScale = "auto"
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    approximate: Approximate = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._takes_matrix:
            raise InputError(
                "LLE rebuilds rows from their features, which a precomputed matrix lacks. Give the "
                "rows, or use LaplacianEigenmaps or Isomap."
            )

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> PartsLayout:
        count = neighbor_count(self.n_neighbors, len(points))
        auto = "symmetric" if points.are_bits else "nearest"
        symmetric = (auto if self.neighborhood == "auto" else self.neighborhood) == "symmetric"
        graph = neighborhoods(*self._nearest(points, count, executor, checkpoint), symmetric)
        weights = fit_locally(points, graph, _ridge(self.reg, points.rows), executor)
        embed = partial(embed_weights, self.n_components, executor.threads)
        return side_by_side(weights, self.n_components, embed, is_asinh(self.scale, points))

    def _estimate(self) -> tuple[int, Estimate]:
        model = self._model
        count = self._fitted_neighbors()
        reg = _ridge(self._settings["reg"], model.reference)
        return max(2, count), partial(_mixture, model.layout, model.reference, reg)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.reconstruction_error_ = float(self._model.layout.eigenvalues[0].sum())

    def _headlines(self) -> dict[str, object]:
        names = "n_neighbors", "reconstruction_error", "n_connected_components"
        return super()._headlines() | self._attributes(*names)


def _ridge(reg: float | None, rows: Block | RowSource) -> float:
    return float(reg or (REG_OF_BITS if form_of(rows) == "bits" else REG))


def _mixture(
    layout: PartsLayout,
    rows: Block | RowSource,
    reg: float,
    block: Block,
    distances: np.ndarray,
    indices: np.ndarray,
) -> np.ndarray:
    graph = layout.within_one_part(listed(np.ones(indices.shape), indices, len(layout.parts)))
    graph.data = local_weights(rows, block, graph, reg)
    return graph @ layout.coordinates


def neighborhoods(distances: np.ndarray, indices: np.ndarray, symmetric: bool) -> sparse.csr_array:
    """Return the graph of the rows that each is rebuilt from.

    Those are its nearest, and if `symmetric` also up to as many again of the rows that list it.
    A group of rows that list only one another gets those anyway: it would add a null vector, which
    would take up an axis of the map to no purpose. The largest such group in each part of the
    graph stays closed, as its null vector is the constant one.
    """
    size, count = indices.shape
    lengths = 1 + distances / (distances.max() or 1)  # a sparse matrix would drop a length of zero
    graph = listed(lengths, indices, size)
    if symmetric:
        graph = _with_reverse_edges(graph, np.ones(graph.nnz, bool), count)
    parts = connected_components(graph, directed=False)[1]
    while True:
        groups, closed, crossing = _closed_groups(graph)
        members = np.flatnonzero(closed[groups])
        members = members[np.argsort(-np.bincount(groups)[groups[members]], kind="stable")]
        closed[groups[members[np.unique(parts[members], return_index=True)[1]]]] = False
        entering = crossing & closed[groups[graph.indices]]
        if not entering.any():
            return graph
        graph = _with_reverse_edges(graph, entering, count)


def _with_reverse_edges(graph: sparse.csr_array, chosen: np.ndarray, most: int) -> sparse.csr_array:
    """Add the reverse of the `chosen` edges: the `most` shortest at each node."""
    edges = graph.tocoo(copy=False)
    tails, heads = edges.row[chosen], edges.col[chosen]
    back = NeighborLists.of(graph.shape[0], heads, tails, edges.data[chosen]).first(most)
    return graph.maximum(sparse.csr_array((back.distances, back.indices, back.starts), graph.shape))


def _closed_groups(graph: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each node's strong component, which of those no edge leaves, and which edges do."""
    count, groups = connected_components(graph, connection="strong")
    own = np.repeat(groups, np.diff(graph.indptr))
    crossing = own != groups[graph.indices]
    return groups, np.bincount(own[crossing], minlength=count) == 0, crossing


def local_weights(
    rows: Block | RowSource, block: Block, graph: sparse.csr_array, reg: float
) -> np.ndarray:
    """Return the weights, summing to 1, that best rebuild each row of `block` from its neighbours.

    Those are the `rows` that `graph` lists for it, and the weights are in the order of its values.
    `reg` times the trace is added to the diagonal of each Gram matrix, so none is singular.
    """
    if isinstance(rows, RowSource):
        needed, places = np.unique(graph.indices, return_inverse=True)
        rows = read_chosen(rows, needed)
        graph = sparse.csr_array((graph.data, places, graph.indptr), (graph.shape[0], len(needed)))
    block = pack_if_binary(block) if isinstance(rows, Bits) else block
    weights, counts = np.empty(graph.nnz), np.diff(graph.indptr)
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        step = max(1, _HELD_VALUES // (count * max(count, _width(rows, block))))
        for start in range(0, len(alike), step):
            few = alike[start : start + step]
            entries = graph.indptr[few, None] + np.arange(count)
            grams = _grams(rows[graph.indices[entries].ravel()], block[few], count)
            traces = np.trace(grams, axis1=1, axis2=2)[:, None, None]
            grams = grams / np.where(traces > 0, traces, 1) + reg * np.eye(count)
            solved = np.linalg.solve(grams, np.ones((count, 1)))[..., 0]
            weights[entries] = solved / solved.sum(axis=1, keepdims=True)
    return weights


def _width(rows: Block, block: Block) -> int:
    """Return about how many values `_grams` holds for one neighbour."""
    if isinstance(rows, Bits) and isinstance(block, Bits):
        return rows.packed.shape[1]
    return rows.nnz // rows.shape[0] if isinstance(rows, sparse.csr_array) else rows.shape[1]


def _grams(neighbors: Block, centers: Block, count: int) -> np.ndarray:
    """Return the products of the differences between each centre and its `count` neighbours."""
    n_rows = centers.shape[0]
    if isinstance(neighbors, Bits) and isinstance(centers, Bits):
        bytes_ = neighbors.packed.reshape(n_rows, count, -1) ^ centers.packed[:, None]
        words = np.pad(bytes_, ((0, 0), (0, 0), (0, -bytes_.shape[2] % 8))).view(np.uint64)
        words = np.ascontiguousarray(words.transpose(2, 0, 1))
        return np.bitwise_count(words[..., None] & words[:, :, None]).sum(axis=0, dtype=np.int32)
    if isinstance(neighbors, sparse.csr_array):
        owners = np.repeat(np.arange(n_rows), count)
        own = sparse.csr_array(centers if sparse.issparse(centers) else to_dense(centers))
        gaps = (neighbors.astype(np.float64) - own[owners]).tocoo()
        # Columns of its own for each centre make one product of all of them block diagonal.
        columns = np.unique(owners[gaps.row] * gaps.shape[1] + gaps.col, return_inverse=True)[1]
        apart = sparse.csr_array((gaps.data, (gaps.row, columns)), (len(owners), gaps.nnz + 1))
        products, grams = (apart @ apart.T).tocoo(), np.zeros((len(owners), count))
        grams[products.row, products.col % count] = products.data
        return grams.reshape(n_rows, count, count)
    others = to_dense(neighbors).reshape(n_rows, count, -1)
    gaps = np.subtract(others, to_dense(centers)[:, None], dtype=np.float64, order="C")
    return gaps @ gaps.transpose(0, 2, 1)


def fit_locally(
    points: DistinctRows, graph: sparse.csr_array, reg: float, executor: Executor
) -> sparse.csr_array:
    """Return `graph` with the points' own local weights as its values. One pass."""
    most, one_row = int(np.diff(graph.indptr).max()), points.take(np.arange(1))
    cell = 40 + (2 * one_row.packed.shape[1] if isinstance(one_row, Bits) else 0)
    what = f"Local fits to {most:,} neighbours"
    require_memory(executor.threads * most**2 * cell, what, "Give a smaller n_neighbors.")
    work = partial(_own_weights, points, graph, reg)
    seconds = 2e-9 * graph.nnz * _width(one_row, one_row)
    # A task reads every shard, so it takes as many rows as have a few shards' worth of neighbours.
    step = -(-4 * points.rows.chunk_rows // most) if points.on_disk else _TASK_ROWS
    tasks = Tasks(work, len(points), step, seconds, np.concatenate)
    weights = tasks.run(executor, Checkpoint(), "Local fits")
    return sparse.csr_array((weights, graph.indices, graph.indptr), graph.shape)


def _own_weights(
    points: DistinctRows, graph: sparse.csr_array, reg: float, start: int, stop: int
) -> np.ndarray:
    return local_weights(points.rows, points.take(np.arange(start, stop)), graph[start:stop], reg)


def embed_weights(
    count: int, threads: int, weights: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit axes y of a connected graph that have the least `|y - W y|^2`, and that."""
    groups, closed, _ = _closed_groups(weights)
    size, visits = len(groups), closed[groups].astype(np.float64)
    for _ in range(3):
        visits = abs(weights).T @ visits
    misfit = sparse.eye_array(size, format="csr") - weights
    pin = int(visits.argmax())
    return lowest_eigenpairs(misfit, np.ones(size), count, pin=pin, threads=threads, squared=True)
