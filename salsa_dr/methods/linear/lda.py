"""Linear discriminant analysis, and the classifier that it shares with its kernel form."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Literal, TypeAlias, TypeVar

import numpy as np
from scipy.special import log_softmax

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Standardize, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.linear.discriminants import Discriminants, discriminants
from salsa_dr.methods.linear.principal import scatter_of
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Count, Share, Spelled
from salsa_dr.sklearn_bases import ClassifierMixin
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Block, Form, RowSource
from salsa_dr.storage.serialization import storable

Locator = Callable[[Block, int], np.ndarray]

_SCORES_AT_ONCE = 1 << 18

AxisCount: TypeAlias = Annotated[Count | Literal["auto"] | None, Spelled("all", None)]


@dataclass(frozen=True)
class ClassifierModel:
    """The labels of the classes, and the axes that separate them."""

    classes: tuple[object, ...]
    discriminants: Discriminants


_Model = TypeVar("_Model", bound=ClassifierModel)


class DiscriminantClassifier(ClassifierMixin, Method[_Model]):
    """A method that maps rows along discriminants, and classifies them.

    Classes are Gaussian and share a covariance. Predictions use all the axes, not only the map's.
    """

    n_components: AxisCount
    _target = "labels"
    _details = ("class", "probability")

    @abstractmethod
    def _locator(self, form: Form, count: int) -> Locator:
        """Return what gives a block's coordinates along the first `count` axes."""

    def _check_axes(self, n_classes: int, n_features: float = np.inf) -> None:
        given, most = self.n_components, min(n_classes - 1, n_features)
        if given is not None and given != "auto" and given > most:
            cause = f"{n_classes:,} classes" if most < n_features else f"{most:,} feature(s)"
            raise InputError(
                f"n_components is {given:,}, but {cause} give only {most:,} discriminant "
                f"{'axis' if most == 1 else 'axes'}. Ask for no more, or leave it out."
            )

    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        found = self._model.discriminants
        given = self._settings["n_components"]
        most = len(found.separations)
        count = min(most, 2 if given == "auto" else given or most)
        locate = self._locator(form, count if outputs == ("embedding",) else most)
        offsets = np.log(found.priors) - np.square(found.centers).sum(axis=1) / 2
        scorer = Projection(np.zeros(most), found.centers.T, "dense")
        return partial(_classify, locate, count, scorer, offsets, outputs)

    def _names_of(self, detail: str) -> np.ndarray | None:
        return self.classes_ if detail == "class" else None

    def _set_attributes(self) -> None:
        super()._set_attributes()
        found = self._model.discriminants
        shares = found.separations / (found.separations.sum() or 1)
        self.classes_ = np.array(self._model.classes)
        self.priors_ = found.priors
        self.class_positions_ = found.centers[:, : self.n_components_]
        self.explained_variance_ratio_ = shares[: self.n_components_]

    def _headlines(self) -> dict[str, object]:
        return {"classes": len(self.classes_)} | self._attributes("explained_variance_ratio")

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's most probable class.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            Values from `classes_`.
        """
        codes = self._place(X, "class")["class"]  # this refuses an estimator that is not fitted
        return self.classes_[codes]

    def decision_function(self, X: RowsLike) -> np.ndarray:
        """Return each row's score for each class.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        scores : ndarray of shape (n_rows, n_classes) or (n_rows,)
            The log-probability of each class; or for two classes, the log-odds of the second.
        """
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_log_proba(self, X: RowsLike) -> np.ndarray:
        """Return the logarithm of each class's probability for each row.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        log_probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._place(X, "scores")["scores"]

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return each class's probability for each row.

        Parameters
        ----------
        X : array-like, data frame, dataset or path
            Rows with the features that the map was fitted on.

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))


