"""Users' tables and vectors, held in memory as columns like those of a store."""

import os
from typing import Any

import numpy as np
import pyarrow as pa

from salsa_dr.analysis.arguments import is_path
from salsa_dr.errors import InputError
from salsa_dr.io import objects
from salsa_dr.io.readers import layout
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.formats import read_file
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.storage import listing, paths
from salsa_dr.storage.cells import as_text, as_type, is_numeric, narrowest_type
from salsa_dr.storage.records import Column


def typed(values: object) -> pa.Array:
    """Return a vector with the type that a store would give it: numbers if every cell is one."""
    cells = as_arrow(values)
    if is_numeric(cells.type) and not pa.types.is_boolean(cells.type):
        return cells
    text = as_text(cells)
    return as_type(text, narrowest_type(text, "integer"))


def as_arrow(values: Any) -> pa.Array:
    """Return a vector of anything as one Arrow array."""
    if isinstance(values, Column):
        return values.arrow(0, len(values))
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if np.ndim(values) != 1:
            raise InputError(f"Give one value for each row, not the shape {np.shape(values)}.")
        values = objects.arrow_column(values if hasattr(values, "dtype") else list(values))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def id_and_smiles(
    columns: dict[str, pa.Array], usual_id: str | None = None
) -> tuple[str | None, str | None]:
    """Return the names of a table's id and SMILES columns. A saved index is not an id."""
    sample = TableSample(pa.table(columns))
    smiles = layout.named_smiles(sample, ReadOptions())
    counters = [name for name, cells in columns.items() if _is_saved_index(name, cells)]
    options = ReadOptions(usual_id_column=usual_id)
    return layout.choose_id(sample, options, [*filter(None, [smiles]), *counters]), smiles


def _is_saved_index(name: str, cells: pa.Array) -> bool:
    unnamed = naming.key(name) in ("", "unnamed0") or naming.is_row_counter(name)
    return unnamed and typed(cells).equals(pa.array(np.arange(len(cells))))


def first_rows(table: object) -> dict[str, pa.Array]:
    """Return the columns of a frame, or of the start of a file. Anything else has none."""
    if not is_path(table):
        return read_table(table) if isinstance(table, dict) or objects.column_names(table) else {}
    first_file = listing.expand(os.fspath(table))[0]
    for batch in read_file(first_file, ReadOptions(cells_only=True)):
        return dict(batch.columns)
    return {}


def read_table(table: Any) -> dict[str, pa.Array]:
    """Return the columns of a frame, or of a CSV, TSV, Excel or Parquet file as text."""
    if is_path(table):
        if not paths.exists(table):
            raise InputError(f"{table} does not exist. Check the path.")
        files = listing.expand(os.fspath(table))
        batches = [one for file in files for one in read_file(file, ReadOptions(cells_only=True))]
        if not batches or not batches[0].columns:
            raise InputError(f"{table} holds no table. Give a CSV, TSV, Excel or Parquet file.")
        names = dict.fromkeys(name for one in batches for name in one.columns)  # tags may come late
        parts = {n: [one.columns.get(n, pa.repeat("", len(one))) for one in batches] for n in names}
        return {name: pa.concat_arrays(cells) for name, cells in parts.items()}
    if isinstance(table, dict):
        return {str(name): as_arrow(values) for name, values in table.items()}
    table = objects.tidied(table.compute() if objects.is_dask(table) else table)
    if (found := objects.as_table(table)) is None:
        raise InputError(f"A table is a file or a frame with named columns, not a {type(table)}.")
    return {name: as_arrow(found[name]) for name in found.column_names}
