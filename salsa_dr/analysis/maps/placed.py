"""Coordinates with their ids and columns, whichever method or tool made them."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.analysis.maps.annotating import Matches, as_keys, join
from salsa_dr.analysis.maps.foreign import (
    StoredCoordinates,
    as_coordinates,
    axis_columns,
    places_by_id,
)
from salsa_dr.analysis.maps.measured import as_numbers
from salsa_dr.analysis.maps.tables import read_table, typed
from salsa_dr.errors import InputError, StoreError
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.execution.selection import current_executor
from salsa_dr.ingestion import objects
from salsa_dr.ingestion.inputs import open_rows
from salsa_dr.ingestion.sources import as_paths, inputs_of, only_rows
from salsa_dr.storage import listing, maps, stores
from salsa_dr.storage.chunks import CHUNK_ROWS, ChunkedArray
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.kinds import some_of
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.files import suffix_of
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.records import (
    Column,
    HeldColumn,
    RecordNumbers,
    Records,
    StoredColumn,
    by_chunk,
)
from salsa_dr.storage.rows import RowSource, to_dense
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
        rows, order = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        groups = list(by_chunk(rows, CHUNK_ROWS)) or [(0, 0, rows)]
        table = {}
        for name in names:
            read = self.column(name).arrow
            table[name] = pa.concat_arrays([read(a, b).take(inside) for a, b, inside in groups])
        return pa.table(table).take(order) if table else pa.table({})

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


def _slice(array: np.ndarray, start: int, stop: int) -> np.ndarray:
    return array[start:stop]


def _apply(function: Any, piece: tuple[int, Any, dict[str, Any]]) -> Any:
    first_row, coordinates, columns = piece
    coordinates = coordinates() if callable(coordinates) else coordinates
    columns = {name: one() if callable(one) else one for name, one in columns.items()}
    return function(first_row, coordinates, columns)


def open_placed(
    source: Any,
    data: Any = None,
    *,
    annotate: Any = None,
    on: str | None = None,
    lazy: bool = False,
) -> Placed:
    """Open coordinates with their ids and columns.

    Parameters
    ----------
    source
        A fitted estimator, or the path of a map or of placed rows. Or another tool's coordinates:
        an array, or a frame or file with columns such as x and y, or UMAP1 and UMAP2.
    data : optional
        With a map, other rows to place on it, or its dataset if that has moved. With another
        tool's coordinates, the rows that they stand for: matched by id, or else by position.
    annotate : table or list of tables, optional
        Files or frames whose columns are joined to the rows.
    on : str, optional
        Their column of keys, which are looked up in the rows' column of that name or in their ids.
    lazy : bool
        Place new rows only when their coordinates are read, however few they are.
    """
    if isinstance(source, Placed):
        placed = source
    elif hasattr(source, "annotations") and hasattr(source, "transform"):
        placed = _fitted(source) if data is None else _newly_placed(source, data, lazy)
    elif is_path(source) and is_map(source):
        placed = _stored(source, data, lazy)
    else:
        placed = _foreign(source, data)
    for table in tables_of(annotate, on):
        placed = placed.annotated(table, on)
    return placed


def tables_of(annotate: Any, on: str | None) -> Sequence[Any]:
    """Return what was given as `annotate` as a list of tables."""
    if not isinstance(annotate, list | tuple):
        annotate = [] if annotate is None else [annotate]
    if on and not annotate:
        raise InputError("--on names a column of the table that --annotate gives. Give that too.")
    return annotate


def stem(path: Any) -> str:
    return PurePosixPath(os.fspath(path)).name.removesuffix(".gz").rpartition(".")[0] or str(path)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_map(path: Any) -> bool:
    """Whatever is named like a store and is nothing else is left for `load` to explain."""
    if (kind := stores.store_kind(path)) is not None:
        return kind != "dataset"
    return suffix_of(os.fspath(path)) in (".zarr", ".partial", "") and not listing.is_zarr(path)


def _stored(path: Any, data: Any, lazy: bool) -> Placed:
    from salsa_dr.methods.registry import load

    store = maps.MapStore(path)
    where = getattr(data, "path", data)
    is_dataset = is_path(where) and stores.store_kind(where) == "dataset"
    moved = is_dataset and open_dataset(where).identity == store.origin.identity
    if data is not None and not moved:
        return _newly_placed(load(path), data, lazy)
    placed = _fitted(load(path, where))
    for name in store.about.get("details", ()):
        if len((array := ChunkedArray(f"{store.path}/{name}")).shape) == 1:
            placed.columns.setdefault(name, ArrayColumn(len(placed), array.read))
    return placed


def _fitted(model: Any) -> Placed:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if not hasattr(model, "embedding_"):
        raise InputError("This model holds no rows. Fit it, or place some on it with transform.")
    coordinates, origin = model.embedding_, model._origin
    known = origin.held or (Records(origin.records) if origin.records else None)
    ids = known.ids if known else RecordNumbers(len(coordinates))
    ids = ids if origin.labels is None else HeldColumn(pa.array(origin.labels), text=True)
    placed = Placed(type(model).__name__, coordinates, ids, model=model, data=origin.dataset)
    try:
        records = model.annotations()
        placed.smiles, placed.columns = records.smiles, dict(records.columns)
    except StoreError as error:
        placed.lost, placed.data = (str(error) if origin.dataset else None), None
    for name in model.kept:
        placed.columns.setdefault(name, ArrayColumn(len(placed), partial(_detail, model, name)))
    return placed


def _detail(model: Any, name: str, start: int, stop: int) -> np.ndarray:
    return np.asarray(model._detail(name)[start:stop])


def _newly_placed(model: Any, data: Any, lazy: bool) -> Placed:
    from salsa_dr.methods.frame.placing import Pending

    data, folder = (data, None) if model.takes_matrix else _as_dataset(data, model.features_)
    rows = model.open_like(data)
    if hasattr(model, "embedding_") and model.was_fitted_on(rows):  # t-SNE would place them anew
        coordinates = model.embedding_
    else:
        pending = Pending(model._placer(rows.form, ("embedding",)), rows)
        coordinates = LazyEmbedding((len(rows), model.n_components_), pending)
        coordinates = (
            coordinates[:] if maps.is_small(coordinates.shape) and not lazy else coordinates
        )
    placed = Placed(type(model).__name__, coordinates, RecordNumbers(len(coordinates)), model=model)
    return _described(replace(placed, rows=rows), data, folder)


def _as_dataset(data: Any, like: Any = None) -> tuple[Any, Any]:
    """Open a store; read files into a temporary one; leave anything else as it is."""
    from salsa_dr.ingestion.ingest import ingest

    if as_paths(data) is None:
        return data, None
    if (rows := only_rows(inputs_of(data, Options()))) is not None:
        return rows, None
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    dataset = ingest(data, f"{folder.name}/data.zarr", like=like)
    if rejected := dataset.summary["rejected"]:
        log.warning(f"{rejected:,} of {dataset.summary['read']:,} records gave no row.")
    return dataset, folder


def _described(placed: Placed, data: Any, folder: Any = None) -> Placed:
    """Give the rows the ids, SMILES and columns of `data`, which has a row for each."""
    placed.data, placed.folder = data, folder
    if isinstance(data, Records):
        placed.ids, placed.smiles, placed.columns = data.ids, data.smiles, dict(data.columns)
        placed.data = data if folder or getattr(data, "in_memory", False) else data.path
    elif objects.column_names(objects.tidied(data)) or objects.as_smiles(data) is not None:
        _adopt_table(placed, read_table(data))
    return placed


def _adopt_table(placed: Placed, columns: dict[str, pa.Array]) -> None:
    if name := naming.preferred([*columns], naming.SMILES_NAMES):
        placed.smiles = HeldColumn(columns.pop(name), text=True)
    names = [*columns]
    name = naming.preferred(names, naming.ID_NAMES) or next(filter(naming.is_id, names), None)
    if name := name or naming.preferred(names, naming.TITLE_NAMES):
        placed.ids = HeldColumn(as_keys(columns.pop(name)), text=True)
    placed.columns |= {name: HeldColumn(typed(cells)) for name, cells in columns.items()}


def _foreign(source: Any, data: Any) -> Placed:
    name, columns = stem(source) if is_path(source) else "Map", {}
    if isinstance(source, Dataset) or (is_path(source) and listing.is_zarr(source)):
        rows = source if isinstance(source, Dataset) else open_dataset(source)
        if rows.features["kind"] != "numbers" or rows.shape[1] > 3:
            raise InputError(f"{rows.path} holds features, not coordinates. Fit a map to it first.")
        coordinates = LazyEmbedding(rows.shape, StoredCoordinates(rows).read)
        placed = _described(Placed(stem(rows.path), coordinates, rows.ids), rows)
        placed.data = None
    else:
        if is_path(source) and suffix_of(os.fspath(source)) in (".npy", ".npz", ".mat", ".h5"):
            source = to_dense(open_rows(source).read_all())
        elif hasattr(source, "embedding_"):
            name, source = type(source).__name__, source.embedding_
        if is_path(source) or isinstance(source, dict) or objects.column_names(source):
            columns = read_table(source)
            source = np.column_stack([as_numbers(columns.pop(n))[0] for n in axis_columns(columns)])
        placed = Placed(name, array := as_coordinates(source), RecordNumbers(len(array)))
        _adopt_table(placed, columns)
    return placed if data is None else _aligned(placed, *_as_dataset(data))


def _aligned(own: Placed, data: Any, folder: Any) -> Placed:
    """Put another tool's rows in the order of `data`, and give them its ids and columns."""
    n_rows = (
        np.shape(data)[0] if not hasattr(data, "__len__") or hasattr(data, "nnz") else len(data)
    )
    whole = _described(Placed(own.name, np.empty((n_rows, 0)), RecordNumbers(n_rows)), data, folder)
    ours, theirs = own.ids, whole.ids
    if isinstance(ours, RecordNumbers) or (
        isinstance(theirs, RecordNumbers) and len(own) == n_rows
    ):
        if len(own) != n_rows:
            raise InputError(
                f"There are {len(own):,} rows of coordinates for {n_rows:,} rows of data. "
                "Give the coordinates an id column, or a row for each row of the data."
            )
        ids = theirs if isinstance(ours, RecordNumbers) else ours
        columns, smiles = whole.columns | own.columns, whole.smiles or own.smiles
        return replace(whole, coordinates=own.coordinates, ids=ids, smiles=smiles, columns=columns)
    keys, wanted = as_keys(ours.arrow(0, len(own))), as_keys(theirs.arrow(0, n_rows))
    places = np.arange(n_rows) if keys.equals(wanted) else places_by_id(keys, wanted)
    rows = np.flatnonzero(places >= 0)

    def pick(column: Column, chosen: np.ndarray) -> Column:
        if len(chosen) == len(column) and (np.diff(chosen) > 0).all():
            return column
        return HeldColumn(column.arrow(0, len(column)).take(chosen))

    columns = {name: pick(one, rows) for name, one in whole.columns.items()}
    columns |= {name: pick(one, places[rows]) for name, one in own.columns.items()}
    smiles = (
        pick(whole.smiles, rows) if whole.smiles else own.smiles and pick(own.smiles, places[rows])
    )
    return replace(
        whole,
        coordinates=own.coordinates[places[rows]],
        ids=pick(theirs, rows),
        smiles=smiles,
        columns=columns,
        data_rows=None if len(rows) == n_rows else rows,
    )
