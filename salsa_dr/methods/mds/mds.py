"""Multidimensional scaling by deterministic annealing."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import checks, placing
from salsa_dr.methods.base import declaration as declare
from salsa_dr.methods.base.dissimilarities import DissimilarityMethod, ExactPoints
from salsa_dr.methods.mds import nonmetric
from salsa_dr.methods.mds.anchors import Anchors
from salsa_dr.methods.mds.fit import Configuration, MDSFit, MDSSettings
from salsa_dr.metrics.choice import MetricLike, Proximity
from salsa_dr.parameters import Count, NonNegative, Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

MOST_EXACT_NONMETRIC, LANDMARKS_NONMETRIC = 5_000, 3_000

_HISTORY = [("stage", "U8"), ("temperature", float), ("stress", float), ("rows", int)]


@storable("MDSModel")
@dataclass(frozen=True)
class MDSModel:
    """A fit. `places` and `landmarks` are as in `ExactPoints`; `shepard` is in its units."""

    anchors: Anchors
    layout: Configuration
    places: np.ndarray
    landmarks: np.ndarray | None
    shepard: np.ndarray


@declare.estimator
class MDS(DissimilarityMethod[MDSModel]):
    """Multidimensional scaling: a map whose distances `d` follow the dissimilarities `delta`.

    It lowers the normalised stress `sum w (d - delta)^2 / sum w delta^2` by L-BFGS. Annealing (Bae,
    Qiu and Fox) replaces `delta` by `max(0, delta - shift)` and shrinks the shift to zero; it runs
    on a sample, from which all rows are placed and then settled together. Dissimilarities are
    computed a tile at a time, so no N x N array is needed. Equal rows get equal coordinates.

    Parameters
    ----------
    n_components : int, default=2
        The map's dimensions.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon; in Python, a function of two rows; or
        precomputed, for a matrix of dissimilarities in which NaN marks a missing pair. "auto" is
        Tanimoto for fingerprints, and else Euclidean.
    loss : {"stress", "sammon", "nonmetric"}, default="stress"
        What is lowered. Sammon's loss weights each pair by the inverse of its dissimilarity.
        Kruskal's non-metric stress follows only their order; it holds its pairs, on one core.
    ties : {"secondary", "primary"}, default="secondary"
        In a non-metric fit, equal dissimilarities get equal targets (secondary), or are free to
        differ (primary).
    cooling : {"adaptive", "exponential", "linear", None}, default="adaptive"
        The annealing schedule. Adaptive cooling ends once the shift has passed the smallest
        dissimilarities. None is plain descent on all rows.
    cooling_rate : float, default=None
        Between 0 and 1; higher is slower. By default 0.7 for adaptive cooling, and else 0.95.
    n_landmarks : int or "all", default=None
        Embed this many rows exactly, and place the others against them. By default all up to
        100,000 rows, and 10,000 beyond (5,000 and 3,000 for a non-metric fit).
    init : {"classical", "random"} or array of shape (n_rows, n_components), default="classical"
        Where the descent starts.
    symmetrize : bool, default=False
        Average the two halves of a precomputed matrix. Otherwise an asymmetric one is refused.
    proximity : {"auto", "dissimilarity", "similarity"}, default="auto"
        What a precomputed matrix holds. A similarity s is used as 1 - s, or is taken from the
        largest if that is above 1. "auto" refuses a matrix that looks like similarities.
    max_iter : int, default=1000
        The most passes over the pairs at each temperature, and at each stage of polishing.
    tol : float, default=1e-05
        Descent stops when each pass lowers the stress by less than this share of it.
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
        The fitted rows' coordinates, in the dissimilarities' units.
    stress_ : float
        The normalised stress of the rows that were embedded exactly. For a non-metric fit it is
        the square of Kruskal's stress-1.
    row_stress_ : ndarray of shape (n_rows,)
        The same sums over each row's own pairs; with landmarks, over its pairs with them.
    history_ : structured array
        For each step: "stage", "temperature" (the shift over the root mean square dissimilarity),
        "stress" and "rows".
    disparities_ : ndarray of shape (n_knots, 2), or None
        For a non-metric fit, dissimilarities and the distances that they stand for.
    n_iter_ : int
        The passes over the pairs.
    converged_ : bool
        Whether the last descent met `tol`.
    landmarks_ : ndarray of shape (n_landmarks,), or None
        The numbers of the rows that were embedded exactly, unless all were.
    metric_ : str
        The name of the metric that was used.
    shepard_ : ndarray of shape (n_pairs, 2)
        The dissimilarities and the map's distances of a sample of pairs.

    References
    ----------
    .. [1] J. B. Kruskal, "Multidimensional scaling by optimizing goodness of fit to a nonmetric
       hypothesis", Psychometrika 29, 1964.
    .. [2] J. W. Sammon, "A nonlinear mapping for data structure analysis", IEEE Transactions on
       Computers C-18, 1969.
    .. [3] S.-H. Bae, J. Qiu and G. Fox, "Multidimensional scaling by deterministic annealing with
       iterative majorization algorithm", IEEE International Conference on e-Science, 2010.

    Examples
    --------
    >>> corners = np.array([[0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]])
    >>> bool(MDS().fit(corners).stress_ < 1e-9)
    True
    """

    _name = "mds"
    _details = _kept_details = ("stress",)
    _matrices: ClassVar[dict[str, str]] = {"weights": "A matrix with a weight for each pair."}

    n_components: declare.Dimensions = 2
    _: KW_ONLY
    metric: MetricLike = "auto"
    loss: Literal["stress", "sammon", "nonmetric"] = "stress"
    ties: Literal["secondary", "primary"] = "secondary"
    cooling: Literal["adaptive", "exponential", "linear"] | None = "adaptive"
    cooling_rate: declare.CoolingRate = None
    n_landmarks: declare.LandmarkCount = None
    init: Literal["classical", "random"] | np.ndarray = "classical"
    symmetrize: bool = False
    proximity: Proximity = "auto"
    max_iter: Count = 1000
    tol: NonNegative = 1e-5
    standardize: declare.Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def fit(
        self, X: RowsLike, y: object = None, weights: RowsLike | None = None, **options: object
    ) -> Self:
        """Fit the map to the rows of `X`, or to their precomputed dissimilarities.

        Parameters
        ----------
        X : array, data frame, dataset, list of SMILES or path
            The rows; or with `metric="precomputed"`, their square matrix.
        y : object, default=None
            Not used.
        weights : matrix of shape (n_rows, n_rows), default=None
            In any form that `open_matrix` takes. A pair's weight is the mean of its two cells, and
            a pair of weight 0 is left out.
        **options
            The keywords of `salsa_dr.ingest` that say how a file or a frame is read.

        Returns
        -------
        self : MDS
            The fitted map.
        """
        return super().fit(X, weights=weights, **options)

    @property
    def row_stress_(self) -> np.ndarray:
        """Each fitted row's normalised stress."""
        return self._detail("stress")

    def _limits(self, source: RowSource) -> tuple[float, int]:
        ranked = (MOST_EXACT_NONMETRIC, LANDMARKS_NONMETRIC)
        usual = super()._limits(source)
        return min(usual, ranked) if self.loss == "nonmetric" else usual

    def _solve(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        weights: Matrix | None = None,
    ) -> MDSModel:
        seed = self._seed(checkpoint)
        count = self._exact_rows(len(source), self._limits(source), weighted=weights is not None)
        if self.loss == "nonmetric":
            nonmetric.require_room(count)
        chosen = self._choose(source, executor, count, seed, weights)
        settings = MDSSettings(
            n_components=self.n_components,
            loss=self.loss,
            untie=self.ties == "primary",
            cooling=self.cooling,
            cooling_rate=self.cooling_rate,
            init=self._start(chosen, len(source)),
            max_iter=self.max_iter,
            tol=self.tol,
            seed=seed,
        )
        with progress.task("Annealing" if self.cooling else "Descending", unit="passes") as task:
            fit = MDSFit(settings, executor, checkpoint, task)
            layout = fit.run(chosen.pairs, chosen.twins)
        if not layout.converged:
            checks.warn_not_converged("MDS", self.max_iter)
        order = fit.order(len(chosen.pairs))
        anchors = fit.anchors(chosen.pairs, layout, order)
        anchors = replace(anchors, reference=chosen.reference(order))
        shepard = chosen.shepard(layout.points.T * chosen.pairs.unit, seed)
        return MDSModel(anchors, layout, chosen.places, chosen.landmarks, shepard)

    def _start(self, chosen: ExactPoints, n_rows: int) -> str | np.ndarray:
        if isinstance(self.init, str):
            return self.init
        given = np.asarray(self.init, np.float64)
        if given.shape != (n_rows, self.n_components) or not np.isfinite(given).all():
            raise InputError(
                f"init must hold finite numbers in the shape ({n_rows}, {self.n_components}), one "
                f"row for each row of X; its shape is {given.shape}."
            )
        given = given if chosen.landmarks is None else given[chosen.landmarks]
        return given[np.unique(chosen.places, return_index=True)[1]].T / chosen.pairs.unit

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        anchors = self._model.anchors
        reference = anchors.reference.with_function(self.metric)
        return partial(_place, replace(anchors, reference=reference), outputs)

    def _fitted(self) -> placing.Results | None:
        model, unit = self._model, self._model.anchors.reference.metric.unit
        if model.landmarks is not None or model.layout.point_stress is None:
            return None
        points, stress = model.layout.points.T * unit, model.layout.point_stress
        return {"embedding": points[model.places], "stress": stress[model.places]}

    def _holds_rows(self) -> bool:
        return True

    def _set_attributes(self) -> None:
        layout, metric = self._model.layout, self._model.anchors.reference.metric
        self.stress_ = layout.stress
        self.landmarks_ = self._model.landmarks
        self.metric_ = metric.name
        self.history_ = np.array(list(layout.history), _HISTORY)
        self.shepard_ = self._model.shepard.T
        self.disparities_ = None if layout.curve is None else layout.curve.T * metric.unit
        self.n_iter_ = layout.passes
        self.converged_ = layout.converged

    def _headlines(self) -> dict[str, object]:
        headlines = {"metric": self.metric_, "loss": self._settings["loss"], "stress": self.stress_}
        if self._settings["loss"] == "nonmetric":
            headlines["kruskal_stress_1"] = self.stress_**0.5
        if self.landmarks_ is not None:
            headlines["landmarks"] = len(self.landmarks_)
        return headlines | self._attributes("n_iter", "converged")


def _place(
    anchors: Anchors, outputs: tuple[str, ...], block: Block, first_row: int
) -> placing.Results:
    points, stress = anchors.place(block, first_row)
    results = {"embedding": points * anchors.reference.metric.unit, "stress": stress}
    return {name: results[name] for name in outputs}
