"""What an analysis needs of rows on a map: their features, their GTM, and their values."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.columns import FeatureColumn
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.values.measurements import Census, class_names, measure
from salsa_dr.analysis.values.qualifiers import QualifiedColumn
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.methods.base.placing import PendingCoordinates, Placer
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.numerics.moments import LARGEST_VALUE
from salsa_dr.storage import maps
from salsa_dr.storage.chunks import CHUNK_ROWS
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.records import Column, MemoryColumn, by_chunk
from salsa_dr.storage.rows import Block, MemorySource, RowSource, Window
from salsa_dr.storage.subsets import DerivedRows, subset


def open_model(source: Any) -> Any:
    """Return a fitted estimator, given itself or the path of its store."""
    from sklearn.utils.validation import check_is_fitted

    from salsa_dr.loading import load

    model = load(source) if isinstance(source, str | os.PathLike) else source
    if not hasattr(model := model.model if isinstance(model, MapRows) else model, "open_like"):
        raise InputError("This needs a map that salsa-dr fitted: an estimator, or a store's path.")
    check_is_fitted(model)
    return model


def is_gtm(model: Any) -> bool:
    return isinstance(getattr(model, "_model", None), GTMModel)


def gtm_of(model: Any, what: str) -> GTMModel:
    """Return the model behind a GTM, which `what` cannot do without."""
    if not is_gtm(model):
        found = "another tool's" if model is None else f"made by {type(model).__name__}"
        raise InputError(f"{what} needs a GTM's nodes, and this map is {found}. Fit gtm.")
    fitted: GTMModel = model._model
    return fitted


def _only_here(path: Any) -> bool:
    """Tell a store that was made from a plain file, and that other machines cannot see."""
    return isinstance(path, str) and path.startswith(f"{tempfile.gettempdir()}/salsa-dr-")


class _SentInParts(Window):
    """Rows that only this machine can read. A part is read here when it is asked for, and sent."""

    def __init__(self, source: RowSource) -> None:
        super().__init__(source, 0, len(source))
        self.in_memory = True

    def part(self, start: int, stop: int) -> RowSource:
        return MemorySource(self.read(start, stop), self.features)

    def __reduce__(self) -> tuple[type, tuple[Block, dict[str, Any] | None]]:
        return MemorySource, (self.read_all(), self.features)


def shareable(rows: RowSource) -> RowSource:
    """Return rows in a form that every worker can read. Their `MapRows` must outlive them."""
    with current_executor() as executor:
        local = executor.engine == "threads"
    return _SentInParts(rows) if not local and _only_here(getattr(rows, "path", None)) else rows


def has_features(placed: MapRows) -> bool:
    """Tell whether the rows' features are known, or follow from the few SMILES that a map holds."""
    if getattr(placed.model, "takes_matrix", False):
        return False
    kind = getattr(placed.model, "features_", None) or {}
    held = bool(placed.smiles) and not placed.lost and kind.get("fingerprint") in COMPUTED
    return placed.data is not None or held


def features_of(placed: MapRows, what: str) -> RowSource:
    """Return the features of the rows on a map, which `what` cannot do without."""
    if placed.rows is not None:
        return shareable(placed.rows)
    if has_features(placed) and placed.data is None:
        placed.rows = placed.model.open_like(list(placed.smiles or ()))
        return shareable(placed.rows)
    if placed.data is None:
        remedy = "Give them too: data= in Python, and on the command line as --help shows."
        raise InputError(f"{what} needs the rows that were mapped. {placed.lost or remedy}")
    rows = placed.model.open_like(placed.data) if placed.model else open_rows(placed.data)
    return subset(shareable(rows), placed.data_rows)


def coordinates_of(placed: MapRows) -> RowSource:
    """Return the rows' coordinates as a source, which the workers read or compute themselves."""
    read, shape = getattr(placed.coordinates, "read", None), placed.coordinates.shape
    if isinstance(read, PendingCoordinates):
        source = shareable(read.source)
        return DerivedRows(
            [(source, partial(_embedding, read.placer))], shape[1], source.chunk_rows
        )
    if read is None or maps.is_small(shape):
        return MemorySource(np.asarray(placed.coordinates, np.float64))
    return _Stored(shape, read)


def _embedding(placer: Placer, block: Block, first_row: int) -> np.ndarray:
    return placer(block, first_row)["embedding"].astype(np.float64)


