"""The rows among which analogues are sought: those of a map, or rows that have none."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeAlias, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.arguments import ColumnLike, Tables
from salsa_dr.analysis.comparison.feature_space import FeatureSpace
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.opening import (
    holds_coordinates,
    is_estimator,
    open_map_rows,
    rows_without_map,
)
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.inputs import open_input
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.closeness import SIMILARITIES, Closeness
from salsa_dr.neighbors.nearest import Neighborhood, graph_in
from salsa_dr.neighbors.points import DistinctRows, gather_points
from salsa_dr.parameters import require
from salsa_dr.storage.checkpoints import Checkpoint, checkpointing
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import MemorySource, RowSource
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

# Reads the input, given the keywords `matrix` and `aside` of `open_input`.
Reader: TypeAlias = Callable[..., tuple[RowSource, Origin]]


def read_rows(
    read: Reader, column: ColumnLike | None, metric: MetricLike
) -> tuple[RowSource, Origin]:
    """Read rows whose features do not include the column of their values."""
    if metric == "precomputed":
        return read(matrix=True)
    if isinstance(column, str):
        with suppress(InputError):  # the column may be computed, or joined later
            return read(aside=[column])
    return read()


@dataclass(frozen=True)
class AnalogRows:
    """Rows with their ids and columns, their features or their matrix, and their metric."""

    placed: MapRows
    source: RowSource
    metric: Metric

    @classmethod
    def of(
        cls,
        data: Any,
        column: ColumnLike | None,
        metric: MetricLike,
        annotate: Tables,
        on: str | None,
    ) -> Self:
        require("metric", metric, MetricLike)
        opened: object = data
        if not (isinstance(data, MapRows) or is_estimator(data) or holds_coordinates(data)):
            opened = rows_without_map(data, read_rows(partial(open_input, data), column, metric)[0])
        placed = open_map_rows(opened, annotate=annotate, on=on)
        if not len(placed):
            raise InputError("The input has no rows. Give at least one.")
        if isinstance(placed.rows, Matrix):
            if graph_in(placed.rows) is not None:
                raise InputError("A sparse matrix leaves pairs out. Give a dense one.")
            return cls(placed, placed.rows, Metric("precomputed"))
        space = FeatureSpace(placed, metric, "Finding analogues")
        if isinstance(column, str) and placed.name_of(column) in placed.features:
            log.warning(
                f"{column!r} is one of the features, so rows that differ in it are less alike. "
                "Read the rows again with label_columns (--label-columns) to set it aside."
            )
        return cls(placed, space.rows, space.metric)

    @property
    def has_similarities(self) -> bool:
        return self.metric.name in SIMILARITIES

    def points(
        self, executor: Executor, checkpoint: Checkpoint, rows: np.ndarray | None = None
    ) -> DistinctRows:
        """Return the distinct ones of some sorted rows, by default of all."""
        return gather_points(subset(self.source, rows), executor, self.metric, checkpoint)

    def checkpointing(
        self, folder: PathLike | None, executor: Executor, closeness: Closeness, *chosen: np.ndarray
    ) -> AbstractContextManager[Checkpoint]:
        """Keep a checkpoint of a search of these rows, which may depend on some `chosen` ones."""

        def identity() -> list[object]:
            metric = cast(MetricLike, self.metric.function or self.metric.name)
            numbers = [MemorySource(rows[:, None]) for rows in chosen]
            search = Neighborhood(None, None, metric).identity(executor, self.source, *numbers)
            return [search, repr(closeness)]

        return checkpointing(folder, identity)

    def nearness(self, distances: np.ndarray) -> dict[str, np.ndarray]:
        """Return distances as a table's column: as similarities, where the metric has those."""
        if self.has_similarities:
            return {"similarity": (1 - distances).round(12)}
        return {"distance": distances}

    def rule(self, radius: float) -> dict[str, object]:
        """Return the metric's name and the threshold, as `similarity` or as `radius`."""
        if self.has_similarities:
            return {"metric": self.metric.name, "similarity": round(1 - radius, 12)}
        return {"metric": self.metric.name, "radius": radius}

    def names(self, rows: np.ndarray) -> pa.Table:
        """Return the ids of some rows, and their SMILES if they have any."""
        return self.placed.take(rows, ["id", "smiles"] if self.placed.smiles else ["id"])

    def ranks(self, rows: np.ndarray) -> np.ndarray:
        """Return the place of each of some rows in the order of their SMILES, then of their ids."""
        names = self.names(rows)
        keys = [(name, "ascending") for name in reversed(names.column_names)]
        return np.argsort(pc.sort_indices(names, keys).to_numpy())

    def one_of_each(self, rows: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """Choose one of the `rows` of each group, whatever their order; -1 for an empty group."""
        chosen = np.full(n_groups, -1)
        chosen[groups] = rows
        contested = np.bincount(groups, minlength=n_groups)[groups] > 1
        rows, groups = rows[contested], groups[contested]
        order = np.argsort(self.ranks(rows))
        numbers, firsts = np.unique(groups[order], return_index=True)
        chosen[numbers] = rows[order[firsts]]
        return chosen
