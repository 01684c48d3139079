"""Several maps of the same rows, beside those rows' features under one metric."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from salsa_dr.analysis.maps.joining import as_keys
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import open_map_rows, stem
from salsa_dr.analysis.maps.subjects import coordinates_of, features_of, open_model, own_metric
from salsa_dr.analysis.scores.spaces import MatrixQueryDistances, QueryDistances
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.matrices import open_matrix
from salsa_dr.metrics.choice import function_of, metric_name
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.metrics import FORMULAS, PortableFunction
from salsa_dr.storage import maps as map_stores
from salsa_dr.storage import stores
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.subsets import subset


@dataclass(frozen=True)
class AlignedMaps:
    """Maps, and the `features` (or matrix) of the first one's rows.

    `rows` holds, for each map, the sorted numbers of its rows that count; None stands for all.
    """

    names: list[str]
    maps: list[MapRows]
    features: Any
    metric: str
    function: PortableFunction | None
    rows: list[np.ndarray | None]

    def __len__(self) -> int:
        return len(self.maps[0] if self.rows[0] is None else self.rows[0])

    @property
    def slow(self) -> bool:
        """Whether no compiled kernel computes the metric."""
        return self.metric not in (*FORMULAS, "precomputed")

    @property
    def row_bytes(self) -> int:
        return int(getattr(self.features, "row_bytes", 8))

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """Return the numbers on the first map of some of the rows that count."""
        return rows if self.rows[0] is None else self.rows[0][rows]

    def among(self, rows: np.ndarray | None) -> "AlignedMaps":
        """Count only those that are among the first map's `rows`."""
        if rows is None:
            return self
        places = rows if self.rows[0] is None else np.flatnonzero(np.isin(self.rows[0], rows))
        return replace(self, rows=[places if one is None else one[places] for one in self.rows])

    def described(self, label: Any) -> MapRows:
        """Return a map whose rows are the first one's, with the column `label` if any has it."""
        alike = (one for one in self.maps if len(one) == len(self.maps[0]))
        return next(
            (one for one in alike if isinstance(label, str) and label in one.named), self.maps[0]
        )

    def own_features(self, placed: MapRows) -> RowSource:
        return subset(features_of(placed, "A likelihood"), self.rows[self.maps.index(placed)])

    def spaces(self, executor: Executor, queries: np.ndarray) -> list[QueryDistances]:
        """Return the data's space and then each map's, with those rows as their queries."""
        data: QueryDistances
        if isinstance(matrix := self.features, np.ndarray):
            rows = self.rows[0]
            data = MatrixQueryDistances.of_matrix(
                matrix if rows is None else matrix[np.ix_(rows, rows)], queries
            )
        else:
            source = subset(self.features, self.rows[0])
            data = QueryDistances.of(executor, source, queries, self.metric, self.function)
        drawn = (
            subset(coordinates_of(one), rows)
            for one, rows in zip(self.maps, self.rows, strict=True)
        )
        return [data, *(QueryDistances.of(executor, one, queries, "euclidean") for one in drawn)]


def line_up(
    executor: Executor, given: Any, data: Any, metric: Any, annotate: Any, on: str | None
) -> AlignedMaps:
    """Open `given`, a list or a dict of maps, on `data` or else on the first one's rows."""
    sources = list(given.values() if isinstance(given, Mapping) else given)
    if not sources:
        raise InputError("There is no map to score. Give at least one.")
    opened: dict[int, MapRows] = {}
    for number in sorted(range(len(sources)), key=lambda n: not _is_ours(sources[n])):
        opened[number] = _beside(sources[number], data, [*opened.values()], metric)
    placed = [opened[number] for number in range(len(sources))]
    placed[0] = open_map_rows(placed[0], annotate=annotate, on=on)

    models = [one.model for one in placed if one.model is not None]
    as_fitted = metric == "auto"
    metric = own_metric(*models) if as_fitted else metric
    known = next((one for one in opened.values() if one.data is not None), placed[0])
    features: Any
    if metric == "precomputed":
        features, name = _square(executor, data, models), metric
    elif any(model.takes_matrix for model in models):
        raise InputError(
            "A map of a matrix is scored on dissimilarities: give metric='precomputed'."
        )
    else:
        features = subset(
            features_of(replace(known, data_rows=None), "Scoring"), placed[0].data_rows
        )
        name = metric_name(metric, features)
        if as_fitted and models and all(model.standardized_ for model in models):
            features = models[0].scaled(features)
    if len(features) != len(placed[0]):
        raise InputError(
            f"There are {len(placed[0]):,} rows on the map, and {len(features):,} of data."
        )

    rows: list[Any] = [None] * len(placed)
    if parts := [one.data_rows for one in placed if one.data_rows is not None]:
        shared = reduce(np.intersect1d, parts)
        rows = [
            shared if one.data_rows is None else np.searchsorted(one.data_rows, shared)
            for one in placed
        ]
    names = [*map(str, given)] if isinstance(given, Mapping) else _names(sources, placed)
    return AlignedMaps(names, placed, features, name, function_of(metric), rows)


