"""From input files to a file of neighbours or geodesics, resuming after a kill.

Both must be called as an executor's driver.
"""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from salsa_dr.execution.executor import Executor
from salsa_dr.io.endings import TABLES, ending_of
from salsa_dr.io.ingest import input_identity
from salsa_dr.io.reading import InputFiles, write_rejections
from salsa_dr.io.table_files import TableFile
from salsa_dr.neighbors.geodesics import write_geodesics
from salsa_dr.neighbors.lists import ranges, slices
from salsa_dr.neighbors.nearest import Neighborhood
from salsa_dr.storage import stores
from salsa_dr.storage.checkpoints import checkpointing
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.matrices import MATRIX
from salsa_dr.storage.outputs import FILE, REJECTED
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import Stage, staged

_PART_ROWS = 1 << 19
_REJECTED_QUERIES = ".rejected-queries.csv"


def share_options(rows: InputFiles, queries: InputFiles) -> tuple[InputFiles, InputFiles]:
    """Keep the reading options for whichever of the two is a plain file, and not a store."""
    if stores.store_kind(queries.files[0]):
        return rows, replace(queries, options={})
    if stores.store_kind(rows.files[0]):
        return replace(rows, options={}), queries
    return rows, queries


def neighbors_to_file(
    near: Neighborhood,
    reading: InputFiles,
    queries: str | None,
    output: str,
    overwrite: bool,
    executor: Executor,
) -> tuple[int, int]:
    """Write a table with a line for each neighbour. Return how many, and of how many rows."""
    asking = None
    if queries is not None:
        reading, asking = share_options(reading, replace(reading, files=[queries]))
    identity = [one and input_identity(one.files, **one.options) for one in (reading, asking)]
    inputs = [reading.inputs, queries]
    side_files = [REJECTED, _REJECTED_QUERIES]
    with staged(output, identity, overwrite, FILE, inputs=inputs, side_files=side_files) as stage:
        source = _open(near, reading, stage)
        asked = _open(near, asking, stage, queries_of=source) if asking else None
        given = near.open(source), asked and near.open(asked, source)
        with checkpointing(stage.scratch, lambda: near.identity(executor, *given), True) as saved:
            found = near.search(*given, executor, saved)[0]
        theirs, ours = (one.ids.arrow(0, len(one)) for one in (source, asked or source))
        owners, ranks = found.owners, ranges(1, found.counts)
        table = TableFile(f"{stage.scratch}/parts", ending_of(output, *TABLES))
        parts = list(slices(len(owners), _PART_ROWS)) or [slice(0, 0)]
        for number, part in enumerate(parts):
            columns = {
                "id": ours.take(owners[part]),
                "rank": ranks[part],
                "neighbor": theirs.take(found.indices[part]),
                "distance": found.distances[part],
            }
            table.write_part(number, pa.table(columns))
        table.join(len(parts), stage.path)
    return len(owners), len(found)


def geodesics_to_file(
    near: Neighborhood,
    reading: InputFiles,
    sources: list[range] | None,
    output: str,
    overwrite: bool,
    executor: Executor,
) -> tuple[int, int]:
    """Write the Zarr array of geodesic distances, and return its shape."""
    rows = input_identity(reading.files, **reading.options)
    staging = staged(output, rows, overwrite, MATRIX, inputs=reading.inputs, side_files=[REJECTED])
    with staging as stage:
        source = near.open(_open(near, reading, stage))
        identity = near.identity(executor, source)
        return write_geodesics(near, source, sources, stage, executor, identity)


def _open(
    near: Neighborhood, reading: InputFiles, stage: Stage, queries_of: RowSource | None = None
) -> Any:
    """Return a dataset or a matrix, which has ids. Rejections are listed beside the output."""
    name, rejected = ("queries", _REJECTED_QUERIES) if queries_of else ("rows", REJECTED)
    like = queries_of.features if queries_of else None
    is_matrix = near.metric == "precomputed"
    source, origin = reading.rows(f"{stage.scratch}/{name}.zarr", like, matrix=is_matrix)
    if origin.owned and isinstance(source, Dataset):
        write_rejections(source, stage, rejected)
    return source
