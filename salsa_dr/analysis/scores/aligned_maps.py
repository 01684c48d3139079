"""Several maps of the same rows, beside those rows' features under one metric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import cast

import numpy as np

from salsa_dr.analysis.arguments import is_path
from salsa_dr.analysis.maps.joining import as_keys
from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.analysis.maps.models import open_model
from salsa_dr.analysis.maps.opening import holds_coordinates, is_estimator, open_map_rows, stem
from salsa_dr.analysis.maps.row_sources import coordinates_of
from salsa_dr.analysis.scores.spaces import Space
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.types import RowsLike
from salsa_dr.methods.base.fitted import FittedMap
from salsa_dr.metrics.choice import MetricLike, choose_metric
from salsa_dr.metrics.matrix_checks import check_matrix
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.subsets import subset


@dataclass(frozen=True)
class AlignedMaps:
    """Maps, and the `features` (or matrix) of the first one's rows.

    `rows` holds, for each map, the sorted numbers of its rows that count; None stands for all.
    """

    names: list[str]
    maps: list[MapRows]
    features: RowSource | np.ndarray
    metric: Metric
    rows: list[np.ndarray | None]

    def __len__(self) -> int:
        return len(self.maps[0] if self.rows[0] is None else self.rows[0])

    @property
    def is_slow(self) -> bool:
        """Whether no compiled kernel computes the metric."""
        return self.metric.name not in (*FORMULAS, "precomputed")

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

    def described(self, label: object) -> MapRows:
        """Return a map whose rows are the first one's, with the column `label` if any has it."""
        first = self.maps[0]
        having = (one for one in self.maps if isinstance(label, str) and label in one.named)
        return next((one for one in having if len(one) == len(first)), first)

    def own_features(self, placed: MapRows) -> RowSource:
        return subset(placed.open_features("A likelihood"), self.rows[self.maps.index(placed)])

    def spaces(self, executor: Executor, queries: np.ndarray) -> list[Space]:
        """Return the data's space and then each map's, with those rows as their queries."""
        features, rows = self.features, self.rows[0]
        if isinstance(features, np.ndarray):
            matrix = features if rows is None else features[np.ix_(rows, rows)]
            data = Space.of_matrix(matrix, queries)
        else:
            data = Space.of(executor, subset(features, rows), queries, self.metric)
        drawn = map(subset, map(coordinates_of, self.maps), self.rows)
        return [data, *(Space.of(executor, one, queries, Metric("euclidean")) for one in drawn)]


def align_maps(
    executor: Executor, given: Mapping | Sequence, data: RowsLike | None, metric: MetricLike
) -> AlignedMaps:
    """Open a list or a dict of maps, on `data` or else on the first one's rows."""
    sources = list(given.values() if isinstance(given, Mapping) else given)
    if not sources:
        raise InputError("There is no map to score. Give at least one.")
    opened: dict[int, MapRows] = {}
    for number in sorted(range(len(sources)), key=lambda n: not _is_ours(sources[n])):
        opened[number] = _open_beside(sources[number], data, [*opened.values()], metric)
    placed = [opened[number] for number in range(len(sources))]

    models = [one.fitted for one in placed if one.fitted]
    as_fitted = metric == "auto"
    metric = _shared_metric(models) if as_fitted else metric
    features: RowSource | np.ndarray
    if metric == "precomputed":
        features, chosen = _square_matrix(executor, data, models), Metric("precomputed")
    elif any(model.takes_matrix for model in models):
        raise InputError(
            "A map of a matrix is scored on dissimilarities: give metric='precomputed'."
        )
    else:
        known = next((one for one in opened.values() if one.data is not None), placed[0])
        features = replace(known, data_rows=None).open_features("Scoring")
        features = subset(features, placed[0].data_rows)
        chosen = choose_metric(metric, features)
        if as_fitted and models and all(model.standardized for model in models):
            features = models[0].scaled(features)
    if len(features) != len(placed[0]):
        raise InputError(
            f"There are {len(placed[0]):,} rows on the map, and {len(features):,} of data."
        )

    rows: list[np.ndarray | None] = [None] * len(placed)
    if parts := [one.data_rows for one in placed if one.data_rows is not None]:
        shared = reduce(np.intersect1d, parts)
        rows = [
            shared if one.data_rows is None else np.searchsorted(one.data_rows, shared)
            for one in placed
        ]
    names = [*map(str, given)] if isinstance(given, Mapping) else _names(sources, placed)
    return AlignedMaps(names, placed, features, chosen, rows)


