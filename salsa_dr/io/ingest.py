"""`ingest`: any input to a dataset, with every record accounted for."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.io import gaps
from salsa_dr.io.dataset_writer import DatasetWriter, TooNarrow, WriterState
from salsa_dr.io.pipeline import read_batches, with_features
from salsa_dr.io.readers.features import ReadAgain
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.reuse import EarlierRelease, kind_to_make
from salsa_dr.io.sources import Input, as_paths, inputs_of, only_rows
from salsa_dr.storage import listing, stores
from salsa_dr.storage import paths as locations
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.feature_specs import FeatureSpec
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import Stage, staged

CHECKPOINT_SECONDS = 3.0
_ENOUGH_TO_JUDGE = 5_000


def ingest(
    paths: Any,
    out: PathLike,
    *,
    reuse: PathLike | Dataset | None = None,
    like: FeatureSpec | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Dataset:
    """Read molecules, fingerprints or numbers into a dataset that every method accepts.

    Structures are fingerprinted on the current engine. A run that was stopped resumes when it is
    started again, and every engine and worker count writes the same bits.

    Parameters
    ----------
    paths : path, list of paths, or data
        Files, folders, patterns or fsspec URLs, in any format of docs/inputs.md; or an array, a
        frame, a list of SMILES or a source of rows.
    out : path or URL
        The Zarr store to write.
    fingerprint : {"morgan", "ecfp4", "ecfp6", "maccs", "rdkit", "pubchem", "bits"}, optional
        Morgan by default. "pubchem" and "bits" read the input's CACTVS keys or 0/1 strings.
    morgan_radius, n_bits : int, optional
        2 and 2,048 by default. For a uint8 array, `n_bits` says that its rows are packed bits.
    structures : {"parent", "as-is"}, optional
        By default salts are stripped and charges neutralised before fingerprinting.
    smiles_column, id_column, fingerprint_column : str, optional
        Needed only where it is not obvious. Without a header, columns are "1", "2" and so on.
    columns, label_columns : list of str, optional
        The numeric columns to use as features; or those to keep aside from them.
    drop_missing : {"rows", "columns"}, optional
        What to leave out where a feature is missing, infinite or not a number. By default that is
        an error.
    delimiter, decimal, header, skip_rows, encoding : optional
        For text tables that are ambiguous, or not in UTF-8.
    sheet, array : str, optional
        Which sheet of a workbook, or which array of a file with several.
    transpose : bool, optional
        The array has a column for each sample.
    molecule_timeout : float, optional
        Processor seconds after which a molecule is rejected; 20 by default.
    reuse : dataset or path, optional
        An earlier release. Only records that are new or changed are fingerprinted.
    like : dict, optional
        The `features` of a dataset or map: make the same, or refuse.
    overwrite : bool
        Replace a dataset at `out`, once the new one is whole.

    Returns
    -------
    Dataset
        Its `summary` has the counts, and its `rejections` each record that gave no row. Its
        notes, such as which numeric columns were set aside, are also given as warnings.
    """
    dataset = write_dataset(paths, out, reuse=reuse, like=like, overwrite=overwrite, **options)
    for note in dataset.summary.get("notes", ()):
        warnings.warn(note, stacklevel=2)
    return dataset


def write_dataset(
    paths: Any,
    out: PathLike,
    *,
    reuse: PathLike | Dataset | None = None,
    like: FeatureSpec | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Dataset:
    """Do the work of `ingest`, for a caller that reports the summary itself."""

    def write() -> str:
        record = RunRecord(executor, "ingest")
        chosen, old = _settle(options, like, reuse)
        inputs = inputs_of(paths, chosen)
        identity = _identity(inputs, chosen, old)
        read = [as_paths(paths), paths if isinstance(paths, Dataset) else None, reuse]
        with staged(out, identity, overwrite, inputs=read) as stage:
            earlier = EarlierRelease(old, chosen.like) if old else None
            writer = _write_rows(inputs, chosen, earlier, stage, executor)
            about = writer.finish()
            summary = _summary(writer.tally, inputs, about["features"])
            if earlier:
                summary["release"] = earlier.differences(stage.path)
                summary["notes"] = [*summary.get("notes", ()), *earlier.notes]
            run = record.finish(identity["options"], identity["inputs"])
            stores.mark_complete(stage.path, "dataset", about | {"summary": summary, "run": run})
        return locations.absolute(out)

    if isinstance(paths, Iterator):  # such as `Path.glob` gives, or one of RDKit's suppliers
        paths = list(paths)
    with current_executor(paths) as executor:
        return open_dataset(executor.lead(write))


def input_identity(
    paths: Any, *, reuse: Any = None, like: FeatureSpec | None = None, **options: Any
) -> dict[str, Any]:
    """Return JSON that changes with the input or the options. No file's content is read."""
    chosen, old = _settle(options, like, reuse)
    return _identity(inputs_of(paths, chosen), chosen, old)


