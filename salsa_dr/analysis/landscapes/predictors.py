"""A scikit-learn classifier and regressor that read their answers off a landscape."""

import math
import os
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, column_or_1d

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.landscapes.landscapes import Landscape, Temperature, landscape
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.subjects import Values, gtm_of, is_gtm, open_model
from salsa_dr.analysis.values.measurements import class_names
from salsa_dr.errors import InputError
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.sources import as_paths
from salsa_dr.methods.base.targets import labels_of
from salsa_dr.methods.gtm.gtm import GTM
from salsa_dr.parameters import require
from salsa_dr.sklearn_bases import BaseEstimator, ClassifierMixin, RegressorMixin, clone


class _OnLandscape(BaseEstimator):
    landscape_: Landscape

    def __init__(self, gtm: Any = None, *, temperature: float | str = "auto") -> None:
        self.gtm = gtm
        self.temperature = temperature

    def __sklearn_clone__(self) -> Self:
        """A fitted map is a given, and stays fitted through cross-validation."""
        copy = super().__sklearn_clone__()
        return copy.set_params(gtm=self.gtm) if is_gtm(self.gtm) else copy

    def fit(self, X: Any, y: Any) -> Self:
        """Lay the values `y`, or the column of X that it names, over the map."""
        require("temperature", self.temperature, Temperature)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        self.__dict__.update(on_driver(lambda _: self._fitted(X, y), X))
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(self.gtm_, "feature_names_in_"):
            self.feature_names_in_ = self.gtm_.feature_names_in_
        return self

    def _fitted(self, X: Any, y: Any) -> dict[str, Any]:
        given = is_gtm(self.gtm) or isinstance(self.gtm, str | os.PathLike)
        named = isinstance(y, str)
        if given:
            gtm = open_model(self.gtm)
            gtm_of(gtm, type(self).__name__)
        elif self.gtm is not None and not isinstance(self.gtm, GTM):
            raise InputError(f"gtm must be a GTM, the path of its map, or None, not {self.gtm!r}.")
        else:
            aside = named and hasattr(X, "drop") and y in getattr(X, "columns", ())
            rows = open_rows(X.drop(columns=y) if aside else X)
            if named and y in ((rows.features or {}).get("columns") or ()):
                raise InputError(f"Column {y!r} is one of the features. Ingest with label_columns.")
            gtm = (_flexible(len(rows)) if self.gtm is None else clone(self.gtm)).fit(rows)
            X = X if named or as_paths(X) else rows  # molecules are fingerprinted once
        placed = open_map_rows(gtm, X, lazy=True)
        state, values, kind = self._target(y, placed)
        fitted = landscape(placed, None, values, kind=kind, temperature=self.temperature)
        return state | {
            "gtm_": gtm,
            "landscape_": fitted,
            "temperature_": fitted.temperature,
            "n_features_in_": gtm.n_features_in_,
        }

    def _target(self, y: Any, placed: MapRows) -> tuple[dict[str, Any], Any, str]:
        """Return the attributes that `y` gives, the landscape's values, and its kind."""
        raise NotImplementedError

    gtm_: GTM

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _flexible(n_rows: int) -> GTM:
    """Return a map that follows its rows closely. The temperature smooths it afterwards."""
    size = 2 * min(10, max(2, round(math.sqrt(n_rows) / 5)))
    return GTM(grid_size=2 * size, basis_size=size, basis_width=0.5, cooling=None)


class LandscapeClassifier(ClassifierMixin, _OnLandscape):
    """Predicts a row's class from the classes at its nodes, weighted by responsibility.

    Parameters
    ----------
    gtm : GTM or path, optional
        A fitted map, or a saved one, is used as it is, also by clones. One that is not fitted is
        copied and fitted to the training rows. By default that is a flexible GTM, by plain EM.
    temperature : float or "auto"
        How widely rows are spread over the nodes; 1 is the map's own posterior. "auto" takes the
        one at which training rows are best predicted from the others.

    Attributes
    ----------
    gtm_, landscape_, temperature_, classes_

    Notes
    -----
    Rows whose label is missing (NaN, None or empty) shape the map, but not the landscape.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> LandscapeClassifier().fit(X, np.where(X[:, 0] > 0, "east", "west")).predict([[1, 0]]).item()
    'east'
    """

    classes_: np.ndarray

    def _target(self, y: Any, placed: MapRows) -> tuple[dict[str, Any], Any, str]:
        if isinstance(y, str):
            values = Values.of(placed, y, "class")
            y = (
                placed.column(y)
                if values.numeric
                else class_names(values.column.arrow(0, len(placed)))
            )
        labels = labels_of(y, len(placed))
        codes = np.asarray(labels.codes(0, len(placed)))
        return {"classes_": labels.classes}, np.where(codes < 0, np.nan, codes), "class"

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each row's probability of each of `classes_`."""
        check_is_fitted(self)
        return self.landscape_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class LandscapeRegressor(RegressorMixin, _OnLandscape):
    """Predicts a row's value from the means at its nodes, weighted by responsibility.

    The parameters and attributes are those of `LandscapeClassifier`, without `classes_`.
    A censored value counts at its bound.
    """

    def _target(self, y: Any, placed: MapRows) -> tuple[dict[str, Any], Any, str]:
        values = y if isinstance(y, str) else column_or_1d(np.asarray(y), warn=True)
        return {}, values, "property"

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's expected value."""
        check_is_fitted(self)
        return self.landscape_.predict(X)
