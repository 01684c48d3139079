"""What every method shares: scikit-learn's conventions, any input, engines, and saving."""

import copy
import hashlib
import logging
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from salsa_dr import __version__
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.hashing import content_of, stamp_of
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import aligned_to, open_matrix
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.methods.base import placing, saving, targets
from salsa_dr.methods.base.opening import open_for_fit
from salsa_dr.methods.base.standardizing import (
    SIGNED_MEASURES,
    StandardizedModel,
    Standardizer,
    should_standardize,
)
from salsa_dr.metrics.metrics import FUNCTION
from salsa_dr.numerics.centered_rows import measure_rows
from salsa_dr.old_parameters import Parameter
from salsa_dr.parameters import as_json, draw_seed
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.maps import LazyEmbedding, MapStore, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.serialization import plain
from salsa_dr.storage.staging import staged

log = logging.getLogger(__name__)

Model = TypeVar("Model")

_NO_ROWS = "This model was saved without its rows, or saw them only in batches."
_MOST_LIGHT_AXES = 128


class Method(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC, Generic[Model]):
    """An estimator whose fit gives one `storable` model, from which its results follow.

    A subclass declares `parameters`, and writes the four abstract methods. If it names a `target`,
    `_solve` is also given `y`: the rows' `Labels`, or a `RowSource` with a second view of them.

    If it declares `standardize`, its `_solve` and `_model_placer` are given standardised rows when
    that is due. A method that `_scales_itself` gets the raw rows, and reads `standardized_`.
    """

    name: ClassVar[str]
    _parameters: ClassVar[dict[str, Parameter]]
    details: ClassVar[tuple[str, ...]] = ()  # what `transform --details` adds to the coordinates
    kept: ClassVar[tuple[str, ...]] = ()  # the details that a map keeps for each fitted row
    within: ClassVar[str | None] = None  # the detail whose groups have coordinates of their own
    matrices: ClassVar[dict[str, str]] = {}  # what `fit` takes beside X, with a line of help
    target: ClassVar[targets.Target | None] = None  # what `fit` needs as y

    _scales_itself: ClassVar[bool] = False

    standardized_: bool
    _standardizer: Standardizer | None = None  # between the user's rows and the model's
    n_components: Any
    random_state: Any
    checkpoint: PathLike | None = None

    @abstractmethod
    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Model:
        """Return the model of these rows."""

    @abstractmethod
    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        """Return what gives a block's "embedding", or other named results for each row."""

    @abstractmethod
    def _results(self) -> dict[str, Any]:
        """Return the fitted attributes that follow from the model."""

    @abstractmethod
    def _headlines(self) -> dict[str, Any]:
        """Return the few results that `salsa-dr info` shows, as JSON."""

    def _compares_by(self, source: RowSource) -> tuple[str, str] | None:
        """Return the parameter that chooses a metric or kernel, and its meaning for these rows."""
        return None

    def _own_standardizer(self) -> Standardizer | None:
        """Return the scaling within the model of a method that `_scales_itself`."""
        return None

    def _fitted(self) -> placing.Results | None:
        """Return the fitted rows' results if the fit itself gave them. Else they are placed."""
        return None

    def _names_of(self, detail: str) -> np.ndarray | None:
        """Return what a table shows for a detail's codes, or calls its columns, if not numbers."""
        return None

    def _holds_rows(self) -> bool:
        """Tell whether the model includes some of the rows that it was fitted on."""
        return False

    def _projects(self) -> bool:
        """Tell whether placing a row is one product with the model's axes, or less."""
        return False

    def open_files(self, files: list[Any], options: dict[str, Any]) -> RowSource | None:
        """Return input files as rows, if the method reads them itself and not through `ingest`."""
        return None

    @property
    def takes_matrix(self) -> bool:
        """Whether rows are given by their values against the fitted rows, and not by features."""
        return getattr(self, "metric", None) == "precomputed"

    def check_parameters(self) -> None:
        """Refuse parameter values that no data could make right."""
        for name, parameter in self._parameters.items():
            parameter.check(name, getattr(self, name))

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Fit the map to the rows of `X`.

        `X` is an array, a data frame, a sparse matrix, a Dask or Zarr array, a list of SMILES, a
        dataset, or the path of a dataset or of a file. Only a supervised method reads `y`: a value
        for each row, or the name of a column of `X`. `options` say how a file or a frame is read,
        as for `salsa_dr.ingest`: `columns=["a", "b"]`, for instance, names the features.
        """
        return self._fit(X, y, **options)

    def _fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        self.check_parameters()
        matrices = {name: options.pop(name, None) for name in self.matrices}
        if unknown := options.keys() - {"byte_order", *(one.name for one in fields(ReadOptions))}:
            raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")

        def run() -> dict[str, Any]:
            aside = targets.named(self.target, y)
            source, origin = open_for_fit(X, self.takes_matrix, aside, **options)
            given = {name: open_matrix(one) for name, one in matrices.items() if one is not None}
            given |= targets.open_target(self.target, y, source, origin, executor)
            identity = partial(self.identity, source, executor, **given)
            with checkpointing(self.checkpoint, identity) as checkpoint:
                return self.fit_rows(source, origin, executor, checkpoint, **given)

        with current_executor(X) as executor:
            self._adopt(executor.lead(run))
        return self

    def fit_rows(
        self,
        source: RowSource,
        origin: Origin,
        executor: Executor,
        checkpoint: Checkpoint,
        **given: Any,
    ) -> dict[str, Any]:
        """Fit, as the driver, and return the fitted state."""
        record = RunRecord(executor, f"fit {self.name}")
        solver = self._prepared(source, executor)
        scaled = solver._standardizer.rows(source) if solver._standardizer else source
        solve = partial(solver._solve, scaled, executor, checkpoint, **given)
        fitted = solver._with(checkpoint.remember("model", solve))
        placer, results = fitted._placer(source.form, ("embedding", *self.kept)), fitted._fitted()
        shape = len(source), (results["embedding"].shape[1] if results else fitted._width(source))
        if results is None and (source.in_memory or maps.is_small(shape)):
            results = fitted._gather(placer, shape[1], source, executor)
        embedding: Any
        if results is None:
            pending = placing.PendingCoordinates(placer, source)
            embedding = LazyEmbedding(shape, pending)
            details: Any = {name: partial(pending, 0, len(source), name) for name in self.kept}
        else:
            embedding = results["embedding"].astype(np.float64, copy=fitted._fitted() is not None)
            placing.require_finite_coordinates(embedding)
            details = {name: results[name] for name in self.kept}
        rows = {"_embedding": embedding, "_details": details, "_stamp": stamp_of(source)}
        return fitted._state(source, origin, shape[1], record) | rows

    def _prepared(self, source: RowSource, executor: Executor) -> Self:
        """Return an unfitted copy that knows whether, and how, these rows are standardised."""
        solver, standardize = self._copy(), plain(getattr(self, "standardize", False))
        if compares_by := self._compares_by(source):
            parameter, name = compares_by
            log.info("The %s is %s.", parameter, name)
            if source.form == "bits" and getattr(self, parameter) == "auto" and name != "tanimoto":
                log.warning(
                    f"The rows hold only 0 and 1, but did not come as fingerprints, so the "
                    f"{parameter} is {name}. For fingerprints, give {parameter}='tanimoto' "
                    f"(--{parameter} tanimoto)."
                )
            if standardize is True and name not in (*SIGNED_MEASURES, FUNCTION):
                raise InputError(
                    f"standardize=True does not suit the {parameter} {name!r}. Leave it out, or "
                    f"give columns of numbers and another {parameter}."
                )
            if standardize == "auto" and name not in SIGNED_MEASURES:
                standardize = False
        solver.standardized_ = should_standardize(standardize, source, executor)
        if solver.standardized_ and not self._scales_itself:
            solver._standardizer = Standardizer.of(measure_rows(source, executor), source.form)
        return solver

    def _placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        """Return `_model_placer` for rows in the user's units, with its coordinates checked."""
        if standardizer := self._standardizer:
            placer = self._model_placer(standardizer.form_of(form), outputs)
            return partial(placing.checked, partial(standardizer.place, placer))
        return partial(placing.checked, self._model_placer(form, outputs))

    def _in_data_units(self, rows: np.ndarray) -> np.ndarray:
        """Return rows of the model's space in the user's units."""
        return self._standardizer.undo(rows) if self._standardizer else rows

    def scaled(self, rows: RowSource) -> RowSource:
        """Return rows from `open_like` in the space that the map was fitted in."""
        check_is_fitted(self)
        if not self.standardized_:
            return rows
        standardizer = self._standardizer or self._own_standardizer()
        return standardizer.rows(rows) if standardizer else rows

    def _seed(self, checkpoint: Checkpoint) -> int:
        """Return the seed of this fit, which a resumed fit keeps even without a `random_state`."""
        return checkpoint.remember("seed", partial(draw_seed, self.random_state))

    def _copy(self) -> Self:
        """Return an unfitted copy, with Python's numbers for NumPy's."""
        return type(self)(**{name: plain(value) for name, value in self.get_params().items()})

    def _with(self, model: Any) -> Self:
        """Return a copy that has `model`, so that a fit which fails changes nothing."""
        fitted = self._copy()
        fitted._model, fitted._settings = model, self._parameter_values()
        fitted.standardized_ = getattr(self, "standardized_", False)
        fitted._standardizer = self._standardizer
        return fitted

    def _width(self, source: RowSource) -> int:
        """Return how many coordinates the model gives a row."""
        placed = self._placer(source.form, ("embedding",))(source.read(0, 1), 0)
        return int(placed["embedding"].shape[1])

    def _state(
        self, source: RowSource, origin: Origin, width: int, record: RunRecord
    ) -> dict[str, Any]:
        """Return the fitted state, without the rows' results."""
        about = {"path": origin.dataset, "identity": origin.identity, "shape": list(source.shape)}
        return {
            "_model": self._model,
            "standardized_": self.standardized_,
            "_standardizer": self._standardizer,
            "_origin": origin,
            "_settings": self._parameter_values(),
            "_embedding": None,
            "_details": {},
            "_n_features_out": width,
            "n_features_in_": source.shape[1],
            "features_": source.features,
            "run_": record.finish(self._parameter_values(), about),
        }

    def _adopt(self, state: dict[str, Any]) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)
        self.n_components_ = self._n_features_out
        self.__dict__.update(self._results())
        if names := (self.features_ or {}).get("columns"):
            self.feature_names_in_ = np.array(names, object)

    _model: Model
    _n_features_out: int
    _stamp: str | None
    _origin: Origin
    _settings: dict[str, Any]
    _embedding: np.ndarray | LazyEmbedding | None
    _details: dict[str, np.ndarray | Callable[[], np.ndarray]]
    features_: dict[str, Any] | None
    n_features_in_: int
    run_: dict[str, Any]

    @property
    def embedding_(self) -> Any:
        """The fitted rows' coordinates. Beyond two million rows they are read on demand."""
        check_is_fitted(self)
        if (embedding := self._embedding) is None:
            raise AttributeError(f"{_NO_ROWS} Use transform.")
        if isinstance(embedding, LazyEmbedding) and maps.is_small(embedding.shape):
            self._embedding = embedding[:]
        return self._embedding

    def _detail(self, name: str) -> np.ndarray:
        """Return one of the results that are `kept` for each fitted row."""
        check_is_fitted(self)
        if self._embedding is None:
            raise AttributeError(f"{_NO_ROWS} Use transform_details.")
        if callable(values := self._details[name]):
            values = self._details[name] = values()
        return np.asarray(values, np.float64)

    def row_labels(self) -> list[str] | None:
        """Return the fitted rows' ids, if the input had any."""
        check_is_fitted(self)
        labels: Any = self._origin.labels
        if labels is None and (self._origin.held or self._origin.records):
            ids = (self._origin.held or Records(self._origin.records or "")).ids
            labels = ids if ids.type == "text" else None
        return None if labels is None else list(labels)

    def annotations(self) -> Records:
        """Return the fitted rows' ids, SMILES and other columns, through the map's dataset."""
        check_is_fitted(self)
        records = copy.copy(self._origin.annotations())
        features = set((self.features_ or {}).get("columns") or ())
        records.columns = {k: v for k, v in records.columns.items() if k not in features}
        return records

    def was_fitted_on(self, X: Any) -> bool:
        """Tell whether `embedding_` holds the coordinates of the rows `X`.

        A dataset is known by its hash. Other rows are known by their number and a sample of them.
        """
        check_is_fitted(self)
        if self._embedding is None:
            return False
        source = self.open_like(X)
        if (identity := getattr(source, "identity", None)) and self._origin.identity:
            return bool(identity == self._origin.identity)
        return self._stamp == stamp_of(source)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit the map, and return the rows' coordinates."""
        return np.array(self.fit(X, y, **options).embedding_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of any rows, (n_rows, n_components). Each is placed by itself."""
        return self._place(X, "embedding")["embedding"].astype(np.float64, copy=False)

    def transform_details(self, X: Any) -> dict[str, np.ndarray]:
        """Return each row's "embedding", and the other results that `details` names."""
        return self._place(X, "embedding", *self.details)

    def _place(self, X: Any, *outputs: str) -> placing.Results:
        def gather(rows: RowSource, executor: Executor) -> placing.Results:
            placer = self._placer(rows.form, outputs)
            return self._gather(placer, self._n_features_out, rows, executor)

        return self._on_rows(X, gather)

    def _gather(
        self, placer: placing.Placer, width: int, rows: RowSource, executor: Executor
    ) -> placing.Results:
        light = self._projects() and width <= _MOST_LIGHT_AXES
        with executor.for_light_work(rows) if light else nullcontext(executor) as chosen:
            return placing.gather(chosen, placer, rows)

    def _mean(self, X: Any, output: str) -> float:
        """Return the mean of one result over the rows. Memory does not grow with them."""

        def mean(rows: RowSource, executor: Executor) -> float:
            total = partial(placing.summed, self._placer(rows.form, (output,)), output)
            with executor.load(rows, keep=False) as loaded:
                return float(executor.map_reduce(total, loaded)) / len(rows)

        return self._on_rows(X, mean)

    def _on_rows(self, X: Any, work: Callable[[RowSource, Executor], Result]) -> Result:
        """Run `work` as the driver, on the rows of `X`."""
        check_is_fitted(self)
        with current_executor(X) as executor:
            return executor.lead(lambda: work(self.open_like(X), executor))

    def open_like(self, X: Any) -> RowSource:
        """Return `X`, in its own units, as rows with the map's features; or refuse."""
        columns = (self.features_ or {}).get("columns")
        source = (
            aligned_to(open_matrix(X), columns)
            if self.takes_matrix
            else open_rows(X, like=self.features_)
        )
        if source.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {source.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns it was fitted on."
            )
        if not len(source):
            raise InputError("X has no rows. Give at least one.")
        return source

    def _parameter_values(self) -> dict[str, Any]:
        return {name: as_json(getattr(self, name)) for name in self._parameters}

    def identity(self, source: RowSource, executor: Executor, **given: Any) -> list[Any]:
        """Return JSON that tells this fit from any other, for its checkpoint."""
        contents = {name: content_of(one, executor) for name, one in {"X": source, **given}.items()}
        functions = [value for value in self.get_params().values() if callable(value)]
        code = hashlib.sha256(cloudpickle.dumps(functions)).hexdigest()
        return [
            __version__,
            self.name,
            self._parameter_values(),
            list(source.shape),
            contents,
            code,
        ]

    def save(self, path: PathLike, *, model_only: bool = False, overwrite: bool = False) -> None:
        """Write the map to a Zarr store, which `salsa_dr.load` opens.

        Parameters
        ----------
        model_only : bool
            Leave out the coordinates, the ids and the way to the dataset. A method that places new
            rows against fitted ones refuses, since it cannot do without them.
        overwrite : bool
            Replace a map at `path`, once the new one is whole.
        """
        check_is_fitted(self)
        if model_only and self._holds_rows():
            raise InputError(
                f"{type(self).__name__} places new rows against fitted ones, so its model holds "
                "rows and model_only=True cannot leave them out. Save the whole map, or use a "
                "method whose model holds none, such as GTM."
            )

        def run() -> None:
            dataset = None if self._origin.owned else self._origin.dataset
            with staged(path, uuid.uuid4().hex, overwrite, maps.MAP, inputs=dataset) as stage:
                about = self.write(executor, stage.path, path, Checkpoint(), model_only)
                stores.mark_complete(stage.path, maps.MAP, about)

        with current_executor() as executor:
            executor.lead(run)
        if isinstance(self._embedding, LazyEmbedding) and not model_only:
            self.__dict__.update(self._stored_rows(MapStore(path)))

    def write(
        self,
        executor: Executor,
        path: str,
        output: PathLike,
        checkpoint: Checkpoint,
        model_only: bool = False,
    ) -> dict[str, Any]:
        """Write the map's arrays at `path`, bound for `output`, and return its description."""
        model: object = self._model
        if self._standardizer:
            model = StandardizedModel(self._standardizer, model)
        about = {
            "method": self.name,
            "parameters": self._settings,
            "n_features": self.n_features_in_,
            "n_components": self._n_features_out,
            "features": self.features_,
            "id_column": self._origin.id_column,
            "standardized": self.standardized_,
            # A solver's flags and counts may be NumPy's, which JSON does not take.
            "results": {name: plain(value) for name, value in self._headlines().items()},
            "model": maps.write_model(path, model),
        }
        if model_only or self._embedding is None:
            return about | {"shape": None, "dataset": None, "run": self.run_ | {"input": None}}
        if isinstance(self._embedding, np.ndarray):
            with np.errstate(over="ignore"):
                placing.require_finite_coordinates(self._embedding.astype(np.float32))
        place = path, paths.absolute(output)
        pending = isinstance(getattr(self._embedding, "read", None), placing.PendingCoordinates)
        details = {} if pending else {name: self._detail(name) for name in self.kept}
        rows = saving.write_rows(
            executor, *place, self._embedding, self._origin, checkpoint, details=details
        )
        return about | rows | {"run": self.run_, "stamp": self._stamp}

    @classmethod
    def _stored_rows(cls, store: MapStore) -> dict[str, Any]:
        details = {name: partial(store.detail, name) for name in cls.kept}
        return {"_embedding": store.embedding(), "_details": details}

    @classmethod
    def from_store(cls, store: MapStore) -> Self:
        settings, model, standardizer = store.about["parameters"], store.model(), None
        if isinstance(model, StandardizedModel):
            model, standardizer = model.model, model.standardizer
        if "standardize" in cls._parameters:  # a map that does not name it was fitted without
            settings = {"standardize": False} | settings
        estimator = cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()})
        state = {
            "_model": model,
            "standardized_": store.about.get("standardized", bool(settings.get("standardize"))),
            "_standardizer": standardizer,
            "_origin": store.origin,
            "_settings": settings,
            "_stamp": store.about.get("stamp"),
            **cls._stored_rows(store),
            "_n_features_out": store.about["n_components"],
            "n_features_in_": store.about["n_features"],
            "features_": store.about["features"],
            "run_": store.about["run"],
        }
        estimator._adopt(state)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.takes_matrix
        tags.input_tags.pairwise = self.takes_matrix
        tags.target_tags.required = self.target is not None
        return tags
