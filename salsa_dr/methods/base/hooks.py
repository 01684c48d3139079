"""What a method's class writes: three abstract methods, and others that it may override."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Generic, Self, TypeVar

import cloudpickle
import numpy as np

from salsa_dr import __version__
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.hashing import content_of
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.matrices import aligned_to, open_matrix
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import DeclaredEstimator
from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.methods.base.targets import Target
from salsa_dr.parameters import Seed, as_json, draw_seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.labels import Labels
from salsa_dr.storage.maps import MapStore, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import Form, RowSource
from salsa_dr.storage.types import FeatureSpec

Model = TypeVar("Model")
Hooks = TypeVar("Hooks", bound="MethodHooks")


class MethodHooks(DeclaredEstimator, ABC, Generic[Model]):
    """The part of `Method` that a subclass writes, and that fitting and saving call.

    A fit gives one `storable` model, from which all results follow. A method with the parameter
    `standardize` is given standardised rows in `_solve` and `_model_placer` when that is due.

    Attributes
    ----------
    _name : str
        The method's name in commands and stores, as in the registry.
    _details : tuple of str
        The results for each row that `transform_details` gives beside the coordinates.
    _kept_details : tuple of str
        Those of them that a map stores for its fitted rows.
    _grouped_by : str or None
        The detail whose groups each have coordinates of their own, such as a cluster.
    _matrices : dict
        The matrices that `fit` takes by keyword and passes on to `_solve`, each with its help.
    _target : {"labels", "view"} or None
        What `fit` needs as `y`. `_solve` gets it as `Labels`, or as a second `RowSource`.
    _scales_itself : bool
        Whether `_solve` wants the raw rows, and scales them itself if `standardized_`. The model
        then has a `space`, whose `mean` and `scale` say how.
    _model_only_remedy : str
        What to do instead of saving only a model that `_holds_rows`.
    _model : Model
        What `_solve` returned.
    _settings : dict
        The parameters as JSON, as they were in the fit, whatever `set_params` did afterwards.
    _standardizer : Standardizer or None
        What turns the user's rows into the model's.
    """

    _name: ClassVar[str]
    _details: ClassVar[tuple[str, ...]] = ()
    _kept_details: ClassVar[tuple[str, ...]] = ()
    _grouped_by: ClassVar[str | None] = None
    _matrices: ClassVar[Mapping[str, str]] = {}
    _target: ClassVar[Target | None] = None
    _scales_itself: ClassVar[bool] = False
    _model_only_remedy = "Save the whole map, or use a method whose model holds none, such as GTM."

    random_state: Seed
    checkpoint: PathLike | None = None

    _model: Model
    _settings: dict[str, Any]
    _standardizer: Standardizer | None = None
    _state: Any  # a `FitState`, which `fitted_map` gives with its type
    _n_features_out: int
    standardized_: bool
    n_components_: int
    run_: dict[str, Any]

    # Fitting

    @abstractmethod
    def _solve(self, source: RowSource, executor: Executor, checkpoint: Checkpoint) -> Model:
        """Return the model of these rows."""

    def _set_attributes(self) -> None:
        """Set the public attributes that follow from the model, after a fit and on loading."""

    @abstractmethod
    def _headlines(self) -> dict[str, object]:
        """Return the few results that `salsa-dr info` shows, as JSON."""

    def _solved(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        **given: RowSource | Labels,
    ) -> Model:
        """Return the model that the checkpoint holds, or else solve for it."""
        solve = partial(self._solve, source, executor, checkpoint, **given)
        return checkpoint.remember("model", solve)

    def _fitted(self) -> placing.Results | None:
        """Return the fitted rows' results if the fit itself gave them. Else they are placed."""
        return None

    def _compares_by(self, source: RowSource) -> tuple[str, str] | None:
        """Return the parameter that chooses a metric or kernel, and its meaning for these rows."""
        return None

    def _identity(
        self, source: RowSource, executor: Executor, **given: RowSource | Labels
    ) -> object:
        """Return JSON that tells this fit from any other, for its checkpoint."""
        contents = {
            name: one.identity if isinstance(one, Labels) else content_of(one, executor)
            for name, one in {"X": source, **given}.items()
        }
        functions = [value for value in self.get_params().values() if callable(value)]
        code = hashlib.sha256(cloudpickle.dumps(functions)).hexdigest()
        return __version__, self._name, self._parameter_values(), source.shape, contents, code

    # Input

    @property
    def _takes_matrix(self) -> bool:
        """Whether rows are given by their values against the fitted rows, and not by features."""
        return getattr(self, "metric", None) == "precomputed"

    def _open_own(self, X: RowsLike, options: Mapping[str, object]) -> RowSource | None:
        """Return input that only this method can read, such as text, as rows; or else None."""
        return None

    def _features_like(self) -> FeatureSpec | None:
        """Return the features that a fit's input must have, if it builds on another map."""
        return None

    def _rows_to_map(
        self, source: RowSource, origin: Origin, executor: Executor, checkpoint: Checkpoint
    ) -> tuple[RowSource, Origin]:
        """Return the rows that the map is of, where those are not the rows of the input."""
        return source, origin

    def _open_like(self, X: RowsLike) -> RowSource:
        """Return `X`, in its own units, as rows with the map's features; or refuse."""
        if self._takes_matrix:
            columns = (self.features_ or {}).get("columns")
            source: RowSource = aligned_to(open_matrix(X), columns)
        else:
            source = open_rows(X, like=self.features_)
        self._require_width(source.shape[1])
        if not len(source):
            raise InputError("X has no rows. Give at least one.")
        return source

    # Placing rows

    @abstractmethod
    def _model_placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        """Return what gives a block's "embedding", or other named results for each row."""

    def _projects(self) -> bool:
        """Tell whether placing a row is one product with the model's axes, or less."""
        return False

    def _names_of(self, detail: str) -> np.ndarray | None:
        """Return what a table shows for a detail's codes, or calls its columns, if not numbers."""
        return None

    # Saving

    def _holds_rows(self) -> bool:
        """Tell whether the model includes some of the rows that it was fitted on."""
        return False

    def _storable_model(self) -> object:
        """Return the part of the model that a store keeps under "model"."""
        return self._model

    def _write_own(
        self, path: str, executor: Executor, checkpoint: Checkpoint, with_rows: bool
    ) -> Mapping[str, object]:
        """Write any more arrays into the store at `path`. Return JSON for its description."""
        return {}

    def _read_own(self, model: Model, store: MapStore) -> Model:
        """Return the stored model, joined by what `_write_own` wrote."""
        return model

    # For the hooks' own use

    def _placer(self, form: Form, outputs: tuple[str, ...]) -> placing.Placer:
        """Return `_model_placer` for rows in the user's units, with its coordinates checked."""
        if standardizer := self._standardizer:
            placer = self._model_placer(standardizer.form_of(form), outputs)
            return partial(placing.checked, partial(standardizer.place, placer))
        return partial(placing.checked, self._model_placer(form, outputs))

    def _in_data_units(self, rows: np.ndarray) -> np.ndarray:
        """Return rows of the model's space in the user's units."""
        return self._standardizer.undo(rows) if self._standardizer else rows

    def _attributes(self, *names: str) -> dict[str, object]:
        """Return fitted attributes as JSON, by their names without the final underscore."""
        return {name: as_json(getattr(self, f"{name}_")) for name in names}

    def _seed(self, checkpoint: Checkpoint) -> int:
        """Return the seed of this fit, which a resumed fit keeps even without a `random_state`."""
        return checkpoint.remember("seed", partial(draw_seed, self.random_state))

    def _with(self, model: Model) -> Self:
        """Return a copy that has `model`, so that a fit which fails changes nothing."""
        fitted = self._copy()
        fitted._model = model
        fitted._settings = self._parameter_values()
        fitted._standardizer = self._standardizer
        fitted.standardized_ = getattr(self, "standardized_", False)
        return fitted
