"""Coordinates with their ids and columns, whichever method or tool made them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.columns import ArrayColumn, FeatureColumn, JoinedColumn, cells_at
from salsa_dr.analysis.maps.external_coordinates import (
    StoredCoordinates,
)
from salsa_dr.analysis.values.measurements import Census, measure
from salsa_dr.analysis.values.qualifiers import QualifiedColumn, Qualifiers, qualifiers_of
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.readers import names as naming
from salsa_dr.storage import maps
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.records import (
    Column,
    RecordNumbers,
)
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import pack
from salsa_dr.storage.subsets import subset

log = logging.getLogger(__name__)

SCAN_ROWS = 4 * PIECE_ROWS


class Piece(NamedTuple):
    """Consecutive rows of a map: their coordinates, and their cells of some columns."""

    first_row: int
    coordinates: np.ndarray
    cells: dict[str, pa.Array]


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
    matches: str | None = None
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

    @property
    def has_ids(self) -> bool:
        """Whether the ids are the user's, and not merely the rows' numbers."""
        return not isinstance(self.ids, RecordNumbers)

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
    def qualifiers(self) -> dict[str, Qualifiers]:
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
        if (name := self.name_of(name)) in self.qualifiers:
            return QualifiedColumn(name, self.named, self.qualifiers[name])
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
        function: Callable[[Piece], Result],
        columns: Sequence[str] | Mapping[str, Column] = (),
        description: str = "Reading",
        with_coordinates: bool = True,
    ) -> Iterator[Result]:
        """Yield `function` of each piece of rows, in order.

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
        return pa.table({name: cells_at(self.column(name), rows) for name in names})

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


def _census(piece: Piece) -> Census:
    return measure(piece.cells[""]).census()


def _slice(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    return array[start:stop]


def _apply(function: Any, piece: tuple[int, Any, dict[str, Any]]) -> Any:
    first_row, coordinates, columns = piece
    coordinates = coordinates() if callable(coordinates) else coordinates
    columns = {name: one() if callable(one) else one for name, one in columns.items()}
    return function(Piece(first_row, coordinates, columns))
