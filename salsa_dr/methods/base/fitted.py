"""What a fit leaves behind, and the interface through which other packages use a fitted map."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, Generic

import numpy as np
from sklearn.utils.validation import check_is_fitted

from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.hashing import stamp_of
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.hooks import MethodHooks, Model
from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.storage import maps
from salsa_dr.storage.maps import LazyEmbedding, MapStore, Origin
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.types import FeatureSpec

_MOST_LIGHT_AXES = 128


@dataclass
class RowResults:
    """The fitted rows' coordinates and kept details. Those that are read are held from then on."""

    coordinates: np.ndarray | LazyEmbedding
    details: dict[str, np.ndarray | Callable[[], np.ndarray]] = field(default_factory=dict)

    @classmethod
    def stored_in(cls, store: MapStore, details: tuple[str, ...]) -> "RowResults | None":
        if (embedding := store.embedding()) is None:
            return None
        return cls(embedding, {name: partial(store.detail, name) for name in details})

    def embedding(self) -> np.ndarray | LazyEmbedding:
        """Return the coordinates: as an array, unless they are too many to hold unasked."""
        if isinstance(self.coordinates, LazyEmbedding) and maps.is_small(self.coordinates.shape):
            self.coordinates = self.coordinates[:]
        return self.coordinates

    def detail(self, name: str) -> np.ndarray:
        values = self.details[name]
        if callable(values):
            values = self.details[name] = values()
        return np.asarray(values, np.float64)


@dataclass(frozen=True, kw_only=True)
class FitState(Generic[Model]):
    """All that a fit, or a saved map, gives an estimator.

    Attributes
    ----------
    model : Model
        What the method's solver returned.
    settings : dict
        The parameters that it was fitted with, as JSON.
    standardized : bool
        Whether the columns were put on one scale.
    standardizer : Standardizer or None
        That scaling, unless the model holds it.
    n_features, n_components : int
        The width of a row, and of its coordinates.
    features : dict or None
        How the features were made, or what their columns are called.
    run : dict
        The record of the run.
    origin : Origin
        Where the fitted rows' ids and columns are.
    rows : RowResults or None
        None for a model that was saved without its rows, or saw them only in batches.
    stamp : str or None
        A hash of a few fitted rows, by which they are recognised.
    """

    model: Model
    settings: dict[str, Any]
    standardized: bool
    standardizer: Standardizer | None
    n_features: int
    n_components: int
    features: FeatureSpec | None
    run: dict[str, Any]
    origin: Origin = field(default_factory=Origin)
    rows: RowResults | None = None
    stamp: str | None = None


@dataclass(frozen=True, kw_only=True)
class FittedMap(FitState[Model]):
    """A fitted estimator as analysis, plots and search see it: its state, and ways to use it."""

    estimator: MethodHooks[Model]

    @property
    def takes_matrix(self) -> bool:
        """Whether rows are given by their values against the fitted rows, and not by features."""
        return self.estimator._takes_matrix

    @property
    def outputs(self) -> tuple[str, ...]:
        """The results that `placer` can give beside "embedding"."""
        return self.estimator._details

    @property
    def grouped_by(self) -> str | None:
        """The result whose groups each have coordinates of their own, such as a cluster."""
        return self.estimator._grouped_by

    def open_like(self, X: RowsLike) -> RowSource:
        """Return any input, in its own units, as rows with the map's features; or refuse."""
        return self.estimator._open_like(X)

    def scaled(self, rows: RowSource) -> RowSource:
        """Return rows from `open_like` in the space that the map was fitted in."""
        if not self.standardized:
            return rows
        if self.standardizer:
            return self.standardizer.rows(rows)
        space = attrgetter("space")(self.model)
        return Standardizer(space.mean, space.scale).rows(rows)

    def placer(self, form: Form, outputs: tuple[str, ...] = ("embedding",)) -> placing.Placer:
        """Return what gives the named results for a block of rows from `open_like`."""
        return self.estimator._placer(form, outputs)

    def on_rows(self, X: RowsLike, work: Callable[[RowSource, Executor], Result]) -> Result:
        """Run `work` as the driver, on the rows of `X`."""
        with current_executor(X) as executor:
            return executor.lead(lambda: work(self.open_like(X), executor))

    def place(
        self, rows: RowSource, executor: Executor, outputs: tuple[str, ...]
    ) -> placing.Results:
        """Return the named results for rows from `open_like`, as the driver."""
        light = self.estimator._projects() and self.n_components <= _MOST_LIGHT_AXES
        with executor.for_light_work(rows) if light else nullcontext(executor) as chosen:
            return placing.gather(chosen, self.placer(rows.form, outputs), rows)

    def was_fitted_on(self, X: RowsLike) -> bool:
        """Tell whether `rows` holds the coordinates of `X`.

        A dataset is known by its hash. Other rows are known by their number and a sample of them.
        """
        if self.rows is None:
            return False
        source = self.open_like(X)
        identity = getattr(source, "identity", None)
        if identity and self.origin.identity:
            return bool(identity == self.origin.identity)
        return self.stamp == stamp_of(source)


def fitted_map(estimator: MethodHooks[Model]) -> FittedMap[Model]:
    """Return the state of a fitted estimator, or raise scikit-learn's `NotFittedError`."""
    check_is_fitted(estimator, "_state")
    return FittedMap(estimator=estimator, **vars(estimator._state))


def adopt(estimator: MethodHooks[Model], state: FitState[Model]) -> None:
    """Make an estimator a fitted one, with all its public attributes."""
    estimator._state = state
    estimator._model = state.model
    estimator._settings = state.settings
    estimator._standardizer = state.standardizer
    estimator.standardized_ = state.standardized
    estimator.n_components_ = estimator._n_features_out = state.n_components
    estimator.run_ = state.run
    estimator._note_features(state.n_features, state.features)
    estimator._set_attributes()
