"""Exact similarity search."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from salsa_dr import old_parameters as declare
from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.methods.base.registry import METHODS
from salsa_dr.methods.sketches.pivot_method import measure_named
from salsa_dr.metrics.choice import METRIC, metric_name
from salsa_dr.metrics.measures import Measure, in_form
from salsa_dr.neighbors.lists import NeighborLists
from salsa_dr.parameters import as_json
from salsa_dr.search import gemini, index_stores
from salsa_dr.search.answers import Pruning, Query, require_room
from salsa_dr.search.bounds import SKETCHES, sketch_name
from salsa_dr.search.full_rows import FullRows
from salsa_dr.search.index_inputs import open_indexed, open_queries, searched
from salsa_dr.search.index_model import IndexModel
from salsa_dr.search.index_plan import plan
from salsa_dr.search.sketch_trees import STRUCTURES
from salsa_dr.search.windows import Windows, standardised
from salsa_dr.storage import stores
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import MemoryRecords, Records
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import plain
from salsa_dr.storage.staging import staged

_QUERIES_AT_ONCE, _QUERY_VALUES = 16_384, 1 << 24


def _is_sketch(value: Any) -> bool:
    named = isinstance(value, str) and sketch_name(value) in ("auto", *METHODS)
    return named or value is None or hasattr(value, "get_params")


class SimilarityIndex(BaseEstimator):
    """Exact range and nearest-neighbour search, by filter and refine (GEMINI).

    A structure finds the rows whose sketches are near a query's, and only those are compared in
    full. No sketch's distance exceeds the true one, so the answers are those of brute force.
    Fingerprints need no sketch: their counts of bits bound the Tanimoto distance.

    Parameters
    ----------
    n_neighbors, radius
        The defaults of `kneighbors` and `radius_neighbors`.
    metric : str or callable
        As for `MDS`. With a function, `X` may be a list of any objects, such as strings.
    sketch : "auto", None, a name or an estimator
        `PCA`, `DFT`, `DCT`, `Haar`, `PAA`, `FastMap` or `LocalPCA`, for Euclidean distances; a copy
        is fitted. "auto" tries principal components on a sample, and uses none if they do not pay.
    n_components : int, optional
        The sketch's width. By default "auto" chooses it, and a named sketch has 16.
    structure : "auto", "scan", "kdtree", "rtree", "grid" or "vptree"
        How the sketches are searched, or without a sketch the rows. "vptree" serves any metric
        with the triangle inequality, and "scan" any at all.
    window : int, optional
        Index every stretch of this length in `X`, which is one long series or has one in each row.
        Queries are patterns, and answers are the places where their matches start.
    normalize : bool
        Give each row, window and query a mean of 0 and a variance of 1, to match shapes.

    Attributes
    ----------
    metric_, structure_ : str
    sketch_ : the fitted sketch, or None
    n_samples_fit_ : int, the rows or windows
    pruning_ : what the last queries cost. `pruned` is the share of rows never compared in full.

    Examples
    --------
    >>> index = SimilarityIndex().fit([[0, 0], [3, 4], [6, 8]])
    >>> distances, indices = index.kneighbors([[3, 0]], 2)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    """

    _parameters: ClassVar[dict[str, declare.Parameter]] = {
        "n_neighbors": declare.whole("The nearest rows to find.", 1),
        "radius": declare.Parameter(
            "Find all rows within this distance.",
            "a number of at least 0",
            lambda radius: isinstance(radius, Real) and float(radius) >= 0,
            float,
        ),
        "metric": METRIC,
        "sketch": declare.Parameter(
            "What stands for a row in the filter.",
            f"one of auto, {', '.join(SKETCHES)}, None or an estimator",
            _is_sketch,
            str,
        ),
        "n_components": declare.optional(declare.whole("The sketch's width.", 1)),
        "structure": declare.choice("How the sketches are searched.", "auto", *STRUCTURES),
        "window": declare.optional(declare.whole("The length of the patterns to find.", 1)),
        "normalize": declare.flag("Match shapes, whatever their level and scale."),
    }
    _model: IndexModel
    _source: RowSource
    _origin: Origin
    _rows: FullRows
    _settings: dict[str, Any]
    features_: dict[str, Any] | None
    run_: dict[str, Any]

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        metric: Any = "auto",
        sketch: Any = "auto",
        n_components: int | None = None,
        structure: str = "auto",
        window: int | None = None,
        normalize: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.metric = metric
        self.sketch = sketch
        self.n_components = n_components
        self.structure = structure
        self.window = window
        self.normalize = normalize

    def check_parameters(self) -> None:
        """Refuse parameter values that no data could make right."""
        for name, parameter in self._parameters.items():
            parameter.check(name, getattr(self, name))

    def fit(self, X: Any, y: Any = None, **options: Any) -> Self:
        """Index the rows of `X`, which is anything that the other estimators take.

        An array is not copied, so it must not change afterwards. A dataset stays in its store.
        `options` say how a file or a frame is read, as for `salsa_dr.ingest`.
        """
        self.check_parameters()

        def run() -> dict[str, Any]:
            source, origin = open_indexed(X, self.window, callable(self.metric), **options)
            return self.fit_rows(source, origin, executor)

        with current_executor(X) as executor:
            return self._adopt(executor.lead(run))

    def fit_rows(self, source: RowSource, origin: Origin, executor: Executor) -> dict[str, Any]:
        """Build the index, as the driver, and return the fitted state."""
        record = RunRecord(executor, "build index")
        rows = searched(source, self.window, self.normalize)
        name = (
            "euclidean"
            if self.metric == "auto" and rows is not source
            else metric_name(self.metric, source)
        )
        measure = measure_named(name, self.metric)
        sketch = sketch_name(self.sketch) if isinstance(self.sketch, str) else self.sketch
        count = plain(self.n_components)
        chosen = plan(sketch, count, self.structure, rows, measure, executor)
        window = self.window and int(self.window)
        model = IndexModel(name, chosen.structure, window, bool(self.normalize), chosen.bound)
        model = model.built(rows, measure, executor)
        settings = {key: as_json(getattr(self, key)) for key in self._parameters}
        settings["sketch"] = sketch if isinstance(sketch, str | None) else sketch.name
        about = {"path": origin.dataset, "identity": origin.identity, "shape": list(source.shape)}
        return {
            "_model": model,
            "_source": source,
            "_origin": origin,
            "_settings": settings,
            "features_": source.features,
            "run_": record.finish(settings, about),
        }

    def _adopt(self, state: dict[str, Any]) -> Self:
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(state)
        model = self._model
        rows = searched(self._source, model.window, model.normalize)
        self._rows = FullRows(rows, Measure(model.metric))
        self.metric_, self.structure_, self.pruning_ = model.metric, model.structure, Pruning()
        self.n_samples_fit_, self.n_features_in_ = rows.shape
        if (names := (self.features_ or {}).get("columns")) and not model.window:
            self.feature_names_in_ = np.array(names, object)
        return self

    @property
    def sketch_(self) -> Any:
        check_is_fitted(self)
        if not (sketch := self._model.bound and self._model.bound.estimator()):
            return None
        rows = self._rows.source
        with current_executor() as executor:
            record = RunRecord(executor, f"fit {sketch.name}")
            sketch._adopt(sketch._state(rows, Origin(), sketch._width(rows), record))
        return sketch

    def annotations(self) -> Records:
        """Return the indexed rows' ids, SMILES and other columns: `.ids[indices]`, for one."""
        check_is_fitted(self)
        origin = self._origin
        if origin.records and origin.held is None:
            return Records(origin.records)
        return (
            MemoryRecords(len(self._source), None, None, {}) if origin.held is None else origin.held
        )

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and indices, (n_queries, n_neighbors), of the nearest rows.

        `X` is rows like the indexed ones, or one row, SMILES or pattern. Without it, the queries
        are the indexed rows, and none is its own neighbour. Rows at one distance are ordered by
        their content.
        """
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        self._parameters["n_neighbors"].check("n_neighbors", count)
        distances, indices = self.search(X, Query(count=int(count))).table()
        return (distances, indices) if return_distance else indices

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """Return the distances and indices of the rows within `radius`, an array for each query.

        They are always sorted, nearest first. A row at the radius is included, and so is one that
        rounding alone puts beyond it (by a share of 1e-13).
        """
        radius = self.radius if radius is None else radius
        self._parameters["radius"].check("radius", radius)
        found = self.search(X, Query(radius=float(radius)))
        distances, indices = (
            np.fromiter(np.split(values, found.starts[1:-1]), object, len(found))
            for values in (found.distances, found.indices)
        )
        return (distances, indices) if return_distance else indices

    def locate(self, indices: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the series that each match lies in, and where in it the match starts."""
        check_is_fitted(self)
        if self._model.window is None:
            raise InputError("This index has no window, so its answers are whole rows.")
        n_rows, length = self._source.shape
        return np.divmod(indices, n_rows if length == 1 else length)

    def search(self, X: Any, ask: Query) -> NeighborLists:
        """Answer queries, and set `pruning_`."""
        check_is_fitted(self)

        def run() -> gemini.Answers:
            like = self._source, self._model.window, self.features_
            queries = self._rows.source if X is None else open_queries(X, *like)
            self._rows.measure = measure_named(self._model.metric, self.metric)
            rows = self._rows_like(queries)
            if ask.count > (n_rows := len(rows) - (X is None)):
                raise InputError(
                    f"{ask.count:,} neighbours are asked for, but there are only {n_rows:,} rows "
                    "to choose from. Ask for fewer."
                )
            require_room(ask.count * len(queries))
            found, cost = gemini.all_of(self._in_turn(rows, queries, X is None, ask, executor))
            if isinstance(rows.source, Windows):
                found = replace(found, indices=rows.source.starts(found.indices))
            return found, cost

        with current_executor(X) as executor:
            found, self.pruning_ = executor.lead(run)
        return found

    def _rows_like(self, queries: RowSource) -> FullRows:
        """Return the indexed rows; or for patterns of another length, the windows of that."""
        if queries.shape[1] == self.n_features_in_:
            return self._rows
        windows = searched(self._source, queries.shape[1], self._model.normalize)
        return FullRows(windows, self._rows.measure)

    def _in_turn(
        self, rows: FullRows, queries: RowSource, own: bool, ask: Query, executor: Executor
    ) -> Iterator[gemini.Answers]:
        """Answer a block of queries at a time. The index's `own` rows do not find themselves."""
        step = max(1, min(_QUERIES_AT_ONCE, _QUERY_VALUES // queries.shape[1]))
        asked = replace(ask, count=ask.count and ask.count + own)
        answer = self._model.answer if rows is self._rows else gemini.by_scan
        with progress.task("Searching", len(queries), "queries") as task:
            for start in range(0, len(queries), step):
                block = queries.read(start, min(start + step, len(queries)))
                rows.measure.check(block, start)
                block = standardised(block) if self._model.normalize and not own else block
                found, cost = answer(rows, executor, in_form(rows.source.form, block), asked)
                if own:
                    found = found.where(found.indices != found.owners + start)
                yield found.first(ask.count) if own and ask.count else found, cost
                task.advance(block.shape[0])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the index to a Zarr store, which `salsa_dr.load` opens.

        An index of a dataset refers to it by a relative path. Other rows are kept in the store.
        """
        check_is_fitted(self)

        def run() -> None:
            dataset = None if self._origin.owned else self._origin.dataset
            with staged(
                path, uuid.uuid4().hex, overwrite, index_stores.INDEX, inputs=dataset
            ) as stage:
                self.write(executor, stage.path, path)

        with current_executor() as executor:
            executor.lead(run)

    def write(self, executor: Executor, path: str, output: PathLike) -> None:
        """Write a whole store at `path`, bound for `output`."""
        model, bound = self._model, self._model.bound
        results: dict[str, Any] = {
            "metric": model.metric,
            "structure": model.structure,
            "sketch": bound and bound.method,
        }
        if bound and bound.method:
            results["sketch_width"] = len(bound.origin)  # type: ignore[arg-type]
        if model.window:
            results["windows"] = self.n_samples_fit_
        about = index_stores.write(executor, path, output, model, self._source, self._origin)
        about |= {"parameters": self._settings, "results": results, "run": self.run_}
        stores.mark_complete(path, index_stores.INDEX, about)

    @classmethod
    def load(cls, path: PathLike, data: PathLike | None = None) -> Self:
        """Open a saved index. `data` says where its dataset is now, if that has moved."""
        about, model, source, origin = index_stores.read(path, data)
        state = {
            "_model": model,
            "_source": source,
            "_origin": origin,
            "_settings": about["parameters"],
        }
        state |= {"features_": about["features"], "run_": about["run"]}
        settings = about["parameters"] | ({"metric": "auto"} if model.metric == "function" else {})
        return cls(**settings)._adopt(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
