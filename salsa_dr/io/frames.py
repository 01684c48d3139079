"""A pandas, Polars, Arrow or Dask frame as rows. Its columns get their roles as a file's do."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.io import objects
from salsa_dr.io.gaps import require_no_gaps
from salsa_dr.io.ingest import Ingestion
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.features import ReadAgain, require_guesses
from salsa_dr.io.readers.layout import ColumnRoles, choose_id, choose_roles
from salsa_dr.io.readers.names import AmbiguousColumn, key
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS, TableSample
from salsa_dr.io.sources import table_input
from salsa_dr.storage.cells import is_numeric
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.records import Column, MemoryColumn, MemoryRecords
from salsa_dr.storage.rows import MemorySource, RowSource, to_dense

if TYPE_CHECKING:
    from pandas import DataFrame

# The named features of a frame up to this size are held too, so that a map can be coloured by them.
_HELD_FEATURES = 64
_HELD_CELLS = 1_000_000


def open_frame(
    frame: "DataFrame", options: ReadOptions, aside: Sequence[str], *, features_only: bool
) -> tuple[RowSource, Origin]:
    """Return a row for each row of the frame. What is not a feature is held, to describe them."""
    head = frame
    if objects.is_dask(frame):
        head = next(objects.partitions(frame), None)
        head = frame.head(0) if head is None else head
    head = head.head(SAMPLE_ROWS) if hasattr(head, "head") else head[:SAMPLE_ROWS]
    sample = TableSample(objects.frame_table(head))
    if not sample.n_rows:
        return objects.as_rows(frame), Origin()
    if aside := [name for name in sample.names if key(name) in map(key, aside)]:
        options = replace(options, label_columns=(*(options.label_columns or ()), *aside))
    roles = _settled_roles(frame, sample, options)
    for note in roles.notes:
        warnings.warn(note, stacklevel=4)
    rows = _features(frame, sample, roles, options)
    if features_only or not (columns := _other_columns(frame, head, rows, roles)):
        return rows, Origin()
    with suppress(AmbiguousColumn):  # where it is unclear which holds the ids, all stay plain
        roles.id = choose_id(sample, options, {roles.smiles, *roles.features, *aside})

    def take_out(name: str | None) -> Column | None:
        if name is None or name not in columns or name in aside:
            return None
        return MemoryColumn(columns.pop(name), text=True)

    ids, smiles = take_out(roles.id), take_out(roles.smiles)
    others = {name: MemoryColumn(cells) for name, cells in columns.items()}
    held = MemoryRecords(len(rows), ids, smiles, others)
    return rows, Origin(held=held, id_column=None if ids is None else roles.id)


def _settled_roles(frame: "DataFrame", sample: TableSample, options: ReadOptions) -> ColumnRoles:
    """Choose the features by the first rows, and again if later ones show a guess to be wrong."""
    try:
        roles = choose_roles(sample, options.following(options.like), with_ids=False)
    except InputError as error:
        raise InputError(f"The frame cannot be used: {error}") from None
    try:
        if roles.guesses:
            for table in objects.tables_of(objects.select(frame, [*roles.guesses])):
                require_guesses(roles.guesses, {name: table[name] for name in roles.guesses})
    except ReadAgain as found:
        verdicts = options.verdicts | found.verdicts
        return _settled_roles(frame, sample, replace(options, verdicts=verdicts))
    return roles


def _features(
    frame: "DataFrame", sample: TableSample, roles: ColumnRoles, options: ReadOptions
) -> RowSource:
    """Use columns of numbers where they lie. Read those of text, vectors or structures."""
    names = roles.features or [roles.fingerprint or roles.smiles or ""]
    needed = frame if names == objects.column_names(frame) else objects.select(frame, names)
    typed = all(is_numeric(sample.columns[name].type) for name in names)
    if not (roles.features and typed) or objects.holds_objects(needed):
        ingestion = Ingestion([table_input(needed, roles)], options, every_row=True)
        read = ingestion.to_memory(features_only=True)
        return MemorySource(read.block, read.features)
    rows = objects.as_rows(needed)
    rows.features = (rows.features or {}) | roles.spec
    if isinstance(rows, MemorySource):
        require_no_gaps(Batch(roles.spec, rows.block), options, "The frame")
    return rows


def _other_columns(
    frame: "DataFrame", head: "DataFrame", rows: RowSource, roles: ColumnRoles
) -> dict[str, pa.Array]:
    """Return the index and the columns that are no features; of a small frame, the features too."""
    names, features = objects.column_names(frame) or [], set(roles.features)
    others = [name for name in names if name not in features]
    needed = objects.select(frame, others or names[:1])  # any column brings the index with it
    if objects.is_dask(frame):
        if not others and objects.only_counts(head.index):
            return {}
        require_memory(
            2 * len(rows) * int(head[needed.columns].memory_usage(deep=True).sum()) // len(head),
            f"The ids and other columns of {len(rows):,} rows",
            "Store the frame with salsa_dr.ingest, and fit the dataset.",
        )
        needed = needed.compute()
        needed = needed.reset_index(drop=True) if objects.only_counts(head.index) else needed
    table = objects.frame_table(needed)
    columns = {name: table[name] for name in table.column_names if name not in features}
    named = roles.spec.get("columns") or []
    is_small = len(named) <= _HELD_FEATURES and len(named) * len(rows) <= _HELD_CELLS
    if named and is_small and not objects.is_dask(frame):
        values = to_dense(rows.read_all()).T.copy()
        columns |= zip(named, map(pa.array, values), strict=True)
    return columns
