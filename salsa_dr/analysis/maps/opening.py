"""Opening a map, new rows on one, or another tool's coordinates, each as `MapRows`."""

import logging
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.maps.columns import ArrayColumn
from salsa_dr.analysis.maps.external_coordinates import (
    StoredCoordinates,
    as_coordinates,
    axis_columns,
    places_by_id,
)
from salsa_dr.analysis.maps.joining import annotated, as_keys
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.analysis.maps.user_tables import id_and_smiles, read_table, typed
from salsa_dr.analysis.values.measurements import measure
from salsa_dr.errors import InputError, StoreError
from salsa_dr.io import objects
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.files import suffix_of
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sources import as_paths, inputs_of, only_rows
from salsa_dr.storage import listing, maps, stores
from salsa_dr.storage.chunks import ChunkedArray
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.maps import LazyEmbedding
from salsa_dr.storage.records import Column, MemoryColumn, RecordNumbers, Records
from salsa_dr.storage.rows import to_dense

log = logging.getLogger(__name__)


def open_map_rows(
    source: Any,
    data: Any = None,
    *,
    annotate: Any = None,
    on: str | None = None,
    lazy: bool = False,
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
    """
    if isinstance(source, MapRows):
        placed = source
    elif hasattr(source, "annotations") and hasattr(source, "transform"):
        placed = _fitted(source) if data is None else _newly_placed(source, data, lazy)
    elif is_path(source) and is_map(source):
        placed = _stored(source, data, lazy)
    else:
        placed = _foreign(source, data)
    for table in tables_of(annotate, on):
        placed = annotated(placed, table, on)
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


def _stored(path: Any, data: Any, lazy: bool) -> MapRows:
    from salsa_dr.loading import load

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


def _fitted(model: Any) -> MapRows:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if not hasattr(model, "embedding_"):
        raise InputError("This model holds no rows. Fit it, or place some on it with transform.")
    coordinates, origin = model.embedding_, model._origin
    known = origin.held or (Records(origin.records) if origin.records else None)
    ids = known.ids if known else RecordNumbers(len(coordinates))
    ids = ids if origin.labels is None else MemoryColumn(pa.array(origin.labels), text=True)
    placed = MapRows(type(model).__name__, coordinates, ids, model=model, data=origin.dataset)
    placed.id_name = origin.id_column
    try:
        records = origin.annotations()
        placed.smiles, placed.columns = records.smiles, dict(records.columns)
        if origin.dataset:  # placed rows have copies of their columns, but not of their features
            replace(origin, records=None, held=None).annotations()
    except StoreError as error:
        placed.data = None
        placed.lost = str(error) if origin.dataset and not placed.smiles else None
    for name in (model.features_ or {}).get("columns") or ():
        if origin.dataset is None and name in placed.columns:
            placed.held_features[name] = placed.columns.pop(name)
    for name in model.kept:
        placed.columns.setdefault(name, ArrayColumn(len(placed), partial(_detail, model, name)))
    return placed


def _detail(model: Any, name: str, start: int, stop: int) -> np.ndarray:
    return np.asarray(model._detail(name)[start:stop])


def _newly_placed(model: Any, data: Any, lazy: bool) -> MapRows:
    from salsa_dr.methods.base.placing import PendingCoordinates

    data, folder = (data, None) if model.takes_matrix else as_dataset(data, model.features_)
    rows = model.open_like(data)
    if hasattr(model, "embedding_") and model.was_fitted_on(rows):  # t-SNE would place them anew
        coordinates = model.embedding_
    else:
        pending = PendingCoordinates(model._placer(rows.form, ("embedding",)), rows)
        coordinates = LazyEmbedding((len(rows), model.n_components_), pending)
        coordinates = (
            coordinates[:] if maps.is_small(coordinates.shape) and not lazy else coordinates
        )
    placed = MapRows(
        type(model).__name__, coordinates, RecordNumbers(len(coordinates)), model=model
    )
    return _described(replace(placed, rows=rows), data, folder)


def as_dataset(data: Any, like: Any = None) -> tuple[Any, Any]:
    """Open a store; read files into a temporary one; leave anything else as it is."""
    from salsa_dr.io.ingest import ingest

    if as_paths(data) is None:
        return data, None
    if (rows := only_rows(inputs_of(data, ReadOptions()))) is not None:
        return rows, None
    folder = tempfile.TemporaryDirectory(prefix="salsa-dr-")
    dataset = ingest(data, f"{folder.name}/data.zarr", like=like)
    if rejected := dataset.summary["rejected"]:
        name, read = stem(data) if is_path(data) else "the files", dataset.summary["read"]
        log.warning(f"{rejected:,} of the {read:,} records of {name} gave no row.")
    return dataset, folder


def _described(placed: MapRows, data: Any, folder: Any = None) -> MapRows:
    """Give the rows the ids, SMILES and columns of `data`, which has a row for each."""
    placed.data, placed.folder = data, folder
    if isinstance(data, Records):
        placed.ids, placed.smiles, placed.columns = data.ids, data.smiles, dict(data.columns)
        placed.id_name = data.summary.get("id_column") if isinstance(data, Dataset) else None
        placed.data = data if folder or getattr(data, "in_memory", False) else data.path
    elif objects.column_names(objects.tidied(data)) or objects.as_smiles(data) is not None:
        _adopt_table(placed, read_table(data))
    return placed


def _adopt_table(placed: MapRows, columns: dict[str, pa.Array]) -> None:
    ids, smiles = None, naming.preferred([*columns], naming.SMILES_NAMES)
    features = (getattr(placed.model, "features_", None) or {}).get("columns") or ()
    with suppress(naming.AmbiguousColumn):  # all of them then stay plain columns
        usual = placed.model._origin.id_column if placed.model else None
        ids, _ = id_and_smiles({n: one for n, one in columns.items() if n not in features}, usual)
    if smiles:
        placed.smiles = MemoryColumn(columns.pop(smiles), text=True)
    if ids:
        placed.ids = MemoryColumn(as_keys(columns.pop(ids)), text=True)
        placed.id_name = ids
    placed.columns |= {name: MemoryColumn(typed(cells)) for name, cells in columns.items()}


def _foreign(source: Any, data: Any) -> MapRows:
    name, columns = stem(source) if is_path(source) else "Map", {}
    if isinstance(source, Dataset) or (is_path(source) and listing.is_zarr(source)):
        rows = source if isinstance(source, Dataset) else open_dataset(source)
        if rows.features["kind"] != "numbers" or rows.shape[1] > 3:
            raise InputError(f"{rows.path} holds features, not coordinates. Fit a map to it first.")
        coordinates = LazyEmbedding(rows.shape, StoredCoordinates(rows).read)
        placed = _described(MapRows(stem(rows.path), coordinates, rows.ids), rows)
        placed.data = None
    else:
        if is_path(source) and suffix_of(os.fspath(source)) in (".npy", ".npz", ".mat", ".h5"):
            source = to_dense(open_rows(source).read_all())
        elif hasattr(source, "embedding_"):
            name, source = type(source).__name__, source.embedding_
        if is_path(source) or isinstance(source, dict) or objects.column_names(source):
            columns = read_table(source)
            source = np.column_stack(
                [measure(columns.pop(n)).values for n in axis_columns(columns)]
            )
        placed = MapRows(name, array := as_coordinates(source), RecordNumbers(len(array)))
        _adopt_table(placed, columns)
    return placed if data is None else _aligned(placed, *as_dataset(data))


def _places(own: MapRows, whole: MapRows) -> np.ndarray | None:
    """Return where each row of the data stands among another tool's; None if in the same place."""

    def keys(column: Column) -> pa.Array:
        return as_keys(column.arrow(0, len(column)))

    named = [not isinstance(one.ids, RecordNumbers) for one in (own, whole)]
    if all(named):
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
    if named[0]:
        ours, theirs = keys(own.ids), keys(whole.ids)
        if not ours.equals(theirs) and ours.sort().equals(theirs.sort()):
            raise InputError(
                "The data has no ids, and those of the coordinates look like its row numbers in "
                f"another order. {remedy}"
            )
    return None


def _aligned(own: MapRows, data: Any, folder: Any) -> MapRows:
    """Put another tool's rows in the order of `data`, and give them its ids and columns."""
    n_rows = (
        np.shape(data)[0] if not hasattr(data, "__len__") or hasattr(data, "nnz") else len(data)
    )
    whole = _described(
        MapRows(own.name, np.empty((n_rows, 0)), RecordNumbers(n_rows)), data, folder
    )
    ours, theirs = own.ids, whole.ids
    if (places := _places(own, whole)) is None:
        ids = theirs if isinstance(ours, RecordNumbers) else ours
        columns, smiles = whole.columns | own.columns, whole.smiles or own.smiles
        return replace(whole, coordinates=own.coordinates, ids=ids, smiles=smiles, columns=columns)
    rows = np.flatnonzero(places >= 0)

    def pick(column: Column, chosen: np.ndarray) -> Column:
        if len(chosen) == len(column) and (np.diff(chosen) > 0).all():
            return column
        return MemoryColumn(column.arrow(0, len(column)).take(chosen))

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
