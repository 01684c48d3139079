"""Opening a map, new rows on one, or another tool's coordinates, each as `MapRows`."""

import os
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.arguments import Tables, is_path
from salsa_dr.analysis.maps.columns import ArrayColumn
from salsa_dr.analysis.maps.external_coordinates import (
    FeaturesAsCoordinates,
    as_coordinates,
    axis_columns,
    find_axes,
    places_by_id,
)
from salsa_dr.analysis.maps.joining import annotated, as_keys
from salsa_dr.analysis.maps.map_rows import MapRows, named_columns
from salsa_dr.analysis.maps.user_tables import (
    as_arrow,
    first_rows,
    id_and_smiles,
    read_table,
    typed,
)
from salsa_dr.errors import InputError, StoreError
from salsa_dr.io import objects
from salsa_dr.io.inputs import open_input, open_rows
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.files import suffix_of
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.io.values.measurements import measure
from salsa_dr.storage import listing, maps, paths, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.dataset import Dataset, TemporaryDataset, TemporaryFolder, open_dataset
from salsa_dr.storage.outputs import work_folder
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.records import Column, MemoryColumn, RecordNumbers, Records
from salsa_dr.storage.rows import RowSource, to_dense
from salsa_dr.storage.types import FeatureSpec

if TYPE_CHECKING:  # another tool's coordinates are opened without importing scikit-learn
    from salsa_dr.methods.base.fitted import FittedMap

_ARRAY_FILES = (".npy", ".npz", ".mat", ".h5")


def open_map_rows(
    source: object,
    data: RowsLike | None = None,
    *,
    annotate: Tables = None,
    on: str | None = None,
    lazy: bool = False,
    map_optional: bool = False,
) -> MapRows:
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
    map_optional : bool
        Also take rows that have no map, in any form that `fit` takes. They get no coordinates.
    """
    if isinstance(source, MapRows):
        placed = source
    elif is_estimator(source):
        placed = _rows_on(source, data, lazy)
    elif is_path(source) and is_map(source):
        placed = _rows_in_store(source, data, lazy)
    elif map_optional and data is None and not has_coordinates(source):
        placed = rows_without_map(source, open_input(cast(RowsLike, source))[0])
    else:
        placed = _external_rows(source)
        if data is not None:
            placed = _aligned_with(placed, read_files(data))
    for table in tables_of(annotate, on):
        placed = annotated(placed, table, on)
    return placed


def tables_of(annotate: Tables, on: str | None) -> Sequence[object]:
    """Return what was given as `annotate` as a list of tables."""
    if not isinstance(annotate, list | tuple):
        annotate = [] if annotate is None else [annotate]  # type: ignore[list-item]
    if on and not annotate:
        raise InputError("--on names a column of the table that --annotate gives. Give that too.")
    return annotate


def stem(path: PathLike) -> str:
    """Return a file's name without its endings, to call its rows by."""
    return PurePosixPath(path).name.removesuffix(".gz").rpartition(".")[0] or str(path)


def is_estimator(source: object) -> bool:
    """Tell one of this package's estimators from another tool's."""
    return hasattr(source, "annotations") and hasattr(source, "transform")


def is_map(path: PathLike) -> bool:
    """What is unfinished, or named like a store and nothing else, is left for `load` to explain."""
    if (kind := stores.store_kind(path)) is not None:
        return kind != "dataset"
    if suffix_of(os.fspath(path)) in (".zarr", ".partial"):
        return not listing.is_zarr(path)
    return not paths.exists(path) and paths.exists(work_folder(os.fspath(path)))


def holds_coordinates(source: object) -> bool:
    """Tell the path of a map or of placed rows."""
    return is_path(source) and stores.store_kind(source) in (maps.MAP, maps.PLACEMENT)


def has_coordinates(source: Any) -> bool:
    """Tell a map, ours or another tool's, from rows that have none.

    A table of molecules is a map only if its columns are named as axes: two numbers beside a
    SMILES are more often a price and a weight.
    """
    if (
        is_estimator(source)
        or hasattr(source, "embedding_")
        or (is_path(source) and is_map(source))
    ):
        return True
    if is_path(source) and listing.is_zarr(source):
        source = open_dataset(source)
    if isinstance(source, RowSource):
        return _could_be_coordinates(source)
    if is_path(source) and suffix_of(os.fspath(source)) in _ARRAY_FILES:
        return True
    if columns := first_rows(source):
        return bool(find_axes(columns, by_name=id_and_smiles(columns)[1] is not None))
    return as_paths(source) is None and objects.as_smiles(source) is None


def _could_be_coordinates(rows: RowSource) -> bool:
    return (rows.features or {}).get("kind") == "numbers" and rows.shape[1] <= 3


