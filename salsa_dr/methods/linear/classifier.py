"""What linear and kernel discriminant analysis share: their axes, and classifying rows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, TypeAlias, TypeVar

import numpy as np
from scipy.special import log_softmax

from salsa_dr.errors import InputError
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.linear.discriminants import Discriminants
from salsa_dr.numerics.projection import Projection
from salsa_dr.parameters import Count, Spelled
from salsa_dr.sklearn_bases import ClassifierMixin
from salsa_dr.storage.rows import Block, Form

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
        return self.classes_[self._place(X, "class")["class"]]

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
