"""A fitted map to its store and back. The workers write the coordinates and copy the ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.fitted import FitState, FittedMap, RowResults, adopt
from salsa_dr.methods.base.hooks import Hooks, Model
from salsa_dr.methods.base.standardizing import StandardizedModel
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunk_files import copy_files, member_files, write_chunk
from salsa_dr.storage.chunks import TEXT, Appender
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, MapStore, Origin
from salsa_dr.storage.records import Records, write_row_numbers
from salsa_dr.storage.serialization import plain
from salsa_dr.storage.staging import Stage

_FILES_IN_A_TASK = 64


@dataclass(frozen=True)
class ZarrSink:
    """Writes a piece's results as one chunk of each array."""

    path: str
    n_rows: int

    def __call__(self, first_row: int, results: placing.Results) -> None:
        for name, values in results.items():
            path, chunk_rows = f"{self.path}/{name}", min(PIECE_ROWS, self.n_rows)
            write_chunk(path, first_row // PIECE_ROWS, values, chunk_rows)
            if first_row == 0:
                shape = (self.n_rows, *values.shape[1:])
                stores.create_array(path, shape, values.dtype, PIECE_ROWS, compress=False)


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
        if isinstance(rows.coordinates, np.ndarray):
            with np.errstate(over="ignore"):
                placing.require_finite_coordinates(rows.coordinates.astype(np.float32))
        pending = isinstance(getattr(rows.coordinates, "read", None), placing.PendingCoordinates)
        about |= write_rows(
            executor,
            stage.path,
            paths.absolute(stage.output),
            rows.coordinates,
            fitted.origin,
            checkpoint,
            details={} if pending else {name: rows.detail(name) for name in rows.details},
        )
        about |= {"run": fitted.run, "stamp": fitted.stamp}
    return {**about, **method._write_own(stage.path, executor, checkpoint, rows is not None)}


def read_map(method: type[Hooks], store: MapStore) -> Hooks:
    """Return the fitted estimator that a store holds."""
    about, model = store.about, store.model()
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
    executor: Executor,
    path: str,
    output: str,
    embedding: np.ndarray | LazyEmbedding,
    origin: Origin,
    checkpoint: Checkpoint,
    members: tuple[str, ...] = ("ids",),
    details: placing.Results | None = None,
) -> dict[str, Any]:
    """Write coordinates and `members` at `path`, for a store that will stand at `output`.

    `details` are other results for each row; coordinates that are yet to be computed bring theirs.
    Returns what the store's description must say of them.
    """
    sink, read = ZarrSink(path, len(embedding)), getattr(embedding, "read", None)
    if isinstance(read, placing.PendingCoordinates):
        placing.scatter(executor, read.placer, read.source, sink, checkpoint)
    else:
        for start in range(0, len(embedding), PIECE_ROWS):
            arrays = {"embedding": embedding, **(details or {})}
            rows = slice(start, start + PIECE_ROWS)
            sink(start, {name: one[rows].astype(np.float32) for name, one in arrays.items()})

    held = Records(origin.records).members if origin.records else {}
    if origin.dataset is None:  # there is nowhere else to find them
        members = tuple(held)
    if origin.held is not None:
        origin.held.write(path)
    elif origin.labels:
        ids = Appender(f"{path}/ids", TEXT)
        ids.append(pa.array(origin.labels, pa.string()))
        ids.finish({})
    elif "ids" not in held:
        write_row_numbers(path, len(embedding))
    folders = [(f"{origin.records}/{name}", f"{path}/{name}") for name in members if name in held]
    link = None
    if origin.dataset:
        way = maps.INSIDE if origin.owned else paths.relative(origin.dataset, output)
        link = {"path": way, "identity": origin.identity}
        if origin.owned and origin.dataset != f"{path}/{maps.INSIDE}":
            folders.append((origin.dataset, f"{path}/{maps.INSIDE}"))
    _copy(executor, folders, checkpoint)
    return {"shape": list(embedding.shape), "dataset": link}


def _copy(executor: Executor, folders: list[tuple[str, str]], checkpoint: Checkpoint) -> None:
    files = [(f"{a}/{name}", f"{b}/{name}") for a, b in folders for name in member_files(a)]
    with progress.task("Copying ids and columns", len(files), "files") as task:
        task.advance(checkpoint.recall("copied", 0))
        starts = range(task.done, len(files), _FILES_IN_A_TASK)
        batches = (files[n : n + _FILES_IN_A_TASK] for n in starts)
        for _ in executor.map(copy_files, batches):
            task.advance(min(_FILES_IN_A_TASK, len(files) - task.done))
            checkpoint.note("copied", task.done)
