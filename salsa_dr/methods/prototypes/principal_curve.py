"""Principal curves: project the rows, smooth them over arc length, and repeat."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import warn_not_converged
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.methods.prototypes.polyline_kernels import BINS, Polyline, Regression, regression
from salsa_dr.methods.prototypes.splitting import ClusterAnnealer
from salsa_dr.numerics.centers import TileScores
from salsa_dr.numerics.stages import Stages, space_of
from salsa_dr.numerics.voronoi import ModelSpace, Voronoi
from salsa_dr.parameters import Count, NonNegative, Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable

_SKELETONS = (8, 2)  # the segments for each cluster, in the starts that run through clusters
_ROWS_PER_CLUSTER = 6
_SEGMENTS_PER_DF = 3  # if the degrees of freedom are chosen, each needs so many segments
_BEYOND = 0.001  # the share of rows past each end, so that a few far ones do not stretch the curve
_CLEARLY = 0.05  # how much less width a start must leave, as a logarithm, to replace a simpler one
_SEARCH_PASSES = 12


@storable("Curve")
@dataclass(frozen=True)
class Curve:
    """Evenly spaced vertices, and the degrees of freedom that they were smoothed with.

    `cost` is the rows' mean squared distance from the curve before that smoothing, and `extent`
    the standard deviation of their positions along it.
    """

    vertices: np.ndarray
    df: float
    cost: float
    extent: float = 0.0
    passes: int = 0
    converged: bool = False
    done: bool = False


@storable("CurveModel")
@dataclass(frozen=True)
class CurveModel:
    """A curve, and the scaled space that it lies in."""

    space: ModelSpace
    curve: Curve

    @property
    def ticks(self) -> np.ndarray:
        """The arc length at each vertex, in the data's units."""
        return arc_lengths(self.curve.vertices) * self.space.unit

    def restore(self, positions: np.ndarray) -> np.ndarray:
        return self.space.in_data_units(points_at(self.curve.vertices, self.ticks, positions[:, 0]))


@estimator
class PrincipalCurve(InvertibleMixin[CurveModel]):
    """A smooth open curve through the middle of the rows (Hastie and Stuetzle).

    Each point of the curve is the mean of the rows that project on it. A pass projects the rows
    on the curve, and fits a penalised spline to them as a function of arc length. The fit starts
    from the first principal axis and from paths through clusters, and a bent curve is kept only
    where it clearly describes the rows better. Large data is fitted on a sample and polished on
    every row. Beside the rows, memory is of the order of `n_segments` x D.

    Parameters
    ----------
    df : float, default=None
        The degrees of freedom of the spline; 2 is a straight line. By default the Bayesian
        information criterion chooses, up to a third of the segments.
    n_segments : int, default=95
        The number of straight pieces that make up the curve.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    max_iter : int, default=200
        The most passes from each start, and at each stage of polishing.
    tol : float, default=1e-3
        The passes stop when the mean squared distance falls by less than this share of it.
    random_state : int, generator or None, default=0
        The seed of the samples.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, 1)
        The arc length from the curve's start to each row's projection. Past its ends the curve goes
        straight on, so a row may lie below 0 or above `length_`.
    curve_ : ndarray of shape (n_segments + 1, n_features)
        The vertices of the curve, in the data's units.
    length_ : float
        The length of the curve.
    df_ : float
        The degrees of freedom that were used.
    mean_squared_distance_ : float
        The rows' mean squared distance from the curve in the last pass.
    n_iter_ : int
        The number of passes made.
    converged_ : bool
        Whether the fit converged within `max_iter` passes.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's "distance" from the curve.

    References
    ----------
    .. [1] T. Hastie and W. Stuetzle, "Principal curves", Journal of the American Statistical
       Association 84(406), 1989.

    Examples
    --------
    >>> angles = np.linspace(0, 3, 300)
    >>> arc = np.column_stack([np.cos(angles), np.sin(angles)])
    >>> round(PrincipalCurve().fit(arc).length_, 1)
    3.0
    """

    _name = "principal-curve"
    _scales_itself = True
    _details = ("distance",)

    _: KW_ONLY
    df: Annotated[float, Range(2)] | None = None
    n_segments: Annotated[int, Range(2, 1000)] = 95
    standardize: Standardize = "auto"
    max_iter: Count = 200
    tol: NonNegative = 1e-3
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.df and self.df > self.n_segments:
            raise InputError(f"df={self.df} is above n_segments={self.n_segments}. Raise that too.")

    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> CurveModel:
        seed = self._seed(checkpoint)
        stages = Stages(source, executor, checkpoint, self.n_segments + 1, seed)
        space = space_of(stages.moments, self.standardized_)
        with progress.task("Smoothing", unit="passes") as task:
            fitter = CurveFitter(
                self.n_segments, self.df, self.max_iter, self.tol, seed, checkpoint, task
            )
            curve = stages.run(space, fitter.start, fitter.polish)
        if not curve.converged:
            warn_not_converged("The curve", self.max_iter)
        return CurveModel(replace(space, cost=curve.cost), curve)

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        model = self._model
        line = Polyline.of(model.curve.vertices, model.space.centering(form))
        describe = partial(_describe, line, model.ticks, model.space.unit)
        return partial(line.vertices.place, describe, outputs)

    def _restorer(self) -> Restorer:
        return self._model.restore

    def _set_attributes(self) -> None:
        space, curve = self._model.space, self._model.curve
        self.curve_ = space.in_data_units(curve.vertices)
        self.length_ = float(self._model.ticks[-1])
        self.df_ = curve.df
        self.mean_squared_distance_ = curve.cost * space.unit**2
        self.n_iter_ = curve.passes
        self.converged_ = curve.converged

    def _headlines(self) -> dict[str, object]:
        return self._attributes("length", "df", "mean_squared_distance", "n_iter", "converged")

    def score(self, X: RowsLike, y: None = None) -> float:
        """Return how close the rows lie to the curve.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.
        y : None, default=None
            It is ignored, and is here for scikit-learn's pipelines.

        Returns
        -------
        score : float
            Minus the rows' mean squared distance from the curve.
        """
        return -self._mean(X, "square")