def _is_ours(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        return stores.store_kind(source) in (map_stores.MAP, map_stores.PLACEMENT)
    return hasattr(source, "open_like") or getattr(source, "model", None) is not None


def _beside(source: Any, data: Any, earlier: list[MapRows], metric: Any) -> MapRows:
    """Open a map on the rows of those opened `earlier`. A file is fingerprinted only once."""
    first = next((one for one in earlier if one.data is not None), None)
    if not _is_ours(source):
        matrix = metric == "precomputed" or any(
            getattr(one.model, "takes_matrix", 0) for one in earlier
        )
        return open_map_rows(source, None if matrix else first.data if first else data)
    if data is not None:
        read = first and first.folder and open_model(source).features_ == first.model.features_
        return open_map_rows(source, first.data if read else data)  # type: ignore[union-attr]
    placed = open_map_rows(source)
    if earlier and not _same_rows(placed, earlier[0]):
        raise InputError(
            f"The maps hold different rows ({len(earlier[0]):,} and {len(placed):,}). Give the "
            "rows to place on all of them: --data, or data= in Python."
        )
    return placed


def _same_rows(one: MapRows, other: MapRows) -> bool:
    if len(one) != len(other):
        return False
    mine, theirs = (
        getattr(getattr(p.model, "_origin", None), "identity", None) for p in (one, other)
    )
    if mine and mine == theirs:
        return True
    if mine and theirs and one.model.features_ == other.model.features_ and one.ids.type != "text":
        return False  # row numbers say nothing, and the features differ
    spans = ((n, n + PIECE_ROWS) for n in range(0, len(one), PIECE_ROWS))
    return all(
        as_keys(one.ids.arrow(*span)).equals(as_keys(other.ids.arrow(*span))) for span in spans
    )


def _names(sources: list[Any], placed: list[MapRows]) -> list[str]:
    names = [
        stem(s) if isinstance(s, str | os.PathLike) else p.name
        for s, p in zip(sources, placed, strict=True)
    ]
    return [
        f"{one} {names[: n + 1].count(one)}" if names.count(one) > 1 else one
        for n, one in enumerate(names)
    ]


def _square(executor: Executor, data: Any, models: list[Any]) -> np.ndarray:
    """Return a matrix of dissimilarities, read as the maps read theirs."""
    if data is None:
        raise InputError(
            "Scoring needs the matrix that was mapped. Give it: --data, or data= in Python."
        )
    reader = next((model for model in models if model.takes_matrix), None)
    matrix = reader.open_like(data) if reader else open_matrix(data)
    what = f"Scoring a matrix of {len(matrix):,} rows"
    require_memory(32 * len(matrix) ** 2, what, "Score a part of it, with its rows' coordinates.")
    if getattr(reader, "kernel", None) == "precomputed" and matrix.shape[1] == len(matrix):
        products = np.asarray(matrix.read_all(), np.float64)  # in the kernel's feature space
        squares = np.add.outer(products.diagonal(), products.diagonal()) - (products + products.T)
        return np.asarray(np.sqrt(squares.clip(0)), np.float32)
    settings = getattr(reader, "symmetrize", False), getattr(reader, "proximity", "auto")
    pairs = check_matrix(executor, matrix, None, *settings).pairs
    values, weights = pairs.square()
    if weights is not None and (weights + np.eye(len(weights), dtype=bool) == 0).any():
        raise InputError(
            "Ranks need every dissimilarity, and some are unknown. See the fit's stress_."
        )
    return values
