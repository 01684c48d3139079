"""Isomap: classical scaling of geodesic distances."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy.sparse.csgraph import connected_components

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import dissimilarities, placing
from salsa_dr.methods.base.dissimilarities import SHEPARD_POINTS, DissimilarityMethod
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.isomap.fit import GeodesicScaling, IsomapPlacer, residual_variances, unfold
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.metrics import FUNCTION
from salsa_dr.neighbors import nearest
from salsa_dr.neighbors.graphs import given_links
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.nearest import N_NEIGHBORS, Neighborhood, as_given, graph_in
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.neighbors.shortest_paths import PathGraph
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

MOST_EXACT = 20_000  # distinct rows
FEWEST_LANDMARKS, MOST_LANDMARKS = 256, 1024
_LANDMARK_VALUES = 1 << 28  # their distances from all rows, which `transform` holds


@storable("IsomapModel")
@dataclass(frozen=True)
class IsomapModel:
    """A fitted Isomap.

    Attributes
    ----------
    reference : the distinct rows, or their columns in a matrix; None for a user's graph
    n_neighbors, radius : how a new row is linked to those
    """

    chart: GeodesicScaling
    reference: Any
    metric: str
    n_neighbors: int | None
    radius: float | None
    eigenvalues: np.ndarray
    residual_variance: np.ndarray
    shepard: np.ndarray
    landmarks: np.ndarray | None
    fitted: np.ndarray

    @cached_property
    def surveyor(self) -> IsomapPlacer:
        return IsomapPlacer(self.chart)

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.reference, self.metric)


class Isomap(DissimilarityMethod):
    """Isometric mapping (Tenenbaum, de Silva and Langford), exact or by landmarks.

    Rows are linked to their neighbours, and the lengths of the shortest paths between them are
    embedded by classical scaling. An exact fit keeps half of their matrix on the workers, 2 n^2
    bytes, or searches again for what does not fit. With landmarks, only the distances from those
    are needed, and the other rows are triangulated. New rows are linked to the fitted ones and
    triangulated too.

    Parameters
    ----------
    n_components : int
    n_neighbors : int, optional
        Of each distinct row; 10 by default. A graph that falls apart is joined by its shortest
        links.
    radius : float, optional
        Link the rows within this distance instead.
    metric : str or function
        As for `MDS`. "precomputed" also takes a sparse graph, which is used whole by default.
    n_landmarks : int or "all", optional
        By default the fit is exact up to 20,000 distinct rows. Beyond, it takes 1,024 landmarks,
        which fall to 256 at a million rows.
    approximate : bool
        Find the fitted rows' neighbours as `nearest_neighbors` does with this option.
    symmetrize, proximity, random_state, checkpoint
        As for `MDS`.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components)
        An axis whose eigenvalue is not positive is zero.
    residual_variance_ : (n_components,)
        1 - r^2 between geodesics and the distances in the first 1, 2, ... axes, over the pairs of
        up to 1,000 rows. It stops falling at the intrinsic dimension.
    eigenvalues_ : (n_components,)
        With landmarks, theirs scaled up to all rows.
    landmarks_, metric_, shepard_
        As for `MDS`.

    Examples
    --------
    >>> corner = [[0, 0], [1, 0], [2, 0], [2, 1], [2, 2]]
    >>> line = Isomap(n_components=1, radius=1).fit_transform(corner)
    >>> np.abs(line).round(4).ravel().tolist()
    [2.0, 1.0, 0.0, 1.0, 2.0]
    """

    name = "isomap"
    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_components": dissimilarities.PARAMETERS["n_components"],
        **nearest.PARAMETERS,
        "n_landmarks": replace(
            dissimilarities.PARAMETERS["n_landmarks"],
            help="Scale this many rows exactly and triangulate the others, or 'all'.  [default: "
            f"all up to {MOST_EXACT:,} distinct rows, then {MOST_LANDMARKS:,} "
            f"to {FEWEST_LANDMARKS}]",
        ),
        **{key: dissimilarities.PARAMETERS[key] for key in ("symmetrize", "proximity")},
        "standardize": declare.STANDARDIZE,
        "random_state": dissimilarities.PARAMETERS["random_state"],
    }
    _model: IsomapModel

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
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
        self.radius = radius
        self.metric = metric
        self.n_landmarks = n_landmarks
        self.approximate = approximate
        self.symmetrize = symmetrize
        self.proximity = proximity
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def check_parameters(self) -> None:
        super().check_parameters()
        self._neighborhood()
        if not isinstance(self.n_landmarks, str | None) and self.n_landmarks <= self.n_components:
            raise InputError(
                f"{self.n_landmarks} landmarks span fewer than {self.n_components} dimensions. "
                "Give more, such as 100."
            )

    def _neighborhood(self) -> Neighborhood:
        return Neighborhood(self.n_neighbors, self.radius, self.metric, self.approximate)

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> IsomapModel:
        from scipy.spatial.distance import pdist, squareform

        seed = self._seed(checkpoint)
        metric, given = self._metric_name(source), graph_in(source) is not None
        graph, points = self._neighborhood().graph(source, executor, checkpoint, self._points)
        if given:
            self._require_usable(graph)
        network = PathGraph.of(graph)
        del graph
        landmarks = np.clip(_LANDMARK_VALUES // len(points), FEWEST_LANDMARKS, MOST_LANDMARKS)
        limits = MOST_EXACT, max(int(landmarks) // 128 * 128, 2 * self.n_components)
        scaled = points.sample(self._exact_rows(len(points), limits=limits), seed)
        fit = unfold(network, scaled, points.masses, self.n_components, seed, executor, checkpoint)

        few = slice(None, None, -(-len(fit.judged) // SHEPARD_POINTS))
        shown = squareform(squareform(fit.geodesics)[few, few])
        linked = self.n_neighbors or (None if given else N_NEIGHBORS)
        return IsomapModel(
            fit.chart,
            None if given else points.reference,
            metric,
            linked and min(linked, len(points)),
            self.radius,
            fit.eigenvalues * (len(source) / points.masses[scaled].sum()),
            residual_variances(fit.geodesics, fit.coordinates[fit.judged]),
            np.array([shown, pdist(fit.coordinates[fit.judged[few]])]),
            np.sort(points.firsts[scaled]) if len(scaled) < len(points) else None,
            fit.coordinates[points.places],
        )

    def _points(self, source: RowSource, executor: Executor) -> DistinctRows:
        if isinstance(source, Matrix):
            checked = check_matrix(executor, source, None, self.symmetrize, self.proximity)
            return DistinctRows.of_matrix(executor, checked)
        if len(points := self._neighborhood().points(source, executor)) == 1:
            raise InputError(f"All {len(source):,} rows are equal. A map needs rows that differ.")
        return points

    def _require_usable(self, graph: Any) -> None:
        if self.proximity == "similarity":
            raise InputError("A graph holds lengths. Convert its similarities, such as to 1 - s.")
        if (parts := connected_components(graph, directed=False)[0]) > 1:
            raise InputError(
                f"The graph has {parts:,} components, and says nothing of how far apart they are. "
                "Add links between them; or give the rows' features, and they will be joined."
            )

    def open_like(self, X: Any) -> RowSource:
        return as_given(super().open_like(X))

    def identity(self, source: RowSource, executor: Executor, **given: Any) -> list[Any]:
        return super().identity(as_given(source), executor, **given)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        if model.metric == "precomputed" and (form == "sparse") != (model.reference is None):
            return partial(
                _refuse_form, "a sparse graph" if model.reference is None else "a dense matrix"
            )
        searcher = None if model.reference is None else model.searcher
        if model.metric == FUNCTION:
            searcher = Searcher(model.reference, FUNCTION, self._function_for(FUNCTION))
        return partial(_place, model.surveyor, searcher, model.n_neighbors, model.radius)

    def _fitted(self) -> placing.Results:
        return {"embedding": self._model.fitted}

    def _holds_rows(self) -> bool:
        return True

    def _results(self) -> dict[str, Any]:
        model = self._model
        return {
            "residual_variance_": model.residual_variance,
            "eigenvalues_": model.eigenvalues,
            "landmarks_": model.landmarks,
            "metric_": model.metric,
            "shepard_": model.shepard.T,
        }

    def _headlines(self) -> dict[str, Any]:
        headlines = {"metric": self.metric_, "residual_variance": self.residual_variance_.tolist()}
        return headlines | ({} if self.landmarks_ is None else {"landmarks": len(self.landmarks_)})


def _refuse_form(fitted_on: str, block: Block, first_row: int) -> placing.Results:
    raise InputError(f"This map was fitted on {fitted_on}. Give the new rows in the same form.")


def _place(
    surveyor: IsomapPlacer,
    searcher: Searcher | None,
    n_neighbors: Any,
    radius: float | None,
    block: Any,
    first_row: int,
) -> placing.Results:
    if searcher is None:
        links = given_links(block, n_neighbors, radius, square=False)
    elif radius is None:
        links = NeighborLists.of_table(*searcher.nearest(block, n_neighbors, first_row))
    else:  # a row with none in its radius takes its shortest link
        links = searcher.within(block, radius, first_row)
        if len(alone := np.flatnonzero(links.counts == 0)):
            links = links.replacing(
                alone, NeighborLists.of_table(*searcher.nearest(block[alone], 1))
            )
    lost = (links := links.where(np.isfinite(links.distances))).counts == 0
    if not lost.any():
        lost = ~np.isfinite(placed := surveyor.place(links)).all(axis=1)
    if lost.any():
        raise InputError(
            f"Row {first_row + lost.argmax():,} (counting from 0) has no link to a fitted row, or "
            "is too far from them all. Give it a dissimilarity, in the same units."
        )
    return {"embedding": placed}
