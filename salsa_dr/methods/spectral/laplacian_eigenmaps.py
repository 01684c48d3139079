"""Laplacian eigenmaps, of rows or of a graph."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.neighbor_embedding import (
    APPROXIMATE,
    NEIGHBORS,
    PARAMETERS,
    SCALE,
    Estimate,
    NeighborEmbedding,
    NeighborModel,
    is_asinh,
    neighbor_count,
    require_more_rows,
)
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.spectral import laplacian
from salsa_dr.methods.spectral.components import PartsLayout, side_by_side
from salsa_dr.neighbors.nearest import as_given
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.weights import both_ways, listed, neighbor_weights
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource

_GRAPH = "graph"  # in place of a metric
_LEAST_SHRINKING = 1e-3


class LaplacianEigenmaps(NeighborEmbedding):
    """Laplacian eigenmaps (Belkin and Niyogi), or spectral embedding.

    For a graph with weights W and degrees D, the axes are the lowest solutions of
    `(D - W) y = lambda D y` after the constant one, with `y' D y = 1`. They keep linked nodes
    close. Memory grows with the edges. A new row lands at the weighted mean of its neighbours.
    Equal rows count once. Parts of the graph that are not connected are drawn side by side.

    Parameters
    ----------
    n_components : int
    n_neighbors : int, optional
        By default 10, or all others if there are fewer distinct rows.
    affinity : {"heat", "nearest_neighbors", "precomputed"}
        A row gives a neighbour at distance d the weight `exp(-(d / r)^2)`, r being the distance to
        its farthest neighbour, or the weight 1. An edge has the mean of its two directions. With
        "precomputed", X is a graph's matrix of weights, sparse or dense; `transform` then takes new
        nodes' weights to the fitted ones, and applies Nystrom's formula.
    metric, symmetrize, proximity, random_state, checkpoint
        As for `MDS`, but a precomputed matrix must have every pair. The seed only picks landmarks.
    scale, n_landmarks, approximate
        As for `LLE`.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
    eigenvalues_ : (n_components,)
        Of the graph's largest part.
    n_connected_components_ : int
    n_neighbors_ : int, or None for a given graph
    landmarks_, metric_
        As for `MDS`.

    Examples
    --------
    >>> ring = np.roll(np.eye(6), 1, axis=1)
    >>> LaplacianEigenmaps(affinity="precomputed").fit(ring + ring.T).eigenvalues_.round(6).tolist()
    [0.5, 0.5]
    """

    name = "laplacian-eigenmaps"
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_neighbors": NEIGHBORS,
        "approximate": APPROXIMATE,
        "scale": SCALE,
        "affinity": declare.choice(
            "An edge's weight: falling with its length, or 1; or precomputed, if the input is a "
            "graph's matrix of weights.",
            "heat",
            "nearest_neighbors",
            "precomputed",
        ),
    } | PARAMETERS

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        affinity: str = "heat",
        scale: str = "auto",
        metric: Any = "auto",
        n_landmarks: int | str | None = None,
        approximate: bool = False,
        symmetrize: bool = False,
        proximity: str = "auto",
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.affinity = affinity
        self.scale = scale
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.approximate = approximate
        self.symmetrize = symmetrize
        self.proximity = proximity
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    @property
    def takes_matrix(self) -> bool:
        return self.affinity == "precomputed" or super().takes_matrix

    def check_parameters(self) -> None:
        super().check_parameters()
        of_rows = {"metric": "auto", "n_neighbors": None, "n_landmarks": None, "scale": "auto"}
        for name, default in of_rows.items():
            if self.affinity == "precomputed" and getattr(self, name) != default:
                raise InputError(
                    f"With affinity='precomputed' the input is the graph itself. Leave out {name}."
                )

    def _compares_by(self, source: RowSource) -> tuple[str, str]:
        given = self.affinity == "precomputed"
        return ("affinity", "precomputed") if given else super()._compares_by(source)

    def _require_size(self, n_rows: int) -> None:
        require_more_rows("n_neighbors", self.n_neighbors, n_rows)

    def _solve(self, source: Any, executor: Executor, checkpoint: Checkpoint) -> NeighborModel:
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
        layout, heat = self._model.layout, self._settings["affinity"] == "heat"
        count = neighbor_count(self._settings["n_neighbors"], len(layout.parts))
        return max(2, count), partial(_mean_of_nearest, layout, heat)

    def open_like(self, X: Any) -> RowSource:
        source = super().open_like(X)
        return as_given(source) if self._model.metric == _GRAPH else source

    def identity(self, source: RowSource, executor: Executor, **given: Any) -> list[Any]:
        return super().identity(as_given(source), executor, **given)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        if self._model.metric != _GRAPH:
            return super()._model_placer(form, outputs)
        layout = self._model.layout
        centres, shrinking = layout.centres[layout.parts], 1 - layout.eigenvalues[layout.parts]
        shrinking[np.abs(shrinking) < _LEAST_SHRINKING] = 1
        return partial(_extend, layout, centres + (layout.coordinates - centres) / shrinking)

    def _results(self) -> dict[str, Any]:
        layout = self._model.layout
        count = neighbor_count(self._settings["n_neighbors"], len(layout.parts))
        return super()._results() | {
            "eigenvalues_": layout.eigenvalues[0],
            "n_connected_components_": len(layout.centres),
            "n_neighbors_": None if self._model.metric == _GRAPH else count,
        }

    def _headlines(self) -> dict[str, Any]:
        return super()._headlines() | {
            "eigenvalues": self.eigenvalues_.tolist(),
            "n_connected_components": self.n_connected_components_,
        }


def _mean(graph: sparse.csr_array, positions: np.ndarray) -> np.ndarray:
    return np.asarray(graph @ positions / (graph @ np.ones((len(positions), 1))))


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
