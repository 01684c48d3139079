"""A scikit-learn classifier and regressor that read their answers off a landscape."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from salsa_dr.analysis.arguments import ColumnLike, is_path, on_driver
from salsa_dr.analysis.landscapes.landscapes import Landscape, Temperature, landscape
from salsa_dr.analysis.maps.column_values import Values
from salsa_dr.analysis.maps.map_rows import named_columns
from salsa_dr.analysis.maps.models import gtm_behind, gtm_of, open_model
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.user_tables import as_arrow
from salsa_dr.errors import InputError
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.io.values.measurements import class_names
from salsa_dr.methods.base.declaration import DeclaredEstimator, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.targets import labels_of
from salsa_dr.methods.gtm.gtm import GTM
from salsa_dr.parameters import require
from salsa_dr.sklearn_bases import ClassifierMixin, RegressorMixin, clone
from salsa_dr.storage.paths import PathLike


@estimator
class _LandscapePredictor(DeclaredEstimator):
    """Fits a landscape to a target, on a GTM that is given or that it fits first."""

    gtm: Method | PathLike | None = None
    _: KW_ONLY
    temperature: Temperature = "auto"

    def __sklearn_clone__(self) -> Self:
        """A fitted map is a given, and stays fitted through cross-validation."""
        copy = super().__sklearn_clone__()  # type: ignore[misc]
        return copy.set_params(gtm=self.gtm) if gtm_behind(self.gtm) else copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: RowsLike, y: ColumnLike) -> Self:
        """Lay the target over the map.

        Parameters
        ----------
        X : rows
            In any form that `GTM.fit` takes.
        y : str or array-like
            The name of a column of `X`, or a value for each row.

        Returns
        -------
        self
        """
        require("temperature", self.temperature, Temperature)
        if y is None:
            name = type(self).__name__
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        found, attributes = on_driver(lambda _: self._lay_out(*self._map_for(X, y), y), X)
        vars(self).update(attributes)
        self.landscape_, self.gtm_, self.temperature_ = found, found.model, found.temperature
        self._note_features(self.gtm_.n_features_in_, self.gtm_.features_)
        return self

    def _map_for(self, X: Any, y: ColumnLike) -> tuple[Method, RowsLike]:
        """Return the fitted map, and the rows to lay on it."""
        if gtm_behind(self.gtm) or is_path(self.gtm):
            gtm = open_model(self.gtm)
            gtm_of(gtm, type(self).__name__)
            return gtm, X
        if self.gtm is not None and not isinstance(self.gtm, GTM):
            raise InputError(f"gtm must be a GTM, the path of its map, or None, not {self.gtm!r}.")
        named = isinstance(y, str)
        in_frame = named and hasattr(X, "drop") and y in getattr(X, "columns", ())
        rows = open_rows(X.drop(columns=y) if in_frame else X)
        if named and y in named_columns(rows.features):
            raise InputError(f"Column {y!r} is one of the features. Ingest with label_columns.")
        gtm = (_flexible(len(rows)) if self.gtm is None else clone(self.gtm)).fit(rows)
        return gtm, X if named or as_paths(X) else rows  # molecules are fingerprinted once

    def _lay_out(
        self, gtm: Method, X: RowsLike, y: ColumnLike
    ) -> tuple[Landscape, dict[str, np.ndarray]]:
        """Return the landscape of `y`, and any further fitted attributes."""
        raise NotImplementedError


def _flexible(n_rows: int) -> GTM:
    """Return a map that follows its rows closely. The temperature smooths it afterwards."""
    size = 2 * min(10, max(2, round(math.sqrt(n_rows) / 5)))
    return GTM(grid_size=2 * size, basis_size=size, basis_width=0.5, cooling=None)


class LandscapeClassifier(ClassifierMixin, _LandscapePredictor):
    """Predicts a row's class from the classes at its nodes, weighted by responsibility.

    Rows whose label is missing (NaN, None or empty) shape the map, but not the landscape.

    Parameters
    ----------
    gtm : GTM or path, default=None
        A fitted map, or a saved one, is used as it is, also by clones. One that is not fitted is
        copied and fitted to the training rows. By default that is a flexible GTM, by plain EM.
    temperature : float or "auto", default="auto"
        How widely rows are spread over the nodes; 1 is the map's own posterior. "auto" takes the
        one at which training rows are best predicted from the others.

    Attributes
    ----------
    gtm_ : GTM
        The fitted map.
    landscape_ : Landscape
        The target, laid over that map.
    temperature_ : float
        The temperature that was used.
    classes_ : ndarray
        The classes, sorted.

    References
    ----------
    Gaspar, Baskin, Marcou, Horvath and Varnek (2015). GTM-based QSAR models and their
    applicability domains. Molecular Informatics 34, 348-356.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> LandscapeClassifier().fit(X, np.where(X[:, 0] > 0, "east", "west")).predict([[1, 0]]).item()
    'east'
    """

    classes_: np.ndarray

    def _lay_out(
        self, gtm: Method, X: RowsLike, y: ColumnLike
    ) -> tuple[Landscape, dict[str, np.ndarray]]:
        placed = open_map_rows(gtm, X, lazy=True)
        if isinstance(y, str):
            values = Values(placed, y, "class")
            y = placed.column(y) if values.numeric else class_names(as_arrow(values.column))
        labels = labels_of(cast(ArrayLike, y), len(placed))
        codes = np.asarray(labels.codes(0, len(placed)))
        codes = np.where(codes < 0, np.nan, codes)
        found = landscape(placed, column=codes, kind="class", temperature=self.temperature)
        return found, {"classes_": labels.classes}

    def predict_proba(self, X: RowsLike) -> np.ndarray:
        """Return each row's probability of each of `classes_`.

        Parameters
        ----------
        X : rows
            In any form that `transform` takes.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        return self.landscape_.predict_proba(X)

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's likeliest class.

        Parameters
        ----------
        X : rows
            In any form that `transform` takes.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class LandscapeRegressor(RegressorMixin, _LandscapePredictor):
    """Predicts a row's value from the means at its nodes, weighted by responsibility.

    A censored value counts at its bound. Rows without a value shape only the map.

    Parameters
    ----------
    gtm : GTM or path, default=None
        A fitted map, or a saved one, is used as it is, also by clones. One that is not fitted is
        copied and fitted to the training rows. By default that is a flexible GTM, by plain EM.
    temperature : float or "auto", default="auto"
        How widely rows are spread over the nodes; 1 is the map's own posterior. "auto" takes the
        one at which training rows are best predicted from the others.

    Attributes
    ----------
    gtm_ : GTM
        The fitted map.
    landscape_ : Landscape
        The target, laid over that map.
    temperature_ : float
        The temperature that was used.

    References
    ----------
    Gaspar, Baskin, Marcou, Horvath and Varnek (2015). GTM-based QSAR models and their
    applicability domains. Molecular Informatics 34, 348-356.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> LandscapeRegressor().fit(X, X[:, 0]).predict([[1, 0]]).round().item()
    1.0
    """

    def _lay_out(
        self, gtm: Method, X: RowsLike, y: ColumnLike
    ) -> tuple[Landscape, dict[str, np.ndarray]]:
        values = y if isinstance(y, str) else column_or_1d(np.asarray(y), warn=True)
        return landscape(gtm, X, values, kind="property", temperature=self.temperature), {}

    def predict(self, X: RowsLike) -> np.ndarray:
        """Return each row's expected value.

        Parameters
        ----------
        X : rows
            In any form that `transform` takes.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        check_is_fitted(self)
        return self.landscape_.predict(X)