def rows_without_map(source: Any, rows: RowSource) -> MapRows:
    """Return the `rows` that were read from a `source`, with its ids and columns and no axes."""
    name = stem(source) if is_path(source) else "Rows"
    placed = MapRows(name, np.empty((len(rows), 0)), RecordNumbers(len(rows)), rows=rows)
    return replace(_described(placed, rows if isinstance(rows, Records) else source), data=rows)


def read_files(data: RowsLike, like: FeatureSpec | None = None) -> RowsLike:
    """Return files and stores as rows with their ids and columns, and anything else as it is."""
    return data if as_paths(data) is None else open_input(data, like=like)[0]


def _rows_in_store(path: PathLike, data: RowsLike | None, lazy: bool) -> MapRows:
    from salsa_dr.loading import load

    store, where = maps.MapStore(path), getattr(data, "path", data)
    dataset = where if is_path(where) and stores.store_kind(where) == "dataset" else None
    moved = dataset and open_dataset(dataset).identity == store.origin.identity
    if data is not None and not moved:
        return _rows_on(load(path), data, lazy)
    placed = _rows_on(load(path, dataset), None, lazy)
    if isinstance(data, RowSource):
        placed.data = data
    for name in store.about.get("details", ()):
        array = ChunkedArray(f"{store.path}/{name}")
        if len(array.shape) == 1:
            placed.columns.setdefault(name, ArrayColumn(len(placed), array.read))
    return placed


def _rows_on(model: Any, data: RowsLike | None, lazy: bool) -> MapRows:
    """Return an estimator's own rows, or else `data` placed on its map."""
    from salsa_dr.methods.base.fitted import fitted_map
    from salsa_dr.methods.base.placing import PendingCoordinates

    fitted = fitted_map(model)
    if data is None:
        return _own_rows(fitted)
    if not fitted.takes_matrix:
        data = read_files(data, fitted.features)
    rows = fitted.open_like(data)
    if fitted.rows and fitted.was_fitted_on(rows):  # t-SNE would place them anew
        coordinates = fitted.rows.embedding()
    else:
        pending = PendingCoordinates(fitted.placer(rows.form), rows)
        coordinates = maps.LazyEmbedding((len(rows), fitted.n_components), pending)
        if maps.is_small(coordinates.shape) and not lazy:
            coordinates = coordinates[:]
    placed = MapRows(type(model).__name__, coordinates, RecordNumbers(len(rows)), fitted=fitted)
    return _described(replace(placed, rows=rows), data)


def _own_rows(fitted: "FittedMap") -> MapRows:
    if fitted.rows is None:
        raise InputError("This model holds no rows. Fit it, or place some on it with transform.")
    coordinates, origin = fitted.rows.embedding(), fitted.origin
    known = origin.described()
    ids = known.ids if known else RecordNumbers(len(coordinates))
    if origin.labels is not None:
        ids = MemoryColumn(pa.array(origin.labels), text=True)
    placed = MapRows(type(fitted.estimator).__name__, coordinates, ids, fitted=fitted)
    placed.data, placed.id_name = origin.data, origin.id_column
    if origin.dataset and isinstance(origin.folder, TemporaryFolder):
        placed.data = TemporaryDataset(origin.dataset, origin.folder)
    try:
        records = origin.annotations()
        placed.smiles, placed.columns = records.smiles, dict(records.columns)
        if origin.dataset:  # placed rows have copies of their columns, but not of their features
            replace(origin, records=None, held=None).annotations()
    except StoreError as error:
        placed.data = None
        placed.lost = str(error) if origin.dataset and not placed.smiles else None
    for name in named_columns(fitted.features):
        if origin.data is None and name in placed.columns:
            placed.held_features[name] = placed.columns.pop(name)
    for name in fitted.rows.details:
        column = ArrayColumn(len(placed), partial(_detail, fitted.rows.detail, name))
        placed.columns.setdefault(name, column)
    return placed


def _detail(read: Callable[[str], np.ndarray], name: str, start: int, stop: int) -> np.ndarray:
    return read(name)[start:stop]


def _described(placed: MapRows, data: RowsLike) -> MapRows:
    """Give the rows the ids, SMILES and columns of `data`, which has a row for each."""
    placed.data = data
    if isinstance(data, Records):
        placed.ids, placed.smiles, placed.columns = data.ids, data.smiles, dict(data.columns)
        placed.id_name = getattr(data, "summary", {}).get("id_column")
    elif objects.column_names(objects.tidied(data)) or objects.as_smiles(data) is not None:
        _adopt_table(placed, read_table(data))
    return placed


