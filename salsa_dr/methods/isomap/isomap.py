"""Isomap: classical scaling of geodesic distances."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import checks, placing
from salsa_dr.methods.base import declaration as declare
from salsa_dr.methods.base.dissimilarities import SHEPARD_POINTS
from salsa_dr.methods.base.held_rows import RowHoldingMethod
from salsa_dr.methods.isomap.fit import GeodesicScaling, IsomapPlacer, residual_variances, unfold
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.metrics import FUNCTION, Metric
from salsa_dr.neighbors.approximate import Approximate
from salsa_dr.neighbors.graphs import given_links
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.neighbors.nearest import N_NEIGHBORS, Neighborhood, as_given, graph_in
from salsa_dr.neighbors.piecewise import AnySearcher, searcher_of
from salsa_dr.neighbors.points import DistinctRows, Reference
from salsa_dr.neighbors.shortest_paths import PathGraph
from salsa_dr.parameters import Count, NonNegative, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

MOST_EXACT = 20_000  # distinct rows
FEWEST_LANDMARKS, MOST_LANDMARKS = 256, 1024
_LANDMARK_VALUES = 1 << 28  # their distances from all rows, which `transform` holds


@storable("IsomapModel", scaling="chart")
@dataclass(frozen=True)
class IsomapModel:
    """A fitted Isomap.

    Attributes
    ----------
    reference : the distinct rows, or their columns in a matrix; None for a user's graph
    n_neighbors, radius : how a new row is linked to those
    """

    scaling: GeodesicScaling
    reference: Reference | None
    metric: str
    n_neighbors: int | None
    radius: float | None
    eigenvalues: np.ndarray
    residual_variance: np.ndarray
    shepard: np.ndarray
    landmarks: np.ndarray | None
    fitted: np.ndarray

    @cached_property
    def placer(self) -> IsomapPlacer:
        return IsomapPlacer(self.scaling)

    @cached_property
    def searcher(self) -> AnySearcher | None:
        return None if self.reference is None else searcher_of(self.reference, Metric(self.metric))


@declare.estimator
class Isomap(RowHoldingMethod[IsomapModel]):
    """Isometric mapping (Tenenbaum, de Silva and Langford), exact or by landmarks.

    Rows are linked to their neighbours, and the lengths of the shortest paths between them are
    embedded by classical scaling. An exact fit keeps half of their matrix on the workers, 2 n^2
    bytes, or searches again for what does not fit. With landmarks, only the distances from those
    are needed, and the other rows are triangulated. New rows are linked to the fitted ones and
    triangulated too.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    n_neighbors : int, default=None
        The neighbours of each distinct row; by default 10. A graph that falls apart is joined by
        its shortest links.
    radius : float, default=None
        Link the rows within this distance instead.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; in Python, a function of two rows; or
        precomputed, for a matrix of dissimilarities or a sparse graph (used whole by default).
        "auto" is Tanimoto for fingerprints, and else Euclidean.
    n_landmarks : int or "all", default=None
        Scale this many rows exactly, and triangulate the others. By default all up to 20,000
        distinct rows; beyond, 1,024 landmarks, which fall to 256 at a million rows.
    approximate : bool or "auto", default="auto"
        Whether to search for neighbours approximately, which finds at least about 95% of them and
        reports how many. "auto" does so only where exact search would be slow.
    symmetrize : bool, default=False
        Average the two halves of a precomputed matrix. Otherwise an asymmetric one is refused.
    proximity : {"auto", "dissimilarity", "similarity"}, default="auto"
        What a precomputed matrix holds. A similarity s is used as 1 - s, or is taken from the
        largest if that is above 1. "auto" refuses a matrix that looks like similarities.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of samples and random starts.
    checkpoint : path or URL, default=None
        A folder for the fit's state. The same fit resumes from it, on any engine.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates. An axis whose eigenvalue is not positive is zero.
    residual_variance_ : ndarray of shape (n_components,)
        1 - r^2 between geodesics and the distances in the first 1, 2, ... axes, over the pairs of
        up to 1,000 rows. It stops falling at the intrinsic dimension.
    eigenvalues_ : ndarray of shape (n_components,)
        Those of classical scaling. With landmarks, theirs scaled up to all rows.
    landmarks_ : ndarray of shape (n_landmarks,), or None
        The numbers of the rows that were embedded exactly, unless all were.
    metric_ : str
        The name of the metric that was used.
    shepard_ : ndarray of shape (n_pairs, 2)
        The geodesic distances and the map's distances of a sample of pairs.

    References
    ----------
    .. [1] J. B. Tenenbaum, V. de Silva and J. C. Langford, "A global geometric framework for
       nonlinear dimensionality reduction", Science 290, 2000.
    .. [2] V. de Silva and J. B. Tenenbaum, "Global versus local methods in nonlinear dimensionality
       reduction", Advances in Neural Information Processing Systems 15, 2003.

    Examples
    --------
    >>> corner = [[0, 0], [1, 0], [2, 0], [2, 1], [2, 2]]
    >>> line = Isomap(n_components=1, radius=1).fit_transform(corner)
    >>> np.abs(line).round(4).ravel().tolist()
    [2.0, 1.0, 0.0, 1.0, 2.0]
    """

    _name = "isomap"

    n_components: declare.Dimensions = 2
    _: KW_ONLY
    n_neighbors: Count | None = None
    radius: NonNegative | None = None
    metric: MetricLike = "auto"
    n_landmarks: declare.LandmarkCount = None
    approximate: Approximate = "auto"
    symmetrize: bool = False
    proximity: Proximity = "auto"
    standardize: declare.Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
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
        metric = self._metric_name(source)
        is_graph = graph_in(source) is not None
        graph, points = self._neighborhood().graph(source, executor, checkpoint, self._points)
        if is_graph:
            self._require_usable(graph)
        paths = PathGraph.of(graph)
        del graph
        landmarks = np.clip(_LANDMARK_VALUES // len(points), FEWEST_LANDMARKS, MOST_LANDMARKS)
        limits = MOST_EXACT, max(int(landmarks) // 128 * 128, 2 * self.n_components)
        scaled = points.sample(self._exact_rows(len(points), limits=limits), seed)
        fit = unfold(paths, scaled, points.masses, self.n_components, seed, executor, checkpoint)

        few = slice(None, None, -(-len(fit.sampled) // SHEPARD_POINTS))
        shown = squareform(squareform(fit.geodesics)[few, few])
        linked = self.n_neighbors or (None if is_graph else N_NEIGHBORS)
        return IsomapModel(
            scaling=fit.scaling,
            reference=None if is_graph else points.reference,
            metric=metric,
            n_neighbors=linked and min(linked, len(points)),
            radius=self.radius,
            eigenvalues=fit.eigenvalues * (len(source) / points.masses[scaled].sum()),
            residual_variance=residual_variances(fit.geodesics, fit.coordinates[fit.sampled]),
            shepard=np.array([shown, pdist(fit.coordinates[fit.sampled[few]])]),
            landmarks=np.sort(points.firsts[scaled]) if len(scaled) < len(points) else None,
            fitted=fit.coordinates[points.places],
        )

    def _points(self, source: RowSource, executor: Executor, saved: Checkpoint) -> DistinctRows:
        if isinstance(source, Matrix):
            checked = check_matrix(executor, source, None, self.symmetrize, self.proximity)
            return DistinctRows.of_matrix(executor, checked)
        if len(points := self._neighborhood().points(source, executor, saved)) == 1:
            raise checks.all_rows_equal(len(source))
        return points

    def _require_usable(self, graph: sparse.csr_array) -> None:
        if self.proximity == "similarity":
            raise InputError("A graph holds lengths. Convert its similarities, such as to 1 - s.")
        if (parts := connected_components(graph, directed=False)[0]) > 1:
            raise InputError(
                f"The graph has {parts:,} components, and says nothing of how far apart they are. "
                "Add links between them; or give the rows' features, and they will be joined."
            )

    def _open_like(self, X: RowsLike) -> RowSource:
        return as_given(super()._open_like(X))

    def _identity(
        self, source: RowSource, executor: Executor, **given: RowSource | Labels
    ) -> object:
        return super()._identity(as_given(source), executor, **given)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        if model.metric == "precomputed" and (form == "sparse") != (model.reference is None):
            fitted_on = "a sparse graph" if model.reference is None else "a dense matrix"
            return partial(_refuse_form, fitted_on)
        searcher = model.searcher
        if searcher is not None and model.metric == FUNCTION:
            searcher = searcher_of(searcher.rows, searcher.metric.with_function(self.metric))
        return partial(_place, model.placer, searcher, model.n_neighbors, model.radius)

    def _fitted(self) -> placing.Results:
        return {"embedding": self._model.fitted}

    def _set_attributes(self) -> None:
        self.residual_variance_ = self._model.residual_variance
        self.eigenvalues_ = self._model.eigenvalues
        self.landmarks_ = self._model.landmarks
        self.metric_ = self._model.metric
        self.shepard_ = self._model.shepard.T

    def _headlines(self) -> dict[str, object]:
        headlines = self._attributes("metric", "residual_variance")
        return headlines | ({} if self.landmarks_ is None else {"landmarks": len(self.landmarks_)})


def _refuse_form(fitted_on: str, block: Block, first_row: int) -> placing.Results:
    raise InputError(f"This map was fitted on {fitted_on}. Give the new rows in the same form.")


def _place(
    placer: IsomapPlacer,
    searcher: AnySearcher | None,
    n_neighbors: int | None,
    radius: float | None,
    block: Block,
    first_row: int,
) -> placing.Results:
    if searcher is None:
        links = given_links(block, n_neighbors, radius, square=False)
    elif radius is None:
        links = NeighborLists.of_table(*searcher.nearest(block, n_neighbors or 1, first_row))
    else:  # a row with none in its radius takes its shortest link
        links = searcher.within(block, radius, first_row)
        if len(alone := np.flatnonzero(links.counts == 0)):
            shortest = NeighborLists.of_table(*searcher.nearest(block[alone], 1))
            links = links.replacing(alone, shortest)
    links = links.where(np.isfinite(links.distances))
    lost = links.counts == 0
    if not lost.any():
        placed = placer.place(links)
        lost = ~np.isfinite(placed).all(axis=1)
    if lost.any():
        raise InputError(
            f"Row {first_row + lost.argmax():,} (counting from 0) has no link to a fitted row, or "
            "is too far from them all. Give it a dissimilarity, in the same units."
        )
    return {"embedding": placed}
