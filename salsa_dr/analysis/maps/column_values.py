"""A column of a map's rows as values to average or to predict: numbers on one scale, or classes."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.columns import FeatureColumn
from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.analysis.maps.row_sources import sample_rows
from salsa_dr.analysis.maps.series_column import SeriesLabels
from salsa_dr.chemistry.computed import ComputedColumn, properties_at
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.values.measurements import Census, class_names, measure
from salsa_dr.io.values.qualifiers import QualifiedColumn
from salsa_dr.numerics.moments import LARGEST_VALUE
from salsa_dr.storage import maps
from salsa_dr.storage.cells import as_text
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.records import Column, MemoryColumn, by_chunk

log = logging.getLogger(__name__)

OTHER = "other"
_COUNTED_ROWS = 200_000


class Observed(NamedTuple):
    """Some rows' values, NaN where missing. With `names`, they are indices into those.

    A row's side is 1 where the truth lies above its value, -1 where below, and else 0.
    """

    values: np.ndarray
    sides: np.ndarray
    names: list[str] | None = None


class Values:
    """Reads a column as numbers or as named classes, by what all its cells hold, on any worker.

    Parameters
    ----------
    given : a column's name, or a value for each row
    kind : "property" insists on numbers, and "class" takes bounds such as <20 for names
    sampled : whether only `at` will read values, so that a property is computed for those alone
    """

    def __init__(
        self, placed: MapRows, given: object, kind: str = "auto", sampled: bool = False
    ) -> None:
        if isinstance(given, str):
            self.name, column = given, placed.qualified(given)
        else:
            self.name = str(getattr(given, "name", None) or "value")
            column = given if isinstance(given, Column) else _in_memory(given)
        if len(column) != len(placed):
            raise InputError(f"There are {len(column):,} values for {len(placed):,} rows.")
        is_text = column.type == "text"
        needs_census = is_text or isinstance(column, QualifiedColumn)
        # Workers cannot read a temporary store, and one feature would take all the others along.
        is_feature = isinstance(getattr(column, "cells", column), FeatureColumn)
        needs_copy = placed.only_on_driver if column.paths else is_feature
        self.column: Column = column
        self._on_demand = False
        self._kept_classes: pa.Array | None = None
        if isinstance(column, ComputedColumn):
            # A structure that gave a fingerprint has every property, though perhaps no scaffold.
            self._on_demand = sampled and placed.smiles_were_read and not is_text
            # Few rows are too few blocks of features to keep all the workers busy.
            streams = column.paths and not needs_copy and len(column) > maps.MOST_EAGER_ROWS
            if not (self._on_demand or streams):
                cells = placed.take(np.arange(len(placed)), [column.name])
                self.column = MemoryColumn(cells[column.name])
        elif needs_copy:
            self.column = _CopiedColumn(column)
        census = placed.census(self.column) if needs_census else Census()
        if isinstance(column, SeriesLabels):
            self.numeric = False
        elif kind == "class":
            self.numeric = not is_text and not census.counts["bounds"]
        else:
            self.numeric = not is_text or census.holds_numbers
        if kind == "property" and not self.numeric:
            raise InputError(f"{self.name!r} holds text, not numbers. Take it as classes.")
        self.census = census if self.numeric else Census()
        self.census.require_one_scale(self.name)
        self.census.report(self.name)

    def keep_commonest(self, placed: MapRows, count: int) -> None:
        """Call all but the commonest classes "other", if there are more than `count` in all."""
        rows = sample_rows(len(placed), min(len(placed), _COUNTED_ROWS))
        names = class_names(as_text(placed.take(rows, [self.name])[self.name])).drop_null()
        tally = pa.table(names.value_counts().flatten(), ["name", "rows"])
        if len(tally) > count or len(rows) < len(placed):
            ranked = tally.sort_by([("rows", "descending"), ("name", "ascending")])
            self._kept_classes = ranked["name"][: count - 1].combine_chunks()
            log.info(f"All but the {count - 1} commonest of {self.name!r} count as {OTHER!r}.")

    def read(self, start: int, stop: int) -> Observed:
        return self._observe(self.column.arrow(start, stop))

    def at(self, executor: Executor, rows: np.ndarray) -> Observed:
        """Return the values of some rows, whose numbers are sorted."""
        if isinstance(column := self.column, ComputedColumn):
            values = properties_at(executor, column.smiles, [column.name], rows)
            return self._observe(values[column.name])
        parts = self._reader(executor).map(self._cells, by_chunk(rows, CHUNK_ROWS))
        return self._observe(pa.concat_arrays(list(parts)))

    def exact_rows(self, executor: Executor) -> np.ndarray | None:
        """Return the numbers of the rows that have a value, and not a bound; None if all have."""
        if self._on_demand:
            return None
        parts = self._reader(executor).map(self._are_exact, spans(len(self.column), PIECE_ROWS))
        exact = np.concatenate(list(parts))
        return None if exact.all() else np.flatnonzero(exact)

    def _reader(self, executor: Executor) -> Executor:
        return executor if self.column.paths else executor.on_driver

    def _are_exact(self, span: tuple[int, int]) -> np.ndarray:
        values, sides, _ = self.read(*span)
        return ~np.isnan(values) & (sides == 0)

    def _cells(self, group: tuple[int, int, np.ndarray]) -> pa.Array:
        start, stop, places = group
        return self.column.arrow(start, stop).take(places)

    def _observe(self, cells: pa.Array) -> Observed:
        if not self.numeric:
            names = class_names(as_text(cells) if pa.types.is_integer(cells.type) else cells)
            if self._kept_classes is not None:
                is_kept = pc.or_(pc.is_in(names, self._kept_classes), names.is_null())
                names = pc.if_else(is_kept, names, OTHER)
            words = names.dictionary_encode()
            numbered = measure(words.indices)
            return Observed(numbered.values, numbered.relations, words.dictionary.to_pylist())
        read = measure(cells)
        if (np.abs(read.values) > LARGEST_VALUE).any():
            raise InputError(f"{self.name!r} holds a value beyond {LARGEST_VALUE:g}. Rescale it.")
        return Observed(read.values, np.sign(read.relations) * read.known)


class _CopiedColumn(Column):
    """A copy in memory of any column, with its relations and units."""

    def __init__(self, column: Column) -> None:
        self.cells, self.type = column.arrow(0, len(column)), column.type

    def __len__(self) -> int:
        return len(self.cells)

    def arrow(self, start: int, stop: int) -> pa.Array:
        return self.cells[start:stop]


def _in_memory(values: Any) -> MemoryColumn:
    if np.ndim(values) != 1:
        raise InputError("Give the name of a column, or one value for each row.")
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):
        cells = pa.array([None if pd.isna(value) else str(value) for value in values])
    return MemoryColumn(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells)
