"""Coordinates with their ids and columns, whichever method or tool made them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.annotating import Matches, join
from salsa_dr.analysis.maps.foreign import (
    StoredCoordinates,
)
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage import maps
from salsa_dr.storage.chunks import CHUNK_ROWS, ChunkedArray
from salsa_dr.storage.kinds import some_of
from salsa_dr.storage.maps import PIECE_ROWS
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.records import (
    Column,
    RecordNumbers,
    StoredColumn,
    by_chunk,
)
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.values import pack

log = logging.getLogger(__name__)

SCAN_ROWS = 4 * PIECE_ROWS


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


@dataclass(eq=False)
class Placed:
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

    def column(self, name: str) -> Column:
        """Return a column, the "id", the "smiles" or an axis, by name."""
        if name in self.columns:
            return self.columns[name]
        if name in self.axes:
            return ArrayColumn(len(self), self.read, self.axes.index(name))
        if (found := {"id": self.ids, "smiles": self.smiles}.get(name)) is not None:
            return found
        alike = [other for other in self.columns if naming.key(other) == naming.key(name)]
        if len(alike) == 1:
            return self.columns[alike[0]]
        remedy = f"Choose from: {some_of([*self.columns])}." if self.columns else "It has none."
        raise InputError(f"There is no column {name!r} in the data. {self.lost or remedy}")

    @property
    def read(self) -> Callable[[int, int], np.ndarray]:
        """Gives the coordinates of the rows from `start` to `stop`."""
        return getattr(self.coordinates, "read", None) or partial(_slice, self.coordinates)

    def map(
        self,
        function: Callable[[int, Any, dict[str, pa.Array]], Result],
        columns: Sequence[str] = (),
        description: str = "Reading",
        with_coordinates: bool = True,
    ) -> Iterator[Result]:
        """Yield ``function(first_row, coordinates, columns)`` for each piece of rows, in order.

        The workers read what is in a store, and are sent the rest.
        """
        chosen = {name: self.column(name) for name in columns}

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

    def annotated(self, table: Any, on: str | None = None, called: str = "the map") -> "Placed":
        """Return these rows with a table's columns too, which replace any of the same name."""
        with current_executor() as executor:
            columns, matches = executor.lead(partial(join, self, table, on, called))
        log.log(logging.WARNING if matches.unmatched else logging.INFO, "%s", matches)
        structures = columns.pop(naming.preferred([*columns], naming.SMILES_NAMES) or "", None)
        for name in {"id", *self.axes} & set(columns):  # the map's own stay within reach
            columns[f"table_{name}"] = columns.pop(name)
        smiles = self.smiles or structures
        return replace(self, smiles=smiles, columns=self.columns | columns, matches=matches)

    @property
    def _small(self) -> bool:
        return len(self) <= maps.MOST_EAGER_ROWS

    def _part(self, read: Any, span: tuple[int, int]) -> Any:
        """Return a piece's values, or a call that reads them where they are in a store."""
        owner = getattr(read, "__self__", None)
        stored = isinstance(owner, ChunkedArray | StoredColumn | RecordNumbers | StoredCoordinates)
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


def _slice(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    return array[start:stop]


def _apply(function: Any, piece: tuple[int, Any, dict[str, Any]]) -> Any:
    first_row, coordinates, columns = piece
    coordinates = coordinates() if callable(coordinates) else coordinates
    columns = {name: one() if callable(one) else one for name, one in columns.items()}
    return function(first_row, coordinates, columns)