def _shared_metric(models: list[FittedMap]) -> MetricLike:
    """Return the metric that the maps were fitted with, if they agree on one; else "auto"."""
    named: set[MetricLike] = {
        "precomputed" if m.takes_matrix else getattr(m.estimator, "metric", "auto") for m in models
    }
    named.discard("auto")
    return named.pop() if len(named) == 1 else "auto"


def _is_ours(source: object) -> bool:
    return (
        holds_coordinates(source) or is_estimator(source) or bool(getattr(source, "fitted", None))
    )


def _open_beside(
    source: object, data: RowsLike | None, earlier: list[MapRows], metric: MetricLike
) -> MapRows:
    """Open a map on the rows of those opened `earlier`. A file is fingerprinted only once."""
    first = next((one for one in earlier if one.data is not None), None)
    if not _is_ours(source):
        if metric == "precomputed" or any(one.takes_matrix for one in earlier):
            return open_map_rows(source)
        return open_map_rows(source, first.data if first else data)
    if data is not None:
        if first and first.only_on_driver and open_model(source).features_ == first.spec:
            data = first.data
        return open_map_rows(source, data)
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
    mine, theirs = (p.fitted and p.fitted.origin.identity for p in (one, other))
    if mine and mine == theirs:
        return True
    if mine and theirs and one.spec == other.spec and one.ids.type != "text":
        return False  # row numbers say nothing, and the features differ
    return all(
        as_keys(one.ids.arrow(*span)).equals(as_keys(other.ids.arrow(*span)))
        for span in spans(len(one), PIECE_ROWS)
    )


def _names(sources: list[object], placed: list[MapRows]) -> list[str]:
    """Call maps by their files or their methods, and number those that would share a name."""
    names = [stem(s) if is_path(s) else p.name for s, p in zip(sources, placed, strict=True)]
    return [
        f"{one} {names[: n + 1].count(one)}" if names.count(one) > 1 else one
        for n, one in enumerate(names)
    ]


def _square_matrix(
    executor: Executor, data: RowsLike | None, models: list[FittedMap]
) -> np.ndarray:
    """Return a matrix of dissimilarities, read as the maps read theirs."""
    if data is None:
        raise InputError(
            "Scoring needs the matrix that was mapped. Give it: --data, or data= in Python."
        )
    reader = next((model for model in models if model.takes_matrix), None)
    matrix = cast(Matrix, reader.open_like(data)) if reader else open_matrix(data)
    what = f"Scoring a matrix of {len(matrix):,} rows"
    require_memory(32 * len(matrix) ** 2, what, "Score a part of it, with its rows' coordinates.")
    settings = reader.settings if reader else {}
    if settings.get("kernel") == "precomputed" and matrix.shape[1] == len(matrix):
        products = np.asarray(matrix.read_all(), np.float64)  # in the kernel's feature space
        squares = np.add.outer(products.diagonal(), products.diagonal()) - (products + products.T)
        return np.asarray(np.sqrt(squares.clip(0)), np.float32)
    symmetrize, proximity = settings.get("symmetrize", False), settings.get("proximity", "auto")
    pairs = check_matrix(executor, matrix, None, symmetrize, proximity).pairs
    values, weights = pairs.square()
    if weights is not None and (weights + np.eye(len(weights), dtype=bool) == 0).any():
        raise InputError(
            "Ranks need every dissimilarity, and some are unknown. See the fit's stress_."
        )
    return values
