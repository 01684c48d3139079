"""What users can do with every method: fit it to any input, place rows, and save the map."""

import copy
import uuid
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_input
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base import placing, saving, targets
from salsa_dr.methods.base.fitted import FitState, RowResults, adopt, fitted_map
from salsa_dr.methods.base.fitting import fitting
from salsa_dr.methods.base.hooks import MethodHooks, Model
from salsa_dr.sklearn_bases import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from salsa_dr.storage import maps, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import LazyEmbedding, MapStore, Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Records
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import staged


class Method(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MethodHooks[Model]):
    """The base of every method's estimator. `MethodHooks` describes what a subclass writes."""

    def fit(self, X: RowsLike, y: object = None, **options: Any) -> Self:
        """Fit the map to the rows of `X`.

        Parameters
        ----------
        X : array, data frame, list of SMILES, dataset, or path
            Arrays may be sparse, or be Dask's or Zarr's. A path names a dataset, or any file that
            `salsa_dr.ingest` reads.
        y : array or str, default=None
            Only for a supervised method: a value for each row, or the name of a column of `X`.
        **options
            How a file or a frame is read, with the keywords of `salsa_dr.ingest`. For instance,
            `columns=["a", "b"]` names the features.

        Returns
        -------
        self
        """
        self._check_parameters()
        beside = {name: options.pop(name, None) for name in self._matrices}
        if unknown := options.keys() - {"byte_order", *(one.name for one in fields(ReadOptions))}:
            raise TypeError(f"fit() got an unexpected keyword argument {min(unknown)!r}")

        def run() -> FitState[Model]:
            source, origin = self._copy()._open_own(X, options), Origin()
            if source is None:
                aside = targets.named(self._target, y)
                source, origin = open_input(
                    X, like=self._features_like(), matrix=self._takes_matrix, aside=aside, **options
                )
            matrices = {name: open_matrix(one) for name, one in beside.items() if one is not None}
            with fitting(self, executor, source, origin, y=y, matrices=matrices) as (state, _):
                return state

        with current_executor(X) as executor:
            adopt(self, executor.lead(run))
        return self

    def fit_transform(self, X: RowsLike, y: object = None, **options: Any) -> np.ndarray:
        """Fit the map, and return the coordinates of its rows.

        Parameters
        ----------
        X : array, data frame, list of SMILES, dataset, or path
            The rows to map.
        y : array or str, default=None
            Only for a supervised method: a value for each row, or the name of a column of `X`.
        **options
            How a file or a frame is read, with the keywords of `salsa_dr.ingest`.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
        """
        return np.array(self.fit(X, y, **options).embedding_)

    def transform(self, X: RowsLike) -> np.ndarray:
        """Place rows on the map. A row's place does not depend on the other rows.

        Parameters
        ----------
        X : array, data frame, list of SMILES, dataset, or path
            Rows with the map's features. Molecules are given the map's fingerprint.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
        """
        return self._place(X, "embedding")["embedding"].astype(np.float64, copy=False)

    def transform_details(self, X: RowsLike) -> dict[str, np.ndarray]:
        """Place rows on the map, and add what else the method knows of each.

        Parameters
        ----------
        X : array, data frame, list of SMILES, dataset, or path
            Rows with the map's features.

        Returns
        -------
        dict of ndarray
            The coordinates under "embedding", and the results that the class's notes list.
        """
        return self._place(X, "embedding", *self._details)

    @property
    def embedding_(self) -> np.ndarray | LazyEmbedding:
        """The fitted rows' coordinates. Beyond two million rows they are read on demand."""
        return self._row_results("transform").embedding()

    def row_labels(self) -> list[str] | None:
        """Return the fitted rows' ids, or None if the input had none."""
        origin = fitted_map(self).origin
        if origin.labels is not None:
            return list(origin.labels)
        records = origin.held or (Records(origin.records) if origin.records else None)
        return records.ids[:].tolist() if records and records.ids.type == "text" else None

    def annotations(self) -> Records:
        """Return the fitted rows' `ids`, `smiles` and other `columns`, from the map's dataset."""
        records = copy.copy(fitted_map(self).origin.annotations())
        features = set(getattr(self, "feature_names_in_", ()))
        records.columns = {k: v for k, v in records.columns.items() if k not in features}
        return records

    def save(self, path: PathLike, *, model_only: bool = False, overwrite: bool = False) -> None:
        """Write the map to a Zarr store, which `salsa_dr.load` opens.

        Parameters
        ----------
        path : path or URL
            The store to write, such as "map.zarr".
        model_only : bool, default=False
            Leave out the coordinates, the ids and the way to the dataset. A method that places new
            rows against fitted ones refuses, since it cannot do without them.
        overwrite : bool, default=False
            Replace a map at `path`, once the new one is whole.
        """
        fitted = fitted_map(self)
        if model_only and self._holds_rows():
            raise InputError(
                f"{type(self).__name__} places new rows against fitted ones, so its model holds "
                f"rows and model_only=True cannot leave them out. {self._model_only_remedy}"
            )
        written = replace(fitted, rows=None) if model_only else fitted
        dataset = None if fitted.origin.owned else fitted.origin.dataset

        def run() -> None:
            with staged(path, uuid.uuid4().hex, overwrite, maps.MAP, inputs=dataset) as stage:
                about = saving.write_map(written, executor, stage, Checkpoint())
                stores.mark_complete(stage.path, maps.MAP, about)

        with current_executor() as executor:
            executor.lead(run)
        if written.rows and isinstance(written.rows.coordinates, LazyEmbedding):
            stored = RowResults.stored_in(MapStore(path), self._kept_details)
            self._state = replace(self._state, rows=stored)

    def _row_results(self, otherwise: str) -> RowResults:
        if (rows := fitted_map(self).rows) is None:
            raise AttributeError(
                "This model was saved without its rows, or saw them only in batches. "
                f"Use {otherwise}."
            )
        return rows

    def _detail(self, name: str) -> np.ndarray:
        """Return one of the `_kept_details` for each fitted row."""
        return self._row_results("transform_details").detail(name)

    def _place(self, X: RowsLike, *outputs: str) -> placing.Results:
        """Return the named results for each row of any input."""
        fitted = fitted_map(self)
        return fitted.on_rows(X, partial(fitted.place, outputs=outputs))

    def _mean(self, X: RowsLike, output: str) -> float:
        """Return the mean of one result over the rows. Memory does not grow with them."""

        def mean(rows: RowSource, executor: Executor) -> float:
            total = partial(placing.summed, self._placer(rows.form, (output,)), output)
            with executor.load(rows, keep=False) as loaded:
                return float(executor.map_reduce(total, loaded)) / len(rows)

        return fitted_map(self).on_rows(X, mean)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._takes_matrix
        tags.input_tags.pairwise = self._takes_matrix
        tags.target_tags.required = self._target is not None
        return tags
