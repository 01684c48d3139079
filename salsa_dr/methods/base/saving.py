"""Writing a map's store. The workers write the coordinates and copy the ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base import placing
from salsa_dr.storage import maps, paths, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.chunk_files import copy_files, member_files, write_chunk
from salsa_dr.storage.chunks import TEXT, Appender
from salsa_dr.storage.maps import PIECE_ROWS, LazyEmbedding, Origin
from salsa_dr.storage.records import Records, write_row_numbers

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
