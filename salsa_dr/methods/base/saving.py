"""A fitted map to its store and back. The workers write the coordinates and copy the ids."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.errors import StoreError
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.fitted import FitState, FittedMap, RowResults, adopt
from salsa_dr.methods.base.hooks import Model
from salsa_dr.methods.base.registry import METHODS, method_class
from salsa_dr.methods.base.shuffled_coordinates import ShuffledCoordinates
from salsa_dr.methods.base.standardizing import StandardizedModel
from salsa_dr.storage import maps, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunk_files import copy_files, member_files, write_chunk
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, MapStore, Origin
from salsa_dr.storage.records import MemoryColumn, RecordNumbers, Records
from salsa_dr.storage.serialization import plain
from salsa_dr.storage.staging import Stage

if TYPE_CHECKING:
    from salsa_dr.methods.base.estimator import Method

_FILES_IN_A_TASK = 64


def write_map(
    fitted: FittedMap[Model], executor: Executor, stage: Stage, checkpoint: Checkpoint
) -> dict[str, Any]:
    """Write the model, and the rows if there are any. Return the store's description."""
    method, rows = fitted.estimator, fitted.rows
    model = method._storable_model()
    if fitted.standardizer:
        model = StandardizedModel(fitted.standardizer, model)
    about = {
        "method": method._name,
        "parameters": fitted.settings,
        "n_features": method.n_features_in_,
        "n_components": fitted.n_components,
        "features": method.features_,
        "id_column": fitted.origin.id_column,
        "standardized": fitted.standardized,
        # A solver's flags and counts may be NumPy's, which JSON does not take.
        "results": {name: plain(value) for name, value in method._headlines().items()},
        "model": maps.write_model(stage.path, model),
    }
    if rows is None:
        about |= {"shape": None, "dataset": None, "run": fitted.run | {"input": None}}
    else:
        about |= write_rows(rows, fitted.origin, executor, stage, checkpoint)
        about |= {"run": fitted.run, "stamp": fitted.stamp}
    return {**about, **method._write_own(stage.path, executor, checkpoint, rows is not None)}


def read_map(store: MapStore) -> "Method":
    """Return the fitted estimator that a store holds."""
    about = store.about
    if (name := about["method"]) not in METHODS:
        raise StoreError(
            f"{store.path} was made by the method {name!r}. Upgrade salsa-dr to open it."
        )
    method, model = method_class(name), store.model()
    standardizer = None
    if isinstance(model, StandardizedModel):
        standardizer, model = model.standardizer, model.model
    settings = about["parameters"]
    if "standardize" in method._parameters:  # a map that does not name it was fitted without
        settings = {"standardize": False} | settings
    estimator = method(**{k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()})
    state = FitState(
        model=estimator._read_own(model, store),
        settings=settings,
        standardized=about.get("standardized", bool(settings.get("standardize"))),
        standardizer=standardizer,
        n_features=about["n_features"],
        n_components=about["n_components"],
        features=about["features"],
        run=about["run"],
        origin=store.origin,
        rows=RowResults.stored_in(store, method._kept_details),
        stamp=about.get("stamp"),
    )
    adopt(estimator, state)
    return estimator


def write_rows(
    rows: RowResults,
    origin: Origin,
    executor: Executor,
    stage: Stage,
    checkpoint: Checkpoint,
    with_columns: bool = False,
) -> dict[str, object]:
    """Write the rows' results and ids, and return what the store's description says of them.

    Their SMILES and other columns are copied too `with_columns`, or if no dataset holds them.
    """
    path, coordinates = stage.path, rows.coordinates
    _write_results(rows, path, executor, checkpoint)
    members = list(Records(origin.records).members) if origin.records else []
    if origin.held is not None:
        origin.held.write(path)
    elif origin.labels:
        MemoryColumn(pa.array(origin.labels, pa.string())).write(f"{path}/ids")
    elif "ids" not in members:
        RecordNumbers(len(coordinates)).write(f"{path}/ids")
    if origin.dataset and not with_columns:
        members = [name for name in members if name == "ids"]
    link = link_dataset(executor, origin, members, stage, checkpoint)
    return {"shape": list(coordinates.shape), "dataset": link}


def _write_results(rows: RowResults, path: str, executor: Executor, checkpoint: Checkpoint) -> None:
    """Write coordinates and details. Those that are yet to be computed go from the workers."""
    n_rows = len(rows.coordinates)
    sink = partial(_write_chunks, path, n_rows)
    pending = getattr(rows.coordinates, "read", None)
    if isinstance(pending, placing.PendingCoordinates):
        placing.scatter(executor, pending.placer, pending.source, sink, checkpoint)
        return
    write_array(path, "embedding", rows.coordinates, executor)
    for name in rows.details:
        write_array(path, name, rows.detail(name), executor)


def write_array(
    path: str, name: str, values: np.ndarray | LazyEmbedding, executor: Executor
) -> None:
    """Write a value for each row into a store. Those that lie in a shuffle go from the workers."""
    n_rows = len(values)
    write = partial(_write_range, path, name, n_rows)
    shuffled = getattr(values, "read", None)
    if not isinstance(shuffled, ShuffledCoordinates):
        write((values, 0, n_rows))
        return
    step = max(shuffled.piece_rows, PIECE_ROWS)
    ranges = ((start, min(start + step, n_rows)) for start in range(0, n_rows, step))
    parts = (
        (LazyEmbedding((n_rows, values.shape[1]), shuffled.part(*one)), *one) for one in ranges
    )
    list(executor.map(write, parts))


def _write_range(
    path: str, name: str, n_rows: int, part: tuple[np.ndarray | LazyEmbedding, int, int]
) -> None:
    values, first, stop = part
    for start in range(first, stop, PIECE_ROWS):
        piece = _as_float32(values[start : start + PIECE_ROWS])
        _write_chunks(path, n_rows, start, {name: piece})


def _as_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def _write_chunks(path: str, n_rows: int, first_row: int, results: placing.Results) -> None:
    """Write a piece's results as one chunk of each array."""
    if "embedding" in results:
        results = results | {"embedding": _as_float32(results["embedding"])}
        placing.require_finite_coordinates(results["embedding"], first_row)
    for name, values in results.items():
        array = f"{path}/{name}"
        write_chunk(array, first_row // PIECE_ROWS, values, min(PIECE_ROWS, n_rows))
        if first_row == 0:
            shape = (n_rows, *values.shape[1:])
            stores.create_array(array, shape, values.dtype, PIECE_ROWS, compress=False)


def link_dataset(
    executor: Executor, origin: Origin, members: list[str], stage: Stage, checkpoint: Checkpoint
) -> object:
    """Copy some `members` of the rows' records, and an owned dataset, into an unfinished store.

    Returns JSON by which the finished store finds the dataset, or None if there is none.
    """
    folders = [(f"{origin.records}/{name}", f"{stage.path}/{name}") for name in members]
    inside = f"{stage.path}/{maps.INSIDE}"
    if origin.owned and origin.dataset and origin.dataset != inside:
        folders.append((origin.dataset, inside))
    files = [(f"{a}/{name}", f"{b}/{name}") for a, b in folders for name in member_files(a)]
    with progress.task("Copying ids and columns", len(files), "files") as task:
        task.advance(checkpoint.recall("copied", 0))
        starts = range(task.done, len(files), _FILES_IN_A_TASK)
        batches = (files[n : n + _FILES_IN_A_TASK] for n in starts)
        for _ in executor.map(copy_files, batches):
            task.advance(min(_FILES_IN_A_TASK, len(files) - task.done))
            checkpoint.note("copied", task.done)
    return origin.link(stage.output)
