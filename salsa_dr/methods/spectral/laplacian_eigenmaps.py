"""Laplacian eigenmaps, of rows or of a graph."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import AxisScale, LandmarkCount, Standardize, estimator
from salsa_dr.methods.base.neighbor_embedding import (
    Estimate,
    NeighborModel,
    is_asinh,
    neighbor_count,
)
from salsa_dr.methods.spectral import laplacian
from salsa_dr.methods.spectral.components import PartsLayout, SpectralEmbedding, side_by_side
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.nearest import as_given
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.weights import both_ways, listed, neighbor_weights
from salsa_dr.parameters import Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource

_GRAPH = "graph"  # what the model of a given graph has in place of a metric's name
_LEAST_SHRINKING = 1e-3


@estimator
class LaplacianEigenmaps(SpectralEmbedding):
    """Laplacian eigenmaps (Belkin and Niyogi), or spectral embedding.

    For a graph with weights W and degrees D, the axes are the lowest solutions of
    `(D - W) y = lambda D y` after the constant one, with `y' D y = 1`. They keep linked nodes
    close. Memory grows with the edges. A new row lands at the weighted mean of its neighbours.
    Equal rows count once. Parts of the graph that are not connected are drawn side by side.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    n_neighbors : int, default=None
        The number of neighbours of each row. By default it is 10, or all the others if there are
        fewer distinct rows.
    affinity : {"heat", "nearest_neighbors", "precomputed"}, default="heat"
        The weight of an edge. With "heat", a neighbour at distance d gets `exp(-(d / r)^2)`, where
        r is the distance to the farthest neighbour; with "nearest_neighbors" it gets 1. With
        "precomputed", the input is a graph's matrix of weights, sparse or dense.
    scale : {"auto", "linear", "asinh"}, default="auto"
        "linear" gives the eigenvectors as they are. "asinh" keeps the order along each, but draws
        its tails in, so that a small, far family does not crowd the rest. "auto" does so for rows
        of bits.
    metric : str or callable, default="auto"
        The distance between two rows, by a name such as "euclidean", "tanimoto", "cosine" or
        "manhattan". "auto" is Tanimoto for fingerprints, and otherwise Euclidean. With
        "precomputed" the input is a matrix that has the dissimilarity of every pair. In Python it
        may be a function of two rows.
    n_landmarks : int or "all", default=None
        Embed this many rows, and place the others among them. By default all rows are embedded up
        to 200,000 of them, and 50,000 beyond that.
    approximate : bool or "auto", default="auto"
        Search for the fitted rows' neighbours approximately, which finds at least about 95% of
        them. "auto" does so only where exact search would be slow. New rows are always searched
        for exactly.
    symmetrize : bool, default=False
        Average the two halves of an asymmetric precomputed matrix.
    proximity : {"auto", "dissimilarity", "similarity"}, default="auto"
        What a precomputed matrix holds. A similarity s is used as 1 - s. "auto" refuses what looks
        like similarities.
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
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues of the axes, for the largest part of the graph.
    n_neighbors_ : int or None
        The number of neighbours that were used, or None for a given graph.
    n_connected_components_ : int
        The number of parts that the graph falls into.
    landmarks_ : ndarray or None
        The numbers of the rows that were embedded, unless those were all the rows.
    metric_ : str
        The name of the metric that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    An edge has the mean weight of its two directions. For a given graph, `transform` takes the
    weights from new nodes to the fitted ones, and applies Nystrom's formula.

    References
    ----------
    .. [1] M. Belkin and P. Niyogi, "Laplacian eigenmaps for dimensionality reduction and data
       representation", Neural Computation 15(6), 2003.

    Examples
    --------
    >>> ring = np.roll(np.eye(6), 1, axis=1)
    >>> LaplacianEigenmaps(affinity="precomputed").fit(ring + ring.T).eigenvalues_.round(6).tolist()
    [0.5, 0.5]
    """

    _name = "laplacian-eigenmaps"

    _: KW_ONLY
    affinity: Literal["heat", "nearest_neighbors", "precomputed"] = "heat"
    scale: AxisScale = "auto"
    metric: MetricLike = "auto"
    n_landmarks: LandmarkCount = None
    approximate: Approximate = "auto"
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    @property
    def _takes_matrix(self) -> bool:
        return self.affinity == "precomputed" or super()._takes_matrix

    def _check_parameters(self) -> None:
        super()._check_parameters()
        of_rows = {"metric": "auto", "n_neighbors": None, "n_landmarks": None, "scale": "auto"}
        for name, default in of_rows.items():
            if self.affinity == "precomputed" and getattr(self, name) != default:
                raise InputError(
                    f"With affinity='precomputed' the input is the graph itself. Leave out {name}."
                )

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        given = self.affinity == "precomputed"
        return ("affinity", "precomputed") if given else super()._compares_by(source)

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> NeighborModel[PartsLayout]:
        if self.affinity != "precomputed":
            return super()._solve(source, executor, checkpoint)
        layout = self._draw(laplacian.read_graph(as_given(source)), executor, asinh=False)
        return NeighborModel(layout, None, _GRAPH, np.arange(len(source)), None)

    def _lay_out(
        self, points: DistinctRows, executor: Executor, checkpoint: Checkpoint, seed: int
    ) -> PartsLayout:
        count = neighbor_count(self.n_neighbors, len(points))
        distances, indices = self._nearest(points, count, executor, checkpoint)
        weights = neighbor_weights(distances, self.affinity == "heat")
        graph = both_ways(weights, indices)
        return self._draw(graph, executor, is_asinh(self.scale, points))

    def _draw(self, graph: sparse.csr_array, executor: Executor, asinh: bool) -> PartsLayout:
        embed = partial(laplacian.eigenmap, self.n_components, executor.threads)
        return side_by_side(graph, self.n_components, embed, asinh)

    def _estimate(self) -> tuple[int, Estimate]:
        heat = self._settings["affinity"] == "heat"
        return max(2, self._fitted_neighbors()), partial(_mean_of_nearest, self._model.layout, heat)

    def _open_like(self, X: RowsLike) -> RowSource:
        source = super()._open_like(X)
        return as_given(source) if self._model.metric == _GRAPH else source

    def _identity(
        self, source: RowSource, executor: Executor, **given: RowSource | Labels
    ) -> object:
        return super()._identity(as_given(source), executor, **given)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        if self._model.metric != _GRAPH:
            return super()._model_placer(form, outputs)
        layout = self._model.layout
        # A mean over neighbours shrinks an axis by its eigenvalue. Nystrom's formula undoes that.
        centers = layout.centers[layout.parts]
        shrinking = 1 - layout.eigenvalues[layout.parts]
        shrinking[np.abs(shrinking) < _LEAST_SHRINKING] = 1
        return partial(_extend, layout, centers + (layout.coordinates - centers) / shrinking)

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.eigenvalues_ = self._model.layout.eigenvalues[0]
        if self._model.metric == _GRAPH:
            self.n_neighbors_ = None

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("eigenvalues", "n_connected_components")


def _mean(graph: sparse.csr_array, positions: np.ndarray) -> np.ndarray:
    return graph @ positions / (graph @ np.ones((len(positions), 1)))


def _mean_of_nearest(
    layout: PartsLayout, heat: bool, block: Block, distances: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    weights = neighbor_weights(distances, heat)
    graph = listed(weights, indices, len(layout.parts))
    return _mean(layout.within_one_part(graph), layout.coordinates)


def _extend(
    layout: PartsLayout, positions: np.ndarray, block: Block, first_row: int
) -> placing.Results:
    graph = laplacian.checked_weights(block, first_row)
    if not (counts := np.diff(graph.indptr)).all():
        raise InputError(
            f"Row {first_row + counts.argmin():,} (counting from 0) has no edge to a fitted node, "
            "so nothing places it. Give it a weight above 0, or drop it."
        )
    return {"embedding": _mean(layout.within_one_part(graph), positions)}
