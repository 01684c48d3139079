"""Coordinates with their ids and columns, whichever method or tool made them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.columns import ArrayColumn, FeatureColumn, JoinedColumn, cells_at
from salsa_dr.analysis.maps.external_coordinates import FeaturesAsCoordinates
from salsa_dr.analysis.maps.series_column import SeriesColumn
from salsa_dr.chemistry.computed import ComputedColumn, block_at, block_rows, properties_at
from salsa_dr.chemistry.properties import PROPERTIES
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.executor import Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.readers import names as naming
from salsa_dr.io.types import RowsLike
from salsa_dr.io.values.measurements import Census, census_of
from salsa_dr.io.values.qualifiers import QualifiedColumn, Qualifiers, qualifiers_of, without_unit
from salsa_dr.storage import maps, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.feature_specs import COMPUTED
from salsa_dr.storage.records import Column, RecordNumbers
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import pack
from salsa_dr.storage.spatial_order import SpatialOrder
from salsa_dr.storage.subsets import subset
from salsa_dr.storage.types import FeatureSpec

if TYPE_CHECKING:  # another tool's coordinates are opened without importing scikit-learn
    from salsa_dr.methods.base.fitted import FittedMap

SCAN_ROWS = 4 * maps.PIECE_ROWS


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
    coordinates : (n_rows, n_components); rows without a map have no components
    ids, smiles, columns : a value for each row
    id_name : the name of the column that the ids came from
    fitted : the map, unless another tool made it
    data : what holds the rows' features (a dataset, or what was given), if that is known
    data_rows : the sorted numbers of these rows in `data`; None where they are all of its rows
    rows : the features of rows that were newly placed, opened as the map takes them
    held_features : the feature columns of a frame that was fitted
    matches : how the last table that was joined met the rows, in words
    lost : why the dataset's columns are absent, if it could not be found
    """

    name: str
    coordinates: np.ndarray | maps.LazyEmbedding
    ids: Column
    smiles: Column | None = None
    columns: dict[str, Column] = field(default_factory=dict)
    id_name: str | None = None
    fitted: "FittedMap | None" = None
    data: RowsLike | None = None
    data_rows: np.ndarray | None = None
    rows: RowSource | None = None
    held_features: dict[str, Column] = field(default_factory=dict)
    matches: str | None = None
    lost: str | None = None

    def __len__(self) -> int:
        return len(self.coordinates)

    @property
    def model(self) -> object:
        """The fitted estimator, or None."""
        return self.fitted and self.fitted.estimator

    @property
    def spec(self) -> FeatureSpec:
        """How the map's features are made. It is empty where that is not known."""
        return (self.fitted.features if self.fitted else None) or {}

    @property
    def takes_matrix(self) -> bool:
        """Whether the map was fitted on a precomputed matrix, so that its rows have no features."""
        return self.fitted is not None and self.fitted.takes_matrix

    @property
    def axes(self) -> list[str]:
        return maps.axis_names(self.coordinates.shape[1])

    @property
    def has_ids(self) -> bool:
        """Whether the ids are the user's, and not merely the rows' numbers."""
        return not isinstance(self.ids, RecordNumbers)

    @property
    def only_on_driver(self) -> bool:
        """Whether the rows are in memory or in a temporary store, where no worker can read them."""
        return isinstance(self.data, RowSource) and self.data.in_memory

    @property
    def smiles_were_read(self) -> bool:
        """Whether the features were made from the SMILES, so that RDKit accepts every one."""
        data = self.data if self.rows is None else self.rows
        spec = self.spec or getattr(data, "features", None) or {}
        return spec.get("fingerprint") in COMPUTED and not isinstance(self.smiles, JoinedColumn)

    @cached_property
    def map_id(self) -> str | None:
        """A hash of the model, which a map shares with all rows that are placed on it."""
        return self.fitted and map_id_of(self.fitted)  # type: ignore[return-value]

    @property
    def store(self) -> str | None:
        """The path of the saved map or placement whose own rows these are, if there is one."""
        path = self.fitted.origin.records if self.fitted and self.rows is None else None
        return path if path and stores.store_kind(path) in (maps.MAP, maps.PLACEMENT) else None

    @property
    def spatial_order(self) -> SpatialOrder | None:
        """The rows in the order of their places, if they are a saved map's own and it has one."""
        return SpatialOrder.of(self.store) if self.store else None

    def open_like(self, data: RowsLike, spec: FeatureSpec | None = None) -> RowSource:
        """Open any rows as the map takes them; for another tool's map, with the features `spec`."""
        return self.fitted.open_like(data) if self.fitted else open_rows(data, spec)

    @property
    def has_features(self) -> bool:
        """Whether the rows' features are known, or follow from the few SMILES that a map holds."""
        held = bool(self.smiles) and not self.lost and self.spec.get("fingerprint") in COMPUTED
        return not self.takes_matrix and (self.data is not None or held)

    def open_features(self, what: str) -> RowSource:
        """Return the rows' features, which `what` cannot do without."""
        if self.rows is None and self.data is None and self.has_features:
            self.rows = self.open_like(list(self.smiles or ()))
        if self.rows is not None:
            return self.rows
        if self.data is None:
            remedy = "Give them too: data= in Python, and on the command line as --help shows."
            raise InputError(f"{what} needs the rows that were mapped. {self.lost or remedy}")
        return subset(self.open_like(self.data), self.data_rows)

    @cached_property
    def features(self) -> dict[str, Column]:
        """The features that have names, where the rows are known."""
        source = self.data if self.rows is None else self.rows
        if self.takes_matrix or not isinstance(source, str | RowSource):
            return self.held_features
        source = open_dataset(source) if isinstance(source, str) else source
        paths = [source.path] if isinstance(source, Dataset) else []
        rows, names = subset(source, self.data_rows), named_columns(source.features)
        return {name: FeatureColumn(rows, number, paths) for number, name in enumerate(names)}

    @cached_property
    def named(self) -> dict[str, Column]:
        """The columns, the named features, and the ids under the name that they came with.

        Like a column, a feature called x hides the axis.
        """
        ids = {self.id_name: self.ids} if self.id_name and self.ids.type == "text" else {}
        return {n: one for n, one in (ids | self.features).items() if n != "id"} | self.columns

    @cached_property
    def computed(self) -> dict[str, Column]:
        """The columns that follow from the SMILES, less those whose names the user has taken."""
        if not self.smiles:
            return {}
        offered: dict[str, Column] = {n: ComputedColumn(self.smiles, n) for n in PROPERTIES}
        if self.has_features:
            offered["series"] = SeriesColumn(len(self), partial(self.open_features, "A series"))
        names = naming.unclaimed(offered, map(without_unit, self.named))
        return {name: offered[name] for name in names}

    @cached_property
    def qualifiers(self) -> dict[str, Qualifiers]:
        """Each value's relation and unit. A joined value has them only from its own table."""
        tables: dict[int, dict[str, Column]] = {}
        for name, column in self.columns.items():
            if isinstance(column, JoinedColumn):
                tables.setdefault(id(column.rows), {})[name] = column
        own = {n: one for n, one in self.named.items() if not isinstance(one, JoinedColumn)}
        found = {n: one for n, one in qualifiers_of(self.named).items() if n in own}
        for table in (own, *tables.values()):
            for name, qualifiers in qualifiers_of(table).items():
                if qualifiers.names or name not in found:
                    found[name] = qualifiers
        return found

    def has_column(self, name: str) -> bool:
        own = name == "id" or (name == "smiles" and bool(self.smiles))
        is_axis = name.removeprefix("map_") in self.axes
        return own or is_axis or name in self.named or name in self.computed

    def name_of(self, wanted: str) -> str:
        """Return the name of the column that is meant, whatever its case, punctuation and unit."""
        if self.has_column(wanted):
            return wanted
        names = [*self.named, *self.computed]
        alike = [name for name in names if naming.key(name) == naming.key(wanted)]
        stems = {name: naming.key(without_unit(name)) for name in self.named}
        alike = alike or [name for name in stems if stems[name] == naming.key(wanted)]
        if len(alike) == 1:
            return alike[0]
        if wanted in named_columns(self.spec) and not (self.lost or self.takes_matrix):
            raise InputError(
                f"{wanted!r} is a feature, and the map does not hold the rows' features. Give the "
                "rows too: data= in Python, and on the command line as --help shows."
            )
        remedy = f"Choose from: {some_of([*self.named])}." if self.named else "It has none."
        if self.computed:
            remedy += f" These are computed when named: {', '.join(self.computed)}."
        elif naming.key(wanted) in map(naming.key, PROPERTIES):
            remedy += " It can be computed only for rows that have SMILES."
        raise InputError(f"There is no column {wanted!r} in the data. {self.lost or remedy}")

    def column(self, name: str) -> Column:
        """Return a stored or computed column, a feature, "id", "smiles" or an axis, by name."""
        if (name := self.name_of(name)) in self.named:
            return self.named[name]
        if name in self.computed:
            column = self.computed[name]
            return column.labels if isinstance(column, SeriesColumn) else column
        if (axis := name.removeprefix("map_")) in self.axes:
            return ArrayColumn(len(self), self.read, self.axes.index(axis))
        return self.smiles if name == "smiles" and self.smiles else self.ids

    def qualified(self, name: str) -> Column:
        """Return a column as `measure` should see it: with its relation and unit, if it has any."""
        if (name := self.name_of(name)) in self.qualifiers:
            return QualifiedColumn(name, self.named, self.qualifiers[name])
        return self.column(name)

    def take(self, rows: np.ndarray, names: Sequence[str]) -> pa.Table:
        """Return the named columns of some rows, in the order given. The workers compute."""
        columns = {name: self.column(name) for name in names}
        computed = {n: one.name for n, one in columns.items() if isinstance(one, ComputedColumn)}
        cells = {name: cells_at(one, rows) for name, one in columns.items() if name not in computed}
        if computed and self.smiles:
            distinct, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
            with current_executor() as executor:
                values = properties_at(executor, self.smiles, [*computed.values()], distinct)
            cells |= {name: values[meant].take(order) for name, meant in computed.items()}
        return pa.table({name: cells[name] for name in names})

    def census(self, column: Column) -> Census:
        """Count what a column's cells hold. It takes one pass."""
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
        columns: dict[str, Column] | None = None,
        title: str = "Reading",
        with_coordinates: bool = True,
        computes: bool = False,
    ) -> Iterator[Result]:
        """Yield `function` of each piece of rows, in order.

        The workers read what is in a store, and are sent the rest. If the function `computes`
        from the SMILES, or a column does, each piece is a block of `chemistry.computed`.
        """
        columns = columns or {}
        computes |= any(isinstance(one, ComputedColumn) for one in columns.values())
        # Sending few rows would take longer, and their store may be on this machine alone.
        local = len(self) <= maps.MOST_EAGER_ROWS or self.only_on_driver
        size = block_rows(len(self)) if computes else SCAN_ROWS
        prepare = partial(_read_or_defer, sees_stores=not (computes and local))

        def piece(span: tuple[int, int]) -> _PieceToRead:
            coordinates = prepare(self.read, span) if with_coordinates else None
            cells = {name: prepare(one.arrow, span) for name, one in columns.items()}
            return span[0], coordinates, cells

        with current_executor() as executor, progress.task(title, len(self)) as task:
            readers = executor.on_driver if local and not computes else executor
            pieces = map(piece, spans(len(self), size))
            for result in readers.map(partial(_read_and_apply, function), pieces):
                task.advance(min(size, len(self) - task.done))
                yield result