def _classify(
    locate: Locator,
    count: int,
    scorer: Projection,
    offsets: np.ndarray,
    outputs: tuple[str, ...],
    block: Block,
    first_row: int,
) -> placing.Results:
    """Score each class by its log-prior less half the squared distance from its centre."""
    points = locate(block, first_row)
    if outputs == ("embedding",):
        return {"embedding": points}
    pieces = []
    step = max(1, _SCORES_AT_ONCE // len(offsets))
    for start in range(0, len(points), step):
        part = points[start : start + step]
        scores = scorer(part, first_row + start) + offsets
        results = {"embedding": part[:, :count], "class": scores.argmax(axis=1).astype(np.int32)}
        if outputs != ("class",):
            scores = log_softmax(scores, axis=1)
            results |= {"scores": scores, "probability": np.exp(scores.max(axis=1))}
        pieces.append({name: results[name] for name in outputs})
    return placing.join(pieces)


@storable("LDAModel", discriminants="found")
@dataclass(frozen=True)
class LDAModel(ClassifierModel):
    means: np.ndarray


@estimator
class LDA(DiscriminantClassifier[LDAModel]):
    """Fisher's linear discriminant analysis: the axes that best separate labelled classes.

    Each axis maximises the variance between the classes' means over the variance within classes.
    One pass gives the means and the scatter, in memory that grows with the square of the columns.
    Rows without a label are placed, but not fitted.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The number of dimensions of the map, which is at most one fewer than the classes. "auto" is
        2, or 1 for two classes. None ("all" in the command) keeps every axis.
    shrinkage : float, "auto" or None, default=None
        A number s from 0 to 1 replaces the covariance S within classes by `(1 - s) S + s
        mean(diag(S)) I`, and "auto" estimates s. By default s is estimated only where a singular S
        would give a misleading map.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates, `(X - xbar_) @ scalings_[:, :n_components]`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    priors_ : ndarray of shape (n_classes,)
        Each class's share of the labelled rows.
    class_positions_ : ndarray of shape (n_classes, n_components)
        The mean of each class on the map.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each axis's share of the separation between the classes.
    means_ : ndarray of shape (n_classes, n_features)
        The mean of each class.
    xbar_ : ndarray of shape (n_features,)
        The mean of the labelled rows.
    scalings_ : ndarray of shape (n_features, n_axes)
        All the discriminant axes, as columns.
    shrinkage_ : float
        The shrinkage that was used.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    Notes
    -----
    `transform_details` adds each row's most probable "class" and its "probability". A singular S
    misleads if the rows are few for its rank, or if the classes differ along a direction in which
    none of them varies.

    References
    ----------
    .. [1] R. A. Fisher, "The use of multiple measurements in taxonomic problems", Annals of
       Eugenics 7(2), 1936.
    .. [2] Y. Chen, A. Wiesel, Y. C. Eldar and A. O. Hero, "Shrinkage algorithms for MMSE covariance
       estimation", IEEE Transactions on Signal Processing 58(10), 2010.

    Examples
    --------
    >>> X = np.array([[0, 0], [1, 9], [0, 5], [4, 1], [5, 8], [5, 4]])
    >>> LDA().fit(X, ["a", "a", "a", "b", "b", "b"]).predict([[1, 2], [4, 7]]).tolist()
    ['a', 'b']
    """

    _name = "lda"

    n_components: AxisCount = "auto"
    _: KW_ONLY
    shrinkage: Share | Literal["auto"] | None = None
    standardize: Standardize = "auto"
    checkpoint: PathLike | None = None

    def _solve(  # type: ignore[override]
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint, y: Labels
    ) -> LDAModel:
        self._check_axes(len(y.classes), source.shape[1])
        remedy = "Use KernelLDA with kernel='linear', or reduce the columns with PCA first."
        scatter = checkpoint.remember("scatter", partial(scatter_of, source, executor, y, remedy))
        found = discriminants(scatter, self.shrinkage, one_unit=source.form == "bits")
        return LDAModel(tuple(y.classes.tolist()), found, scatter.means)

    def _locator(self, form: Form, count: int) -> Locator:
        found = self._model.discriminants
        return Projection(found.mean, found.axes[:, :count], form)

    def _projects(self) -> bool:
        return True

    def _set_attributes(self) -> None:
        super()._set_attributes()
        found = self._model.discriminants
        scale = self._standardizer.scale[:, None] if self._standardizer else 1
        self.xbar_ = self._in_data_units(found.mean)
        self.means_ = self._in_data_units(self._model.means)
        self.scalings_ = found.axes * scale
        self.shrinkage_ = found.shrinkage

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("shrinkage")
