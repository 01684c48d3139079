"""`open_rows`: whatever an estimator is given, as a source of rows."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from salsa_dr.chemistry.recipes import by_parent_rule_of
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.io import objects
from salsa_dr.io.gaps import require_no_gaps
from salsa_dr.io.pipeline import read_batches, with_features
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.features import ReadAgain, require_guesses
from salsa_dr.io.readers.layout import ColumnRoles, choose_layout
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS, TableSample
from salsa_dr.io.sources import Input, TableInput, as_paths, inputs_of, only_rows
from salsa_dr.storage.cells import is_numeric
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import FeatureSpec, numeric_features, require_like
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, MemorySource, RowSource, stack, to_dense


def open_rows(X: Any, like: FeatureSpec | None = None, **reading: Any) -> RowSource:
    """Return an array, frame, list of SMILES, dataset or path as a source of rows.

    Stores, Zarr arrays and Dask collections stay where they are. Files and molecules are read
    into memory. The result's `features` say what its columns are.

    Parameters
    ----------
    like : dict, optional
        The `features` of a fitted model. Molecules get the same fingerprint and named columns are
        chosen by name; features of another kind are refused. The width of plain numbers is for
        the caller to check.
    **reading
        The reading options of `ingest`.
    """
    options, X = ReadOptions.given(reading, like), objects.tidied(X)
    if as_paths(X) is not None:
        inputs = inputs_of(X, options)
        rows = only_rows(inputs)
        if rows is None:
            return _gather(inputs, options, every_row=False)
    elif objects.column_names(X):
        rows = _frame_rows(X, options)
    elif (table := objects.as_table(X)) is not None:
        return _gather([TableInput(table)], options, every_row=True)
    else:
        rows = objects.as_rows(X)
    rows = by_parent_rule_of(like, rows)
    if like and (like["kind"] == "fingerprint" or isinstance(rows, Dataset)):
        kind = rows.features or numeric_features(rows.shape[1])
        binary = rows.form == "bits" or isinstance(pack_if_binary(rows.read(0, 1)), Bits)
        binary &= rows.form == "bits" or kind.get("binary", True)
        require_like(kind, binary, like, getattr(rows, "path", "X"))
    return rows


def frame_sample(frame: Any) -> TableSample:
    """Return the first rows of a pandas, Polars, Arrow or Dask frame."""
    head = next(objects.partitions(frame), frame._meta) if objects.is_dask(frame) else frame
    head = head.head(SAMPLE_ROWS) if hasattr(head, "head") else head[:SAMPLE_ROWS]
    return TableSample(objects.as_table(head))


def _frame_layout(frame: Any, sample: TableSample, options: ReadOptions) -> ColumnRoles:
    """Choose a frame's columns as those of a file are chosen."""
    try:
        layout = choose_layout(sample, options.following(options.like), with_ids=False)
    except InputError as error:
        raise InputError(f"The frame cannot be used: {error}") from None
    if layout.guesses:
        guessed = objects.select(frame, [*layout.guesses])
        try:
            for part in objects.partitions(guessed) if objects.is_dask(frame) else [guessed]:
                table = objects.as_table(part)
                require_guesses(layout.guesses, {name: table[name] for name in layout.guesses})  # type: ignore[index]
        except ReadAgain as found:
            verdicts = options.verdicts | found.verdicts
            return _frame_layout(frame, sample, replace(options, verdicts=verdicts))
    return layout


def _frame_rows(frame: Any, options: ReadOptions) -> RowSource:
    sample = frame_sample(frame)
    if not sample.n_rows:
        return objects.as_rows(frame)
    layout = _frame_layout(frame, sample, options)
    for note in layout.notes:
        warnings.warn(note, stacklevel=4)
    names = layout.features or [layout.fingerprint or layout.smiles or ""]
    needed = frame if names == objects.column_names(frame) else objects.select(frame, names)
    typed = all(is_numeric(sample.columns[name].type) for name in names)
    if layout.features and typed and not objects.holds_objects(needed):
        rows = objects.as_rows(needed)
        rows.features = (rows.features or {}) | layout.kind
        if isinstance(rows, MemorySource):
            require_no_gaps(Batch(layout.kind, rows.block), options, "The frame")
        return rows
    table = objects.as_table(needed.compute() if objects.is_dask(frame) else needed)
    chosen = replace(options, id_column=None, label_columns=None, smiles_column=None)
    if layout.features:
        chosen = replace(
            chosen, columns=None if layout.kind["columns"] and options.like else tuple(names)
        )
    elif layout.fingerprint:
        chosen = replace(chosen, fingerprint_column=layout.fingerprint)
    else:
        chosen = replace(chosen, smiles_column=layout.smiles)
    return _gather([TableInput(table.select(names))], chosen, every_row=True)  # type: ignore[union-attr]


def _gather(inputs: list[Input], options: ReadOptions, every_row: bool) -> RowSource:
    """Read inputs into memory. With `every_row` a rejection is an error, and else a warning."""

    def read(options: ReadOptions) -> tuple[RowSource, list[tuple[int, str]], list[str]]:
        blocks, rejected, done = [], [], 0
        notes: list[str] = []
        for batch in with_features(read_batches(inputs, options, executor), executor):
            rejected += [(done + index, why) for index, why in sorted(batch.rejected.items())]
            notes = notes if done else batch.layout.get("notes", [])
            done += len(batch)
            blocks.append(batch.rows[np.delete(np.arange(len(batch)), [*batch.rejected])])  # type: ignore[index]
            if rejected and every_row:
                break
        if len({type(block) for block in blocks}) > 1:
            blocks = [to_dense(block) for block in blocks]
        block, kind = pack_if_binary(stack(blocks)), batch.kind
        known = {"binary": isinstance(block, Bits)} if kind["kind"] == "numbers" else {}
        return MemorySource(block, kind | known), rejected, notes

    def read_until_settled(
        options: ReadOptions,
    ) -> tuple[RowSource, list[tuple[int, str]], list[str]]:
        try:
            return read(options)
        except ReadAgain as found:
            return read_until_settled(replace(options, verdicts=options.verdicts | found.verdicts))

    with current_executor() as executor:
        rows, rejected, notes = executor.lead(lambda: read_until_settled(options))
    for note in notes:
        warnings.warn(note, stacklevel=4)
    if rejected:
        index, why = rejected[0]
        first = f"Record {index:,} (from 0) of {inputs[0].name} gives no row: {why}."
        advice = "salsa_dr.ingest sets such records aside, and keeps the ids of the others."
        if every_row or len(rejected) > len(rows):
            raise InputError(f"{first} {advice}")
        warnings.warn(f"{first} In all {len(rejected):,} are left out. {advice}", stacklevel=4)
    return rows