def map_id_of(fitted: "FittedMap") -> str:
    """Return a hash of a map's method and of its model's arrays."""
    arrays: dict[str, np.ndarray] = {}
    pack(fitted.model, arrays)
    digest = hashlib.sha256(type(fitted.estimator).__name__.encode())
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).tobytes())
    return digest.hexdigest()[:16]


def named_columns(spec: FeatureSpec | None) -> list[str]:
    """Return the names of the features, if they have any."""
    return (spec.get("columns") if spec else None) or []


def spans(count: int, size: int, first: int = 0) -> list[tuple[int, int]]:
    """Cut the numbers from `first` up to `count` into ranges of at most `size`."""
    return [(start, min(start + size, count)) for start in range(first, count, size)]


def _census(piece: Piece) -> Census:
    return census_of(piece.cells[""])


def _slice(array: np.ndarray | maps.LazyEmbedding, start: int, stop: int) -> np.ndarray:
    return array[start:stop]


# A piece in which a call stands for whatever a worker is to read from a store.
_PieceToRead: TypeAlias = tuple[int, Any, dict[str, object]]


def _read_or_defer(
    read: Callable[[int, int], object], span: tuple[int, int], sees_stores: bool
) -> object:
    owner = getattr(read, "__self__", None)
    stored = isinstance(owner, ChunkedArray | RecordNumbers | FeaturesAsCoordinates)
    stored |= isinstance(owner, Column) and bool(owner.paths)
    if stored and sees_stores:
        return partial(read, *span)
    if isinstance(owner, ComputedColumn):
        return partial(block_at(owner.smiles, span[0]).column, owner.name)
    cells = read(*span)
    # A slice of an Arrow array would be pickled with the whole.
    return pa.concat_arrays([cells]) if isinstance(cells, pa.Array) else cells


def _read_and_apply(function: Callable[[Piece], Result], piece: _PieceToRead) -> Result:
    first_row, coordinates, columns = piece
    coordinates = coordinates() if callable(coordinates) else coordinates
    cells = {name: one() if callable(one) else one for name, one in columns.items()}
    return function(Piece(first_row, coordinates, cells))
