"""What only some methods can do: map coordinates back, and learn from batches."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.objects import as_rows
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import FitState, adopt
from salsa_dr.methods.base.fitting import prepared, state_of
from salsa_dr.methods.base.hooks import Model
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.rows import Block, RowSource, to_dense

Restorer = Callable[[np.ndarray], np.ndarray]


class InvertibleMixin(Method[Model]):
    """A method that can say what row a position stands for."""

    @abstractmethod
    def _restorer(self) -> Restorer:
        """Return what turns a block of float64 coordinates into rows. It goes to the workers."""

    def inverse_transform(self, X: RowsLike) -> np.ndarray:
        """Return the row that each position on the map stands for.

        Parameters
        ----------
        X : array of shape (n_rows, n_components)
            Positions, such as those that `transform` returns.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            In the data's units.
        """
        check_is_fitted(self)
        points = as_rows(X)
        if points.shape[1] != self.n_components_:
            raise InputError(
                f"X has {points.shape[1]} columns, but the map has {self.n_components_} axes. "
                "Give what transform returns."
            )
        placer = partial(_restore, self._restorer())
        with current_executor(X) as executor:
            restored = executor.lead(partial(placing.gather, executor, placer, points))
        return self._in_data_units(restored["features"])


def _restore(restorer: Restorer, block: Block, first_row: int) -> placing.Results:
    require_finite(block, first_row)
    return {"features": restorer(np.asarray(to_dense(block), np.float64))}


class IncrementalMixin(Method[Model]):
    """A method that can learn from one batch of rows after another."""

    @abstractmethod
    def _update(self, model: Model | None, source: RowSource, executor: Executor) -> Model:
        """Return a new model that has also seen these rows. `model` is None at first."""

    def partial_fit(self, X: RowsLike, y: None = None) -> Self:
        """Learn from more rows, going on from any earlier `fit` or `partial_fit`.

        The model then describes no one set of rows, so it has no `embedding_`: use `transform`.

        Parameters
        ----------
        X : array, data frame, list of SMILES, dataset, or path
            The next batch of rows.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        model = getattr(self, "_model", None)

        def run() -> FitState[Model]:
            record = RunRecord(executor, f"partial_fit {self._name}")
            source = open_rows(X) if model is None else self._open_like(X)
            solver = prepared(self, source, executor) if model is None else self._with(model)
            state = state_of(solver._with(solver._update(model, source, executor)), source)
            about = {"path": None, "identity": None, "shape": list(source.shape)}
            state = replace(state, run=record.finish(state.settings, about))
            return state if model is None else replace(state, features=self.features_)

        with current_executor(X) as executor:
            adopt(self, executor.lead(run))
        return self
