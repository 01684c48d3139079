"""Coordinates with their ids and columns, whichever method or tool made them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.annotating import JoinedColumn, Matches, join
from salsa_dr.analysis.maps.foreign import (
    StoredCoordinates,
)
from salsa_dr.analysis.maps.measured import Census, measure
from salsa_dr.analysis.maps.qualifiers import QualifiedColumn, Qualifiers, qualifiers_of
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.readers import names as naming
from salsa_dr.storage import maps
from salsa_dr.storage.chunks import CHUNK_ROWS, ChunkedArray
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.records import (
    Column,
    RecordNumbers,
    by_chunk,
)
from salsa_dr.storage.rows import Bits, Block, RowSource, to_dense
from salsa_dr.storage.serialization import pack
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

SCAN_ROWS = 4 * PIECE_ROWS
_READ_BYTES = 16 << 20


class ArrayColumn(Column):
    """A column of numbers that `read(start, stop)` gives."""

    type = "number"

    def __init__(
        self, n_rows: int, read: Callable[[int, int], np.ndarray], axis: Any = None
    ) -> None:
        self.n_rows, self.read, self.axis = n_rows, read, axis

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        values = self.read(start, min(stop, self.n_rows))
        return pa.array(values if self.axis is None else values[:, self.axis], from_pandas=True)


class FeatureColumn(Column):
    """One of the rows' features, as the user gave it."""

    type = "number"

    def __init__(self, source: RowSource, number: int, paths: list[str]) -> None:
        self.source, self.number, self._paths = source, number, paths

    def __len__(self) -> int:
        return len(self.source)

    @property
    def paths(self) -> list[str]:
        return self._paths

    def arrow(self, start: int, stop: int) -> pa.Array:
        source, stop = self.source, min(stop, len(self))
        step = source.chunk_rows * max(1, _READ_BYTES // source.row_bytes // source.chunk_rows)
        blocks = (source.read(n, min(n + step, stop)) for n in range(start, stop, step))
        values = np.concatenate([*map(self._within, blocks)] or [np.empty(0)])
        cells = pa.array(values, from_pandas=True)
        # By way of its digits, a float32 of 0.1 still equals the 0.1 of a condition.
        return (cells.cast(pa.string()) if values.dtype == np.float32 else cells).cast(pa.float64())

    def _within(self, block: Block) -> np.ndarray:
        columns = block.toarray() if isinstance(block, Bits) else block
        return to_dense(columns[:, [self.number]]).ravel()


@dataclass(eq=False)
class MapRows:
    """Rows on a map. Large stores are read on demand.

    Attributes
    ----------
    name : the method's, or the file's for another tool's coordinates
    coordinates : (n_rows, n_components), an array or a `LazyEmbedding`
    ids, smiles, columns : a value for each row
    model : the fitted estimator, if there is one
    data : the rows' features (a dataset's path, or what was given), if they are known
    data_rows : the sorted numbers of these rows in `data`; None where they are all of its rows
    matches : how the last annotating table met the rows
    lost : why the dataset's columns are absent, if it could not be found
    rows : the features of rows that were newly placed, opened as the model takes them
    """

    name: str
    coordinates: Any
    ids: Column
    smiles: Column | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    model: Any = None
    data: Any = None
    data_rows: np.ndarray | None = None
    matches: Matches | None = None
    lost: str | None = None
    rows: RowSource | None = None
    id_name: str | None = None  # of the column that the ids came from
    held_features: dict[str, Column] = field(default_factory=dict)  # of a frame that was fitted
    folder: Any = None  # a temporary one that holds the columns

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"folder": None}

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(maps.axis_names(self.coordinates.shape[1]))

    @cached_property
    def map_id(self) -> str | None:
        """A hash of the model, which a map shares with all rows that are placed on it."""
        if (model := getattr(self.model, "_model", None)) is None:
            return None
        arrays: dict[str, np.ndarray] = {}
        pack(model, arrays)
        digest = hashlib.sha256(type(self.model).__name__.encode())
        for name in sorted(arrays):
            digest.update(np.ascontiguousarray(arrays[name]).tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def features(self) -> dict[str, Column]:
        """The features that have names, where the rows are known."""
        source = self.data if self.rows is None else self.rows
        source = open_dataset(source) if isinstance(source, str) and not self._of_matrix else source
        if not isinstance(source, RowSource) or self._of_matrix:
            return self.held_features
        paths = [source.path] if isinstance(source, Dataset) else []
        rows, names = subset(source, self.data_rows), (source.features or {}).get("columns") or ()
        return {name: FeatureColumn(rows, number, paths) for number, name in enumerate(names)}

    @property
    def _of_matrix(self) -> bool:
        return bool(getattr(self.model, "takes_matrix", False))

    @cached_property
    def named(self) -> dict[str, Column]:
        """The columns, the named features, and the ids under the name that they came with.

        Like a column, a feature called x hides the axis.
        """
        ids = {self.id_name: self.ids} if self.id_name and self.ids.type == "text" else {}
        return {n: one for n, one in (ids | self.features).items() if n != "id"} | self.columns

    @cached_property
    def _qualifiers(self) -> dict[str, Qualifiers]:
        """A joined value is qualified only by columns of its own table."""
        tables: dict[int, dict[str, Column]] = {}
        for name, column in self.columns.items():
            if isinstance(column, JoinedColumn):
                tables.setdefault(id(column.rows), {})[name] = column
        own = {n: one for n, one in self.named.items() if not isinstance(one, JoinedColumn)}
        found = {n: one for n, one in qualifiers_of(self.named).items() if n in own}
        for table in (own, *tables.values()):
            found |= {
                n: one for n, one in qualifiers_of(table).items() if one.names or n not in found
            }
        return found

    def has_column(self, name: str) -> bool:
        own = name == "id" or (name == "smiles" and bool(self.smiles))
        return own or name in self.named or name.removeprefix("map_") in self.axes

    def name_of(self, wanted: str) -> str:
        """Return the name of the column that is meant, whatever its case and punctuation."""
        if self.has_column(wanted):
            return wanted
        alike = [name for name in self.named if naming.key(name) == naming.key(wanted)]
        if len(alike) == 1:
            return alike[0]
        features = (getattr(self.model, "features_", None) or {}).get("columns") or ()
        if wanted in features and not (self.lost or self._of_matrix):
            raise InputError(
                f"{wanted!r} is a feature, and the map does not hold the rows' features. Give the "
                "rows too: data= in Python, and on the command line as --help shows."
            )
        remedy = f"Choose from: {some_of([*self.named])}." if self.named else "It has none."
        raise InputError(f"There is no column {wanted!r} in the data. {self.lost or remedy}")

    def column(self, name: str) -> Column:
        """Return a column, a named feature, the "id", the "smiles" or an axis, by name."""
        if (name := self.name_of(name)) in self.named:
            return self.named[name]
        if (axis := name.removeprefix("map_")) in self.axes:
            return ArrayColumn(len(self), self.read, self.axes.index(axis))
        return self.smiles if name == "smiles" and self.smiles else self.ids

    def qualified(self, name: str) -> Column:
        """Return a column as `measure` should see it: with its relation and unit, if it has any."""
        if (name := self.name_of(name)) in self._qualifiers:
            return QualifiedColumn(name, self.named, self._qualifiers[name])
        return self.column(name)

    def census(self, column: Column) -> Census:
        """Count what a column's cells hold. One pass."""
        pieces = self.map(_census, {"": column}, "Reading the values", with_coordinates=False)
        return sum(pieces, Census())

    def require_whole(self, what: str) -> None:
        """Refuse to do `what` without the SMILES and columns of a dataset that is lost."""
        if self.lost:
            raise InputError(f"{what} needs the rows that were mapped. {self.lost}")

    @property
    def read(self) -> Callable[[int, int], np.ndarray]:
        """Gives the coordinates of the rows from `start` to `stop`."""
        return getattr(self.coordinates, "read", None) or partial(_slice, self.coordinates)

    def map(
        self,
        function: Callable[[int, Any, dict[str, pa.Array]], Result],
        columns: Sequence[str] | Mapping[str, Column] = (),
        description: str = "Reading",
        with_coordinates: bool = True,
    ) -> Iterator[Result]:
        """Yield ``function(first_row, coordinates, columns)`` for each piece of rows, in order.

        The workers read what is in a store, and are sent the rest.
        """
        chosen = columns if isinstance(columns, Mapping) else {n: self.column(n) for n in columns}

        def piece(start: int) -> tuple[int, Any, dict[str, Any]]:
            span = start, min(start + SCAN_ROWS, len(self))
            coordinates = self._part(self.read, span) if with_coordinates else None
            cells = {name: self._part(one.arrow, span) for name, one in chosen.items()}
            return start, coordinates, cells

        with progress.task(description, len(self)) as task:
            pieces = map(piece, range(0, len(self), SCAN_ROWS))
            for result in self._spread(partial(_apply, function), pieces):
                task.advance(min(SCAN_ROWS, len(self) - task.done))
                yield result

    def take(self, rows: np.ndarray, names: Sequence[str]) -> pa.Table:
        """Return the named columns of some rows, in the order given."""
        return pa.table(cells_at({name: self.column(name) for name in names}, rows))

    def annotated(self, table: Any, on: str | None = None, called: str = "the map") -> "MapRows":
        """Return these rows with a table's columns too, which replace any of the same name."""
        with current_executor() as executor:
            columns, matches = executor.lead(partial(join, self, table, on, called))
        log.log(logging.WARNING if matches.unmatched else logging.INFO, "%s", matches)
        if replaced := [name for name in columns if name in self.named]:
            log.info("Its columns replace those of %s: %s.", called, some_of(replaced))
        structures = columns.pop(naming.preferred([*columns], naming.SMILES_NAMES) or "", None)
        for name in {"id", *self.axes} & set(columns):  # the map's own stay within reach
            columns[f"table_{name}"] = columns.pop(name)
        smiles = self.smiles or structures
        return replace(self, smiles=smiles, columns=self._beside(columns), matches=matches)

    def _beside(self, joined: dict[str, Column]) -> dict[str, Column]:
        """Add columns. A value that they replace goes with its relation and its unit."""
        stale, needed = set[str](), set[str]()
        for name, qualifiers in self._qualifiers.items():
            (stale if name in joined else needed).update(qualifiers.names)
        taken = needed & {name for one in qualifiers_of(joined).values() for name in one.names}
        if taken:
            raise InputError(
                f"The map and the table both have a column {min(taken)!r}, for different values. "
                "Name the table's after its value, as in IC50_relation and IC50_units."
            )
        return {n: one for n, one in self.columns.items() if n not in stale - needed} | joined

    @property
    def _small(self) -> bool:
        return len(self) <= maps.MOST_EAGER_ROWS

    def _part(self, read: Any, span: tuple[int, int]) -> Any:
        """Return a piece's values, or a call that reads them where they are in a store."""
        owner = getattr(read, "__self__", None)
        stored = isinstance(owner, ChunkedArray | RecordNumbers | StoredCoordinates)
        stored |= isinstance(owner, Column) and bool(owner.paths)
        return partial(read, *span) if stored and not self.folder else read(*span)

    def _spread(self, function: Any, pieces: Iterable[Any]) -> Iterator[Any]:
        with current_executor() as executor:
            if not self._small or executor.engine == "threads":
                yield from executor.map(function, pieces)
                return
        # Sending so few rows would take longer, and their store may be on this machine alone.
        here = Executor()
        try:
            yield from here.map(function, pieces)
        finally:
            here.close()


def cells_at(columns: dict[str, Column], rows: np.ndarray) -> dict[str, pa.Array]:
    """Return the cells of some rows, in the order given, reading each chunk once."""
    rows, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    groups = list(by_chunk(rows, CHUNK_ROWS)) or [(0, 0, rows)]
    cells = {}
    for name, column in columns.items():
        parts = [column.arrow(start, stop).take(inside) for start, stop, inside in groups]
        cells[name] = pa.concat_arrays(parts).take(order)
    return cells


def _census(first_row: int, coordinates: None, columns: dict[str, pa.Array]) -> Census:
    return measure(columns[""]).census()


def _slice(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    return array[start:stop]


def _apply(function: Any, piece: tuple[int, Any, dict[str, Any]]) -> Any:
    first_row, coordinates, columns = piece
    coordinates = coordinates() if callable(coordinates) else coordinates
    columns = {name: one() if callable(one) else one for name, one in columns.items()}
    return function(first_row, coordinates, columns)