def _adopt_table(placed: MapRows, columns: dict[str, pa.Array]) -> None:
    """Give the rows a table's ids, its SMILES, and its other columns."""
    features = set(named_columns(placed.spec))
    candidates = {name: cells for name, cells in columns.items() if name not in features}
    usual_id = placed.fitted.origin.id_column if placed.fitted else None
    with suppress(naming.AmbiguousColumn):  # all that look like ids then stay plain columns
        placed.id_name, _ = id_and_smiles(candidates, usual_id)
    if smiles := naming.preferred([*columns], naming.SMILES_NAMES):
        placed.smiles = MemoryColumn(columns.pop(smiles), text=True)
    if placed.id_name:
        placed.ids = MemoryColumn(as_keys(columns.pop(placed.id_name)), text=True)
    placed.columns |= {name: MemoryColumn(typed(cells)) for name, cells in columns.items()}


def _external_rows(source: object) -> MapRows:
    """Open another tool's coordinates: a store, a table, an array, or its estimator."""
    if is_path(source) and listing.is_zarr(source):
        source = open_dataset(source)
    if isinstance(source, Dataset):
        if not _could_be_coordinates(source):
            raise InputError(
                f"{source.path} holds features, not coordinates. Fit a map to it first."
            )
        coordinates = maps.LazyEmbedding(source.shape, FeaturesAsCoordinates(source).read)
        placed = _described(MapRows(stem(source.path), coordinates, source.ids), source)
        return replace(placed, data=None)
    name = stem(source) if is_path(source) else "Map"
    if is_path(source) and suffix_of(os.fspath(source)) in _ARRAY_FILES:
        source = to_dense(open_rows(source).read_all())
    elif hasattr(source, "embedding_"):
        name, source = type(source).__name__, source.embedding_
    columns = {}
    if is_path(source) or isinstance(source, dict) or objects.column_names(source):
        columns = read_table(source)
        source = np.column_stack([measure(columns.pop(n)).values for n in axis_columns(columns)])
    array = as_coordinates(source)
    placed = MapRows(name, array, RecordNumbers(len(array)))
    _adopt_table(placed, columns)
    return placed


def _aligned_with(own: MapRows, data: RowsLike) -> MapRows:
    """Put another tool's rows in the order of `data`, and give them its ids and columns."""
    has_length = isinstance(data, Sized) and not hasattr(data, "nnz")
    n_rows = len(data) if has_length else np.shape(data)[0]  # type: ignore[arg-type]
    whole = _described(MapRows(own.name, np.empty((n_rows, 0)), RecordNumbers(n_rows)), data)
    if (places := _places_among(own, whole)) is None:
        ids = own.ids if own.has_ids else whole.ids
        columns, smiles = whole.columns | own.columns, whole.smiles or own.smiles
        return replace(whole, coordinates=own.coordinates, ids=ids, smiles=smiles, columns=columns)
    rows = np.flatnonzero(places >= 0)
    places = places[rows]
    columns = {name: _taken(one, rows) for name, one in whole.columns.items()}
    columns |= {name: _taken(one, places) for name, one in own.columns.items()}
    if whole.smiles:
        whole.smiles = _taken(whole.smiles, rows)
    elif own.smiles:
        whole.smiles = _taken(own.smiles, places)
    whole.data_rows = None if len(rows) == n_rows else rows
    ids = _taken(whole.ids, rows)
    return replace(whole, coordinates=own.coordinates[places], ids=ids, columns=columns)


def _taken(column: Column, rows: np.ndarray) -> Column:
    if len(rows) == len(column) and (np.diff(rows) > 0).all():
        return column
    return MemoryColumn(as_arrow(column).take(rows))


def _places_among(own: MapRows, whole: MapRows) -> np.ndarray | None:
    """Return where each row of the data stands among another tool's; None if in the same place."""

    def keys(column: Column) -> pa.Array:
        return as_keys(as_arrow(column))

    if own.has_ids and whole.has_ids:
        ours, theirs = keys(own.ids), keys(whole.ids)
        return None if ours.equals(theirs) else places_by_id(ours, theirs)
    if naming.SOURCE_ROW in own.columns and naming.SOURCE_ROW not in whole.columns:
        return places_by_id(keys(own.columns[naming.SOURCE_ROW]), keys(RecordNumbers(len(whole))))
    remedy = (
        "Give both an id column; or give a row for each row of the data, in its order; or put "
        f"each row's number in the data, from 0, in a column called {naming.SOURCE_ROW}."
    )
    if len(own) != len(whole):
        raise InputError(
            f"There are {len(own):,} rows of coordinates for {len(whole):,} rows of data. {remedy}"
        )
    if own.has_ids:
        ours, theirs = keys(own.ids), keys(whole.ids)
        if not ours.equals(theirs) and ours.sort().equals(theirs.sort()):
            raise InputError(
                "The data has no ids, and those of the coordinates look like its row numbers in "
                f"another order. {remedy}"
            )
    return None