class _Stored(RowSource):
    form, chunk_rows = "dense", maps.PIECE_ROWS

    def __init__(self, shape: tuple[int, int], read: Callable[[int, int], np.ndarray]) -> None:
        self.shape, self.row_bytes, self._read = shape, 8 * shape[1], read

    def read(self, start: int, stop: int) -> np.ndarray:
        return self._read(start, stop).astype(np.float64)


def own_metric(*models: Any) -> Any:
    """Return the metric that the maps were fitted with, if they agree on one; else "auto"."""
    named = {
        "precomputed" if one.takes_matrix else getattr(one, "metric", "auto")
        for one in models
        if one is not None
    } - {"auto"}
    return named.pop() if len(named) == 1 else "auto"


class _SentCells(Column):
    """A copy of a column that the workers cannot read where it is."""

    def __init__(self, column: Column) -> None:
        self.cells, self.type = column.arrow(0, len(column)), column.type

    def __len__(self) -> int:
        return len(self.cells)

    def arrow(self, start: int, stop: int) -> pa.Array:
        return self.cells[start:stop]


class Observed(NamedTuple):
    """Some rows' values, NaN where missing. With `names`, they are indices into those.

    A row's side is 1 where the truth lies above its value, -1 where below, and else 0.
    """

    values: np.ndarray
    sides: np.ndarray
    names: list[str] | None = None


@dataclass(frozen=True)
class Values:
    """Reads a column as numbers on one scale, or as named classes. It goes to the workers."""

    name: str
    column: Column
    numeric: bool
    census: Census

    @classmethod
    def of(cls, placed: MapRows, given: Any, kind: str = "auto") -> "Values":
        """`given` is a column's name, or a value for each row. Every cell has its say."""
        if isinstance(given, str):
            name, column = given, placed.qualified(given)
        else:
            name = str(getattr(given, "name", None) or "value")
            column = given if isinstance(given, Column) else _held(given)
        if len(column) != len(placed):
            raise InputError(f"There are {len(column):,} values for {len(placed):,} rows.")
        qualified = isinstance(column, QualifiedColumn)
        in_wide_rows = isinstance(getattr(column, "cells", column), FeatureColumn)
        if any(map(_only_here, column.paths)) or (in_wide_rows and not column.paths):
            column = _SentCells(column)
        census = placed.census(column) if qualified or column.type == "text" else Census()
        if kind == "class":
            numeric = column.type != "text" and not census.counts["bounds"]
        else:
            numeric = column.type != "text" or census.holds_numbers
        if kind == "property" and not numeric:
            raise InputError(f"{name!r} holds text, not numbers. Take it as classes.")
        if numeric:
            census.require_one_scale(name)
            census.report(name)
        return cls(name, column, numeric, census if numeric else Census())

    def __call__(self, start: int, stop: int) -> Observed:
        return self.observe(self.column.arrow(start, stop))

    def exact_rows(self, executor: Executor) -> np.ndarray | None:
        """Return the numbers of the rows that have a value, and not a bound; None if all have."""
        starts = range(0, len(self.column), maps.PIECE_ROWS)
        exact = np.concatenate(list(self._spread(executor)(self._exact, starts)))
        return None if exact.all() else np.flatnonzero(exact)

    def _exact(self, start: int) -> np.ndarray:
        observed = self(start, start + maps.PIECE_ROWS)
        return np.asarray(~np.isnan(observed.values) & (observed.sides == 0))

    def at(self, executor: Executor, rows: np.ndarray) -> Observed:
        """Return the values of some rows, whose numbers are sorted."""
        parts = self._spread(executor)(self._cells, by_chunk(rows, CHUNK_ROWS))
        return self.observe(pa.concat_arrays(list(parts)))

    def _cells(self, group: tuple[int, int, np.ndarray]) -> pa.Array:
        return self.column.arrow(*group[:2]).take(group[2])

    def _spread(self, executor: Executor) -> Any:
        return executor.map if self.column.paths else map

    def observe(self, cells: pa.Array) -> Observed:
        if not self.numeric:
            words = class_names(cells).dictionary_encode()
            numbered = measure(words.indices)
            return Observed(numbered.values, numbered.relations, words.dictionary.to_pylist())
        read = measure(cells)
        if (np.abs(read.values) > LARGEST_VALUE).any():
            raise InputError(f"{self.name!r} holds a value beyond {LARGEST_VALUE:g}. Rescale it.")
        return Observed(read.values, np.sign(read.relations) * read.known)


def _held(values: Any) -> MemoryColumn:
    if np.ndim(values) != 1:
        raise InputError("Give the name of a column, or one value for each row.")
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError):
        cells = pa.array([None if v is None or v != v else str(v) for v in values])
    return MemoryColumn(cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells)
