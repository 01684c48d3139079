"""Principal curves."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.checks import warn_not_converged
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.mixins import InvertibleMixin, Restorer
from salsa_dr.methods.prototypes.curve_fit import Curve, CurveFitter, arc_lengths, points_at
from salsa_dr.methods.prototypes.polyline_kernels import Polyline
from salsa_dr.numerics.centers import TileScores
from salsa_dr.numerics.stages import Stages, space_of
from salsa_dr.numerics.voronoi import ModelSpace
from salsa_dr.parameters import Count, NonNegative, Range, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import storable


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
        line = Polyline.of(model.curve.vertices, model.space.frame(form))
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