def _settle(
    given: dict[str, Any], like: FeatureSpec | None, reuse: Any
) -> tuple[ReadOptions, Dataset | None]:
    options = ReadOptions.given(given, like)
    if reuse is None:
        return options, None
    old = reuse if isinstance(reuse, Dataset) else open_dataset(reuse)
    return replace(options, like=kind_to_make(old, like)), old


def _identity(inputs: list[Input], options: ReadOptions, old: Dataset | None) -> dict[str, Any]:
    from importlib.metadata import version

    stamps = [(one.name, one.identity()) for one in inputs]
    return {
        "inputs": {
            "first": inputs[0].name,
            "count": len(inputs),
            "hash": listing.hash_json(stamps),
        },
        "options": {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(options).items()
            if value not in (None, {})
        },
        "reuse": old and old.identity,
        "rdkit": version("rdkit"),
    }


def _write_rows(
    inputs: list[Input],
    options: ReadOptions,
    earlier: EarlierRelease | None,
    stage: Stage,
    executor: Executor,
) -> DatasetWriter:
    checkpoint = f"{stage.scratch}/ingest.npz"
    writer = DatasetWriter(stage.path)
    resumed = locations.exists(stage.path)
    if locations.exists(checkpoint):
        writer.load(checkpoint)
    while True:
        verdicts = writer.tally.verdicts
        try:
            chosen = replace(options, verdicts=verdicts)
            _append_rest(writer, inputs, chosen, earlier, checkpoint, executor)
        except TooNarrow as wider:
            form, dtype = wider.args
            tally = WriterState(form, dtype, verdicts)
        except ReadAgain as found:
            tally = WriterState(verdicts=verdicts | found.verdicts)
        else:
            break
        locations.remove(checkpoint)
        locations.remove(stage.path)
        writer = DatasetWriter(stage.path, tally)
    for name in locations.list_files(stage.path) if resumed else ():
        if name.endswith(".partial"):  # a write that the kill cut short
            locations.remove(f"{stage.path}/{name}")
    return writer


def _append_rest(
    writer: DatasetWriter,
    inputs: list[Input],
    options: ReadOptions,
    earlier: EarlierRelease | None,
    checkpoint: str,
    executor: Executor,
) -> None:
    tally, rows = writer.tally, only_rows(inputs)
    start = (len(tally.files) - 1, tally.files[-1]["read"]) if tally.files else (0, 0)
    batches = read_batches(
        inputs, options, executor, start, tally.kind, tally.layout.get("guesses")
    )
    saved, between_batches = time.monotonic(), True
    with progress.task("Reading", rows and len(rows), "records") as task:  # type: ignore[arg-type]
        task.advance(tally.read, f"resumed after {tally.read:,}" if tally.read else None)
        try:
            for batch in with_features(batches, executor, options.molecule_timeout, earlier):
                between_batches = False
                writer.append(batch)
                between_batches = True
                task.advance(len(batch))
                if tally.read >= _ENOUGH_TO_JUDGE and 20 * tally.kept < tally.read:
                    break
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    writer.save(checkpoint)
                    saved = time.monotonic()
        except KeyboardInterrupt:
            if between_batches:
                writer.save(checkpoint)
            raise
    if 2 * tally.kept < tally.read:
        raise InputError(_mostly_rejected(tally, inputs[0].name))


def _mostly_rejected(tally: WriterState, name: str) -> str:
    reason = max(tally.reasons, key=tally.reasons.__getitem__)
    column = tally.layout.get("smiles_column")
    cause = "Is the file damaged, or of another format than its name says?"
    if column and reason in ("not valid SMILES", "empty structure"):
        cause = f"Column {column!r} probably does not hold SMILES; name one with --smiles-column."
    if reason == gaps.REASON:
        cause = "Give --drop-missing columns instead."
    if "timed out" in reason:
        cause = "Allow more time with --molecule-timeout."
    return (
        f"{tally.read - tally.kept:,} of {tally.read:,} records read from {name} were rejected, "
        f"most often as: {reason}. {cause}"
    )


def _summary(tally: WriterState, inputs: list[Input], features: FeatureSpec) -> dict[str, Any]:
    empty = [{"read": 0, "rejected": 0}] * (len(inputs) - len(tally.files))
    files = zip(inputs, tally.files + empty, strict=True)
    layout = {name: value for name, value in tally.layout.items() if name != "guesses"}
    return {
        "read": tally.read,
        "kept": tally.kept,
        "rejected": tally.read - tally.kept,
        "changed": tally.changed,
        "reasons": dict(sorted(tally.reasons.items(), key=lambda pair: -pair[1])),
        "features": features,
        "kept_columns": [*tally.columns],
        **layout,
        "files": [{"path": one.name, **counts} for one, counts in files],
    }
