"""Multidimensional scaling by deterministic annealing."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from salsa_dr import old_parameters as declare
from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.dissimilarities import PARAMETERS, DissimilarityMethod, ExactPoints
from salsa_dr.methods.base.standardizing import Standardize
from salsa_dr.methods.mds import nonmetric
from salsa_dr.methods.mds.anchors import Anchors
from salsa_dr.methods.mds.mds_fit import Configuration, MDSFit, MDSSettings
from salsa_dr.metrics.metrics import PortableFunction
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


class MDS(DissimilarityMethod):
    """Multidimensional scaling: a map whose distances `d` follow the dissimilarities `delta`.

    It lowers the normalised stress `sum w (d - delta)^2 / sum w delta^2` by L-BFGS. Annealing (Bae,
    Qiu and Fox) replaces `delta` by `max(0, delta - shift)` and shrinks the shift to zero; it runs
    on a sample, from which all rows are placed and then settled together. Dissimilarities are
    computed a tile at a time, so no N x N array is needed. Equal rows get equal coordinates.

    Parameters
    ----------
    n_components : int
    metric : str or callable
        "euclidean", "tanimoto", "hamming", "cosine", "manhattan" or another of docs/mds.md; a
        function of two rows; or "precomputed", where X is the matrix and NaN marks a missing pair.
        "auto" is Tanimoto for fingerprints and Euclidean for plain numbers.
    loss : {"stress", "sammon", "nonmetric"}
        Sammon's weights each pair by `1 / delta`. Kruskal's non-metric stress replaces `delta` by
        the rising function of it that fits best; it holds its pairs, on one core.
    ties : {"secondary", "primary"}
        In a non-metric fit, equal dissimilarities get equal targets, or are free to differ.
    cooling : {"adaptive", "exponential", "linear", None}
        Adaptive cooling ends once the shift has passed the smallest dissimilarities. None is plain
        descent on all rows.
    cooling_rate : float, optional
        Between 0 and 1; higher is slower. By default 0.7 for adaptive cooling, else 0.95.
    n_landmarks : int or "all", optional
        Embed this many rows exactly, and place the others against them. By default, all up to
        100,000 rows and 10,000 beyond (5,000 and 3,000 for a non-metric fit).
    init : {"classical", "random"} or array of shape (n_rows, n_components)
    symmetrize : bool
        Average the two halves of a precomputed matrix. Otherwise an asymmetric one is refused.
    proximity : {"auto", "dissimilarity", "similarity"}
        What a precomputed matrix holds. A similarity `s` is used as `1 - s`, or taken from the
        largest if that is above 1. "auto" refuses a matrix that looks like similarities.
    max_iter : int
        The most passes over the pairs at each temperature, and at each stage of polishing.
    tol : float
        Descent stops when passes lower the stress by less than this share of it each.
    random_state : int, generator or None
    checkpoint : path or URL, optional
        A folder for the fit's state. The same fit resumes from it, on any engine.
    standardize : bool or "auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest; docs/methods.md states the test.

    Attributes
    ----------
    embedding_ : (n_rows, n_components), in the dissimilarities' units
    stress_ : float
        Normalised, of the rows that were embedded exactly. For a non-metric fit it is the square
        of Kruskal's stress-1.
    row_stress_ : (n_rows,)
        The same sums over each row's own pairs; with landmarks, over its pairs with them.
    landmarks_ : (n_landmarks,) row numbers, or None if every row was embedded exactly
    metric_ : str
    history_ : structured array
        For each step: "stage", "temperature" (the shift over the root mean square dissimilarity),
        "stress" and "rows".
    shepard_ : (n_pairs, 2)
        The dissimilarities and distances of a sample of pairs.
    disparities_ : (n_knots, 2) or None
        For a non-metric fit, dissimilarities and the distances that they stand for.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> corners = np.array([[0, 0, 0], [3, 0, 0], [0, 4, 0], [3, 4, 0]])
    >>> MDS().fit(corners).stress_ < 1e-9
    True
    """

    name = "mds"
    details = kept = ("stress",)
    matrices: ClassVar[dict[str, str]] = {"weights": "A matrix with a weight for each pair."}
    _parameters: ClassVar[dict[str, declare.Parameter]] = PARAMETERS | {
        "loss": declare.choice("What is lowered.", "stress", "sammon", "nonmetric"),
        "ties": declare.choice(
            "In a non-metric fit, ties stay tied (secondary) or are free.", "secondary", "primary"
        ),
        "cooling": declare.choice(
            "The schedule; none is plain descent.", "adaptive", "exponential", "linear", None
        ),
        "cooling_rate": declare.COOLING_RATE,
        "init": declare.either(
            declare.choice("The start.", "classical", "random"),
            "an array of coordinates",
            lambda value: not isinstance(value, str) and np.ndim(value) == 2,
        ),
        "max_iter": declare.whole("The most passes at each temperature.", 1),
        "tol": declare.number(
            "The least relative gain worth a pass.", "of at least 0", lambda tol: tol >= 0
        ),
    }
    _model: MDSModel

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: Any = "auto",
        loss: str = "stress",
        ties: str = "secondary",
        cooling: str | None = "adaptive",
        cooling_rate: float | None = None,
        n_landmarks: int | str | None = None,
        init: Any = "classical",
        symmetrize: bool = False,
        proximity: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        standardize: Standardize = "auto",
        random_state: Any = 0,
        checkpoint: PathLike | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.loss = loss
        self.ties = ties
        self.cooling = cooling
        self.cooling_rate = cooling_rate
        self.n_landmarks = n_landmarks
        self.init = init
        self.symmetrize = symmetrize
        self.proximity = proximity
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.random_state = random_state
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: None = None, weights: Any = None, **options: Any) -> Self:
        """Fit the map to the rows of `X`, or to their precomputed dissimilarities.

        `weights` is an (n_rows, n_rows) matrix, in any form that `open_matrix` takes. A pair's
        weight is the mean of its two cells, and a pair of weight 0 is left out. `options` say how a
        file or a frame is read, as for `salsa_dr.ingest`.
        """
        return self._fit(X, weights=weights, **options)

    @property
    def row_stress_(self) -> np.ndarray:
        """Each fitted row's normalised stress."""
        return self._detail("stress")

    def _limits(self) -> tuple[float, int]:
        ranked = (MOST_EXACT_NONMETRIC, LANDMARKS_NONMETRIC)
        return min(super()._limits(), ranked) if self.loss == "nonmetric" else super()._limits()

    def _solve(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        weights: Matrix | None = None,
    ) -> MDSModel:
        seed = self._seed(checkpoint)
        count = self._exact_rows(len(source), weights is not None)
        if self.loss == "nonmetric":
            nonmetric.require_room(count)
        chosen = self._choose(source, executor, count, seed, weights)
        settings = MDSSettings(
            self.n_components,
            self.loss,
            self.ties == "primary",
            self.cooling,
            self.cooling_rate,
            self._start(chosen, len(source)),
            self.max_iter,
            self.tol,
            seed,
        )
        with progress.task("Annealing" if self.cooling else "Descending", unit="passes") as task:
            fit = MDSFit(settings, executor, checkpoint, task)
            layout = fit.run(chosen.pairs, chosen.twins)
        if not layout.converged:
            message = f"MDS had not converged after {self.max_iter} passes. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        order = fit.order(len(chosen.pairs))
        anchors = replace(
            fit.anchors(chosen.pairs, layout, order, order), reference=chosen.reference(order)
        )
        shepard = chosen.shepard(layout.points.T * chosen.pairs.unit, seed)
        return MDSModel(anchors, layout, chosen.places, chosen.landmarks, shepard)

    def _start(self, chosen: ExactPoints, n_rows: int) -> Any:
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
        return partial(_place, anchors, self._function_for(anchors.reference), outputs)

    def _fitted(self) -> placing.Results | None:
        model, unit = self._model, self._model.anchors.reference.metric.unit
        if model.landmarks is not None or model.layout.point_stress is None:
            return None
        points, stress = model.layout.points.T * unit, model.layout.point_stress
        return {"embedding": points[model.places], "stress": stress[model.places]}

    def _holds_rows(self) -> bool:
        return True

    def _results(self) -> dict[str, Any]:
        model, layout, metric = (
            self._model,
            self._model.layout,
            self._model.anchors.reference.metric,
        )
        return {
            "stress_": layout.stress,
            "landmarks_": model.landmarks,
            "metric_": metric.name,
            "history_": np.array(list(layout.history), _HISTORY),
            "shepard_": model.shepard.T,
            "disparities_": None if layout.curve is None else layout.curve.T * metric.unit,
            "n_iter_": layout.passes,
            "converged_": layout.converged,
        }

    def _headlines(self) -> dict[str, Any]:
        headlines = {"metric": self.metric_, "loss": self._settings["loss"], "stress": self.stress_}
        if self._settings["loss"] == "nonmetric":
            headlines["kruskal_stress_1"] = self.stress_**0.5
        if self.landmarks_ is not None:
            headlines["landmarks"] = len(self.landmarks_)
        return headlines | {"n_iter": self.n_iter_, "converged": self.converged_}


def _place(
    anchors: Anchors,
    function: PortableFunction | None,
    outputs: tuple[str, ...],
    block: Block,
    first_row: int,
) -> placing.Results:
    points, stress = anchors.place(block, first_row, function)
    results = {"embedding": points * anchors.reference.metric.unit, "stress": stress}
    return {name: results[name] for name in outputs}