def _describe(line: Polyline, ticks: np.ndarray, unit: float, visit: TileScores) -> placing.Results:
    best, shares, scores = line.project(visit.products)
    squares = np.maximum(visit.squares - 2 * scores, 0) * unit**2
    lengths = ticks[best] + shares * (ticks[best + 1] - ticks[best])
    return {"embedding": lengths[:, None], "square": squares, "distance": np.sqrt(squares)}


def arc_lengths(vertices: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum())


def points_at(vertices: np.ndarray, ticks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate vertices that stand at `ticks`. Past the ends the line goes straight on."""
    near = (np.searchsorted(ticks, positions, "right") - 1).clip(0, len(ticks) - 2)
    shares = (positions - ticks[near]) / np.maximum(ticks[near + 1] - ticks[near], 1e-300)
    return vertices[near] + shares[:, None] * (vertices[near + 1] - vertices[near])


def _evenly_spaced(vertices: np.ndarray, count: int) -> np.ndarray:
    ticks = arc_lengths(vertices)
    return points_at(vertices, ticks, np.linspace(0, ticks[-1], count))


@dataclass(frozen=True)
class CurveFitter:
    """Fits a curve with `df` degrees of freedom, or with None as many as the rows bear out."""

    n_segments: int
    df: float | None
    max_iter: int
    tol: float
    seed: int
    checkpoint: Checkpoint
    task: progress.Task

    def start(self, voronoi: Voronoi) -> Curve:
        """Start from the first principal axis and from skeletons, and go on with the best.

        The best puts the rows in the tube of least volume. Distance alone would favour a curve that
        wanders all over a cloud. In a Gaussian cloud no curve has a smaller tube than the axis,
        if the tube's dimensions are counted as the variance off the axis over its largest part.
        """
        table, n_rows = voronoi.table, voronoi.n_rows
        (first, second), axes = table.principal_axes(2)
        across = max(1.0, (table.spread - first) / max(second, 1e-6 * first))

        def width(curve: Curve) -> float:
            """Return the logarithm of the tube's size, with a penalty for complexity."""
            complexity = curve.df * math.log(n_rows) / n_rows
            volume = math.log(curve.extent) / across + math.log(curve.cost) / 2
            return volume + complexity / 2

        def search(vertices: np.ndarray) -> Curve:
            curve = Curve(_evenly_spaced(vertices, self.n_segments + 1), 2.0, table.spread)
            tried: list[Curve] = []
            for _ in range(min(_SEARCH_PASSES, self.max_iter)):
                smoothed = self._step(voronoi, curve, self.df)
                tried.append(replace(smoothed, vertices=curve.vertices, df=curve.df))
                curve = smoothed
                if len(tried) > 2 and width(tried[-1]) > width(tried[-2]) - self.tol:
                    break
            # The start itself was not smoothed, so only a straight one has its df.
            comparable = tried[1:] if len(vertices) > 2 or self.df else tried
            best = min(comparable or [curve], key=width)
            return replace(best, passes=curve.passes)

        def through_clusters(count: int) -> Curve:
            annealer = ClusterAnnealer(count, self.seed, self.checkpoint, self.task)
            centers = annealer.anneal(voronoi, first, axes[:, 0]).clusters.centers
            return search(_longest_path(centers))

        line = table.mean + np.outer([-3, 3], math.sqrt(first) * axes[:, 0])
        best = self.checkpoint.remember("line", partial(search, line))
        counts = {min(-(-self.n_segments // n), n_rows // _ROWS_PER_CLUSTER) for n in _SKELETONS}
        for count in sorted(n for n in counts if n > 2 and self.df != 2):
            other = self.checkpoint.remember(f"skeleton {count}", partial(through_clusters, count))
            kept = other if width(other) < width(best) - _CLEARLY else best
            best = replace(kept, passes=best.passes + other.passes)
        if (best.vertices[-1] - best.vertices[0]) @ axes[:, 0] < 0:
            best = replace(best, vertices=best.vertices[::-1].copy())
        return self.polish(best, voronoi)

    def polish(self, curve: Curve, voronoi: Voronoi) -> Curve:
        """Project and smooth, with the curve's degrees of freedom, until the distance settles."""
        tol = voronoi.worth(self.tol)

        def step(old: Curve) -> Curve:
            new = self._step(voronoi, old, old.df)
            passes = new.passes - curve.passes
            size = max(new.cost, 1e-4 * voronoi.mean_square)
            converged = passes > 1 and old.cost - new.cost <= tol * size
            return replace(new, converged=converged, done=converged or passes >= self.max_iter)

        return self.checkpoint.iterate("polishing", replace(curve, done=False), step)

    def _step(self, voronoi: Voronoi, curve: Curve, df: float | None) -> Curve:
        """Project the rows, fit a spline to them over arc length, and space its vertices anew."""
        count = self.n_segments
        line = Polyline.of(curve.vertices, voronoi.centering(curve.cost))
        sums = voronoi.sum(partial(regression, line), line.vertices)
        self.task.advance(note=f"{voronoi.n_rows:,} rows")
        cost = voronoi.mean_square - 2 * sums.score / voronoi.n_rows
        cost = max(cost, 1e-9 * voronoi.mean_square)
        vertices, df = _smooth(voronoi, sums, df)
        edges = np.arange(len(sums.histogram) + 1) / BINS - count
        shares = sums.histogram / voronoi.n_rows
        low, high = np.searchsorted(shares.cumsum(), [_BEYOND, 1 - _BEYOND])
        covered = np.linspace(edges[low], edges[high + 1], count + 1)
        vertices = _evenly_spaced(points_at(vertices, np.arange(count + 1.0), covered), count + 1)
        variance = shares @ (edges[1:] - shares @ edges[1:]) ** 2 + 1 / (12 * BINS**2)
        extent = math.sqrt(variance * line.squares.mean())
        return Curve(vertices, df, cost, extent, curve.passes + 1)


def _smooth(voronoi: Voronoi, sums: Regression, df: float | None) -> tuple[np.ndarray, float]:
    """Fit the vertices by least squares with a penalty on their second differences.

    The penalty gives `df` degrees of freedom, or else the least Bayesian information criterion.
    """
    n_rows, size = voronoi.n_rows, len(sums.mass)
    gram = np.diag(sums.couplings, 1) + np.diag(sums.couplings, -1)
    gram += np.diag(sums.mass - gram.sum(axis=1))  # a row's two weights add up to 1
    bends = np.diff(np.eye(size), 2, axis=0)
    # In this basis both terms are diagonal: `fits` for the rows, and `1 - fits` for the penalty.
    fits, basis = eigh(gram, gram + n_rows * (bends.T @ bends + 1e-13 * np.eye(size)))
    fits = fits.clip(0, 1)
    fits[-2:] = 1  # straight lines go free
    images = basis.T @ voronoi.centered(sums.mass, sums.moments)
    gains = 1 / (fits + np.geomspace(1e8, 1e-8, 400)[:, None] * (1 - fits))
    dfs = gains @ fits
    if df is None:
        explained = (2 * gains - gains**2 * fits) @ np.einsum("kd,kd->k", images, images)
        left = np.maximum(1 - explained / (n_rows * voronoi.mean_square), 1e-9)
        criteria = n_rows * np.log(left) + dfs * math.log(n_rows)
        most = max(2.001, min(size / _SEGMENTS_PER_DF, n_rows / 4))
        chosen = np.where(dfs <= most, criteria, np.inf).argmin()
    else:
        chosen = np.abs(dfs - df).argmin()
    return basis @ (gains[chosen, :, None] * images), df or max(2.0, round(float(dfs[chosen]), 1))


def _longest_path(centers: np.ndarray) -> np.ndarray:
    """Return the centres along the longest path of their minimum spanning tree."""
    tree = minimum_spanning_tree(cdist(centers, centers) + 1e-6)  # SciPy reads zero as no edge
    first = int(dijkstra(tree, directed=False, indices=0).argmax())
    lengths, before = dijkstra(tree, directed=False, indices=first, return_predecessors=True)
    path = [int(lengths.argmax())]
    while path[-1] != first:
        path.append(before[path[-1]])
    return centers[path]
