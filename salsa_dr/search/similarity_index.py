"""Exact similarity search."""

import uuid
from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.extras import require_extra
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.declaration import DeclaredEstimator, estimator
from salsa_dr.methods.base.estimator import Method
from salsa_dr.methods.base.fitted import adopt
from salsa_dr.methods.base.fitting import state_of
from salsa_dr.methods.base.registry import METHODS
from salsa_dr.metrics.choice import RowMetric, choose_metric
from salsa_dr.metrics.forms import in_form
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.lists import NeighborLists, slices
from salsa_dr.parameters import Count, Range
from salsa_dr.search import gemini
from salsa_dr.search.answers import Pruning, Query, require_room
from salsa_dr.search.bounds import SKETCHES, sketch_name
from salsa_dr.search.full_rows import FullRows
from salsa_dr.search.index_inputs import open_indexed, open_queries, searched
from salsa_dr.search.index_model import INDEX, IndexModel, IndexState
from salsa_dr.search.index_plan import plan
from salsa_dr.search.windows import Windows, normalized
from salsa_dr.sklearn_bases import BaseEstimator
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import MemoryRecords, Records
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import staged

_QUERIES_AT_ONCE, _QUERY_VALUES = 16_384, 1 << 24


@estimator
class SimilarityIndex(DeclaredEstimator):
    """Exact range and nearest-neighbour search, by filter and refine (GEMINI).

    A structure finds the rows whose sketches are near a query's, and only those are compared in
    full. No sketch's distance exceeds the true one, so the answers are those of brute force.
    Fingerprints need no sketch: their counts of bits bound the Tanimoto distance.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds, unless it is told.
    radius : float, default=1.0
        How far `radius_neighbors` looks, unless it is told.
    metric : str or callable, default="auto"
        One of euclidean, tanimoto, hamming, cosine, manhattan, sqeuclidean, braycurtis, canberra,
        chebyshev, correlation, dice and jensenshannon. "auto" is Tanimoto for fingerprints, and
        else Euclidean. With a function of two rows, the data may be any objects, such as strings.
    sketch : str, estimator or None, default="auto"
        What stands for a row in the filter, under Euclidean distances: pca, dft, dct, haar, paa,
        fastmap or local-pca, by name or as an estimator of which a copy is fitted. "auto" tries
        principal components on a sample, and uses no sketch if they do not pay.
    n_components : int, default=None
        The sketch's width. By default "auto" chooses it, and a named sketch has 16.
    structure : {"auto", "scan", "kdtree", "rtree", "grid", "vptree"}, default="auto"
        How the sketches are searched, or without a sketch the rows. "vptree" serves any metric
        with the triangle inequality, and "scan" any at all. "rtree" needs the extra of that name.
    window : int, default=None
        Index every stretch of this length in the data, which is one long series or has one in each
        row. Queries are patterns, and answers are the places where their matches start.
    normalize : bool, default=False
        Give each row, window and query a mean of 0 and a variance of 1, to match shapes.

    Attributes
    ----------
    metric_ : str
        The name of the metric.
    structure_ : str
        The structure that was built.
    sketch_ : estimator or None
        The fitted sketch.
    n_samples_fit_ : int
        The number of rows or windows.
    pruning_ : Pruning
        What the last queries cost. Its `pruned` is the share of rows never compared in full.

    References
    ----------
    .. [1] C. Faloutsos, M. Ranganathan and Y. Manolopoulos, "Fast subsequence matching in
       time-series databases", SIGMOD, 1994.
    .. [2] F. Korn, N. Sidiropoulos, C. Faloutsos, E. Siegel and Z. Protopapas, "Fast nearest
       neighbor search in medical image databases", VLDB, 1996.
    .. [3] P. N. Yianilos, "Data structures and algorithms for nearest neighbor search in general
       metric spaces", SODA, 1993.

    Examples
    --------
    >>> index = SimilarityIndex().fit([[0, 0], [3, 4], [6, 8]])
    >>> distances, indices = index.kneighbors([[3, 0]], 2)
    >>> distances.tolist(), indices.tolist()
    ([[3.0, 4.0]], [[0, 1]])
    """

    n_neighbors: Count = 5
    _: KW_ONLY
    radius: Annotated[float, Range(0, finite=False)] = 1.0
    metric: RowMetric = "auto"
    sketch: str | BaseEstimator | None = "auto"
    n_components: Count | None = None
    structure: Literal["auto", "scan", "kdtree", "rtree", "grid", "vptree"] = "auto"
    window: Count | None = None
    normalize: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if isinstance(self.sketch, str) and sketch_name(self.sketch) not in ("auto", *METHODS):
            raise InputError(
                f"sketch must be one of auto, {', '.join(SKETCHES)}, None or an estimator, not "
                f"{self.sketch!r}."
            )
        if self.structure == "rtree":
            require_extra("rtree", "rtree", "structure='rtree'")

    def fit(self, X: RowsLike, y: object = None, **options: object) -> Self:
        """Index the rows of `X`.

        Parameters
        ----------
        X : array, data frame, dataset, list of SMILES or path
            An array is not copied, so it must not change afterwards. A dataset stays in its store.
        y : object, default=None
            Not used.
        **options
            The keywords of `salsa_dr.ingest` that say how a file or a frame is read.

        Returns
        -------
        self : SimilarityIndex
            The fitted index.
        """
        self._check_parameters()

        def run() -> IndexState:
            source, origin = open_indexed(X, self.window, callable(self.metric), **options)
            return self._copy()._build(source, origin, executor)

        with current_executor(X) as executor:
            return self._adopt(executor.lead(run))

    def _build(self, source: RowSource, origin: Origin, executor: Executor) -> IndexState:
        """Build the index, as the driver."""
        record = RunRecord(executor, "build index")
        rows = searched(source, self.window, self.normalize)
        is_derived = self.metric == "auto" and rows is not source
        metric = choose_metric("euclidean" if is_derived else self.metric, source)
        sketch = sketch_name(self.sketch) if isinstance(self.sketch, str) else self.sketch
        structure, bound = plan(
            rows,
            metric.name,
            executor,
            sketch=sketch,
            n_components=self.n_components,
            structure=self.structure,
        )
        model = IndexModel(metric.name, structure, self.window, self.normalize, bound)
        model = model.built(rows, metric, executor)
        settings = self._parameter_values() | {"sketch": getattr(sketch, "_name", sketch)}
        about = {"path": origin.dataset, "identity": origin.identity, "shape": list(source.shape)}
        return IndexState(model, source, origin, settings, record.finish(settings, about))

    def _adopt(self, state: IndexState) -> Self:
        model = state.model
        rows = searched(state.source, model.window, model.normalize)
        self._state = state
        self._rows = FullRows(rows, Metric(model.metric))
        self.metric_ = model.metric
        self.structure_ = model.structure
        self.n_samples_fit_ = len(rows)
        self.pruning_ = Pruning()
        self.run_ = state.run
        # A window's values are not the table's named columns.
        self._note_features(rows.shape[1], None if model.window else state.source.features)
        return self

    @property
    def sketch_(self) -> Method | None:
        """The fitted sketch, if the index has one."""
        check_is_fitted(self)
        bound = self._state.model.bound
        if bound is None or bound.method is None:
            return None
        sketch = bound.estimator()
        adopt(sketch, state_of(sketch, self._rows.source))
        return sketch

    def annotations(self) -> Records:
        """Return the indexed rows' ids, SMILES and other columns.

        Returns
        -------
        records : Records
            `records.ids[indices]` gives the ids of some answers.
        """
        check_is_fitted(self)
        origin = self._state.origin
        if origin.held is not None:
            return origin.held
        if origin.records:
            return Records(origin.records)
        return MemoryRecords(len(self._state.source), None, None, {})

    def kneighbors(
        self,
        X: RowsLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Find the nearest rows of each query. Rows at one distance are ordered by their content.

        Parameters
        ----------
        X : rows like the indexed ones, or one row, SMILES or pattern, default=None
            The queries. By default they are the indexed rows, and none is its own neighbour.
        n_neighbors : int, default=None
            How many rows to find. By default, the index's own `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances before the indices.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Nearest first. They are left out unless `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            The numbers of the rows, or where the matching windows start.
        """
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        self._parameters["n_neighbors"].check("n_neighbors", count)
        distances, indices = self._search(X, Query(count=int(count))).table()
        return (distances, indices) if return_distance else indices

    def radius_neighbors(
        self,
        X: RowsLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """Find the rows within a radius of each query.

        Parameters
        ----------
        X : rows like the indexed ones, or one row, SMILES or pattern, default=None
            The queries. By default they are the indexed rows, and none is its own neighbour.
        radius : float, default=None
            By default, the index's own `radius`. A row at the radius is included, and so is one
            that rounding alone puts beyond it (by a share of 1e-13).
        return_distance : bool, default=True
            Whether to return the distances before the indices.
        sort_results : bool, default=True
            Accepted as in scikit-learn. The answers are always sorted, nearest first.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            They are left out unless `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
            The numbers of the rows, or where the matching windows start.
        """
        radius = self.radius if radius is None else radius
        self._parameters["radius"].check("radius", radius)
        distances, indices = self._search(X, Query(radius=float(radius))).lists()
        return (distances, indices) if return_distance else indices

    def locate(self, indices: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Say where the matches of a pattern lie.

        Parameters
        ----------
        indices : array of int
            Answers of an index that has a `window`.

        Returns
        -------
        rows : ndarray
            The series that each match lies in.
        starts : ndarray
            Where in that series the match starts.
        """
        check_is_fitted(self)
        if self._state.model.window is None:
            raise InputError("This index has no window, so its answers are whole rows.")
        n_rows, length = self._state.source.shape
        return np.divmod(np.asarray(indices), n_rows if length == 1 else length)

    def _search(self, X: RowsLike | None, query: Query) -> NeighborLists:
        """Answer queries, and set `pruning_`."""
        check_is_fitted(self)
        source, model = self._state.source, self._state.model

        def run() -> gemini.Answers:
            rows = self._rows
            queries = rows.source if X is None else open_queries(X, source, model.window)
            rows.metric = rows.metric.with_function(self.metric)
            if not model.window:
                self._require_width(queries.shape[1])
            elif queries.shape[1] != model.window:  # the windows of that length are scanned
                rows = FullRows(searched(source, queries.shape[1], model.normalize), rows.metric)
            if query.count > (n_rows := len(rows) - (X is None)):
                raise InputError(
                    f"{query.count:,} neighbours are asked for, but there are only {n_rows:,} rows "
                    "to choose from. Ask for fewer."
                )
            require_room(query.count * len(queries))
            found, cost = gemini.all_of(self._in_turn(rows, queries, X is None, query, executor))
            if isinstance(rows.source, Windows):
                found = replace(found, indices=rows.source.starts(found.indices))
            return found, cost

        with current_executor(X) as executor:
            found, self.pruning_ = executor.lead(run)
        return found

    def _in_turn(
        self, rows: FullRows, queries: RowSource, own: bool, query: Query, executor: Executor
    ) -> Iterator[gemini.Answers]:
        """Answer a block of queries at a time. The index's `own` rows do not find themselves."""
        model = self._state.model
        step = max(1, min(_QUERIES_AT_ONCE, _QUERY_VALUES // queries.shape[1]))
        asked = replace(query, count=query.count and query.count + own)
        answer = model.answer if rows is self._rows else gemini.by_scan
        with progress.task("Searching", len(queries), "queries") as task:
            for band in slices(len(queries), step):
                block = queries.read(band.start, band.stop)
                rows.metric.check(block, band.start)
                block = normalized(block) if model.normalize and not own else block
                found, cost = answer(rows, executor, in_form(rows.source.form, block), asked)
                if own:
                    found = found.where(found.indices != found.owners + band.start)
                yield found.first(query.count) if own and query.count else found, cost
                task.advance(block.shape[0])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the index to a Zarr store, which `salsa_dr.load` opens.

        An index of a dataset refers to it by a relative path. Other rows are kept in the store.

        Parameters
        ----------
        path : path or URL
            Where to write the store.
        overwrite : bool, default=False
            Replace an index at `path`, once the new one is whole.
        """
        check_is_fitted(self)
        dataset = None if self._state.origin.owned else self._state.origin.dataset

        def run() -> None:
            with staged(path, uuid.uuid4().hex, overwrite, INDEX, inputs=dataset) as stage:
                self._state.write(executor, stage, self.n_samples_fit_)

        with current_executor() as executor:
            executor.lead(run)

    @classmethod
    def load(cls, path: PathLike, data: PathLike | None = None) -> Self:
        """Open a saved index.

        Parameters
        ----------
        path : path or URL
            The index's store.
        data : path or URL, default=None
            Where its dataset is now, if that has moved.

        Returns
        -------
        index : SimilarityIndex
            If its metric was a function, give that again with `set_params(metric=function)`.
        """
        state = IndexState.read(path, data)
        index = cls(**state.settings)
        index.metric = index.metric or "auto"  # a function is stored as None
        return index._adopt(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
