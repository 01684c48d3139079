"""What every method shares: scikit-learn's conventions, any input, engines, and saving."""

import hashlib
import tempfile
import uuid
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from salsa_dr import __version__
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.ingestion.ingest import ingest
from salsa_dr.ingestion.inputs import open_rows
from salsa_dr.ingestion.sources import as_paths, inputs_of, only_rows
from salsa_dr.methods import placing, saving
from salsa_dr.methods.parameters import Parameter, as_json
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.maps import LazyEmbedding, MapStore, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import Block, Form, MemorySource, RowSource, arrays_of
from salsa_dr.storage.staging import staged


class Method(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """An estimator whose fit gives one `storable` model, from which its results follow.

    A subclass declares `parameters`, and writes the four abstract methods.
    """

    name: ClassVar[str]
    parameters: ClassVar[dict[str, Parameter]]
    details: ClassVar[tuple[str, ...]] = ()  # what `transform --details` adds to the coordinates

    n_components: int
    checkpoint: PathLike | None

    @abstractmethod
    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Any:
        """Return the model of these rows."""

    @abstractmethod
    def _placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        """Return what gives a block's "embedding", or other named results for each row."""

    @abstractmethod
    def _results(self) -> dict[str, Any]:
        """Return the fitted attributes that follow from the model."""

    @abstractmethod
    def _headlines(self) -> dict[str, Any]:
        """Return the few results that `salsa-dr info` shows, as JSON."""

    def check_parameters(self) -> None:
        """Refuse parameter values that no data could make right."""
        for name, parameter in self.parameters.items():
            parameter.check(name, getattr(self, name))

    def fit(self, X: Any, y: None = None) -> Self:
        """Fit the map to the rows of `X`.

        `X` is an array, a data frame, a sparse matrix, a Dask or Zarr array, a list of SMILES, a
        dataset, or the path of a dataset or of a file.
        """
        self.check_parameters()

        def run() -> dict[str, Any]:
            source, origin = _open_for_fit(X)
            identity = partial(self.identity, source, executor)
            with checkpointing(self.checkpoint, identity) as checkpoint:
                return self.fit_rows(source, origin, executor, checkpoint)

        with current_executor(X) as executor:
            self._adopt(executor.lead(run))
        return self

    def fit_rows(
        self, source: RowSource, origin: Origin, executor: Executor, checkpoint: Checkpoint
    ) -> dict[str, Any]:
        """Fit, as the driver, and return the fitted state."""
        record = RunRecord(executor, f"fit {self.name}")
        fitted = type(self)(**self.get_params())
        fitted._model = checkpoint.remember(
            "model", partial(self._solve, source, executor, checkpoint)
        )
        placer = fitted._placer(source.form, ("embedding",))
        embedding: Any = LazyEmbedding(
            (len(source), self.n_components), placing.Pending(placer, source)
        )
        if source.in_memory or len(source) <= maps.MOST_EAGER_ROWS:
            embedding = placing.gather(executor, placer, source)["embedding"].astype(np.float64)
        about = {"path": origin.dataset, "identity": origin.identity, "shape": list(source.shape)}
        return {
            "_model": fitted._model,
            "_origin": origin,
            "_settings": self._parameter_values(),
            "_embedding": embedding,
            "_n_features_out": self.n_components,
            "n_features_in_": source.shape[1],
            "features_": source.features,
            "run_": record.finish(self._parameter_values(), about),
        }

    def _adopt(self, state: dict[str, Any]) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)
        self.__dict__.update(self._results())
        if names := (self.features_ or {}).get("columns"):
            self.feature_names_in_ = np.array(names, object)

    _model: Any
    _origin: Origin
    _settings: dict[str, Any]
    _embedding: np.ndarray | LazyEmbedding | None
    features_: dict[str, Any] | None
    n_features_in_: int
    run_: dict[str, Any]

    @property
    def embedding_(self) -> Any:
        """The fitted rows' coordinates. Beyond two million rows they are read on demand."""
        check_is_fitted(self)
        if (embedding := self._embedding) is None:
            raise AttributeError("This model was saved without its rows. Use transform.")
        if isinstance(embedding, LazyEmbedding) and len(embedding) <= maps.MOST_EAGER_ROWS:
            self._embedding = embedding[:]
        return self._embedding

    def annotations(self) -> Records:
        """Return the fitted rows' ids, SMILES and other columns, through the map's dataset."""
        check_is_fitted(self)
        return self._origin.annotations()

    def fit_transform(self, X: Any, y: None = None) -> np.ndarray:
        """Fit the map, and return the rows' coordinates."""
        return np.array(self.fit(X).embedding_)

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of any rows, (n_rows, n_components). Each is placed by itself."""
        return self._place(X, "embedding")["embedding"].astype(np.float64)

    def _place(self, X: Any, *outputs: str) -> placing.Results:
        def gather(rows: RowSource, executor: Executor) -> placing.Results:
            return placing.gather(executor, self._placer(rows.form, outputs), rows)

        return self._on_rows(X, gather)

    def _on_rows(self, X: Any, work: Callable[[RowSource, Executor], Result]) -> Result:
        """Run `work` as the driver, on the rows of `X`."""
        check_is_fitted(self)
        with current_executor(X) as executor:
            return executor.lead(lambda: work(self.open_like(X), executor))

    def open_like(self, X: Any) -> RowSource:
        """Return `X` as rows with the features that the map was fitted on, or refuse."""
        source = open_rows(X, like=self.features_)
        if source.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {source.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Give the columns it was fitted on."
            )
        if not len(source):
            raise InputError("X has no rows. Give at least one.")
        return source

    def _parameter_values(self) -> dict[str, Any]:
        return {name: as_json(getattr(self, name)) for name in self.parameters}

    def identity(self, source: RowSource, executor: Executor) -> list[Any]:
        """Return JSON that tells this fit from any other, for its checkpoint."""
        if (content := getattr(source, "identity", None)) is None:
            with executor.load(source, keep=False) as rows:
                content = executor.map_reduce(_hash_block, rows)
        return [__version__, self.name, self._parameter_values(), list(source.shape), content]

    def save(self, path: PathLike, *, model_only: bool = False, overwrite: bool = False) -> None:
        """Write the map to a Zarr store, which `salsa_dr.load` opens.

        Parameters
        ----------
        model_only : bool
            Leave out the coordinates, the ids and the way to the dataset.
        overwrite : bool
            Replace a map at `path`, once the new one is whole.
        """
        check_is_fitted(self)

        def run() -> None:
            if not self._origin.owned:
                saving.require_apart(paths.absolute(path), self._origin.dataset)
            with staged(path, uuid.uuid4().hex, overwrite, maps.MAP) as stage:
                about = self.write(executor, stage.path, path, Checkpoint(), model_only)
                stores.mark_complete(stage.path, maps.MAP, about)

        with current_executor() as executor:
            executor.lead(run)
        if isinstance(self._embedding, LazyEmbedding) and not model_only:
            self._embedding = MapStore(path).embedding()

    def write(
        self,
        executor: Executor,
        path: str,
        output: PathLike,
        checkpoint: Checkpoint,
        model_only: bool = False,
    ) -> dict[str, Any]:
        """Write the map's arrays at `path`, bound for `output`, and return its description."""
        about = {
            "method": self.name,
            "parameters": self._settings,
            "n_features": self.n_features_in_,
            "features": self.features_,
            "results": self._headlines(),
            "model": maps.write_model(path, self._model),
        }
        if model_only or self._embedding is None:
            return about | {"shape": None, "dataset": None, "run": self.run_ | {"input": None}}
        place = path, paths.absolute(output)
        rows = saving.write_rows(executor, *place, self._embedding, self._origin, checkpoint)
        return about | rows | {"run": self.run_}

    @classmethod
    def from_store(cls, store: MapStore) -> Self:
        settings = store.about["parameters"]
        estimator = cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()})
        state = {
            "_model": store.model(),
            "_origin": store.origin,
            "_settings": settings,
            "_embedding": store.embedding(),
            "_n_features_out": estimator.n_components,
            "n_features_in_": store.about["n_features"],
            "features_": store.about["features"],
            "run_": store.about["run"],
        }
        estimator._adopt(state)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def origin_of(source: RowSource, owned: bool = False) -> Origin:
    if not isinstance(source, Dataset):
        return Origin()
    return Origin(source.path, source.path, source.identity, owned)


def _open_for_fit(X: Any) -> tuple[RowSource, Origin]:
    """Open the rows. A plain file becomes a dataset in a temporary folder, to be saved later."""
    if as_paths(X) is None or only_rows(inputs_of(X, Options())) is not None:
        return (source := open_rows(X)), origin_of(source)
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    dataset = ingest(X, f"{folder.name}/data.zarr")
    if rejected := dataset.summary["rejected"]:
        warnings.warn(
            f"{rejected:,} of {dataset.summary['read']:,} records gave no row. The ids of the "
            "others are saved with the map; salsa_dr.ingest lists each rejection.",
            stacklevel=2,
        )
    weakref.finalize(origin := origin_of(dataset, owned=True), folder.cleanup)
    # Workers on other machines cannot see the folder, so they are sent the rows.
    return MemorySource(dataset.read(0, len(dataset)), dataset.features), origin


def _hash_block(block: Block, first_row: int) -> int:
    digest = hashlib.sha256(f"{first_row}".encode())
    for array in arrays_of(block):
        digest.update(array.dtype.str.encode())
        digest.update(np.ascontiguousarray(array).data)
    return int.from_bytes(digest.digest()[:16], "little")
