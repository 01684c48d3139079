"""`ingest`: any input to a dataset, with every record accounted for."""

import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.io import gaps
from salsa_dr.io.dataset_writer import (
    DatasetRoot,
    DatasetWriter,
    TooNarrow,
    UnsavedDataset,
    WriterState,
)
from salsa_dr.io.merging.merger import Merger
from salsa_dr.io.pipeline import read_batches, with_features
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.features import ReadAgain
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.reuse import EarlierRelease, spec_to_make
from salsa_dr.io.sources import Input, RowsInput, inputs_of
from salsa_dr.io.types import RowsLike
from salsa_dr.storage import listing, stores
from salsa_dr.storage import paths as locations
from salsa_dr.storage.dataset import Dataset, FileSummary, open_dataset
from salsa_dr.storage.feature_specs import FeatureSpec, installed_rdkit
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import Stage, staged

CHECKPOINT_SECONDS = 3.0
_ENOUGH_TO_JUDGE = 5_000


def ingest(
    paths: RowsLike,
    out: PathLike,
    *,
    reuse: PathLike | Dataset | None = None,
    like: FeatureSpec | None = None,
    overwrite: bool = False,
    **options: object,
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
    reuse : dataset or path, default=None
        An earlier release. Only records that are new or changed are fingerprinted.
    like : dict, default=None
        The `features` of a dataset or map: make the same, or refuse.
    overwrite : bool, default=False
        Replace a dataset at `out`, once the new one is whole.
    fingerprint : {"morgan", "ecfp4", "ecfp6", "maccs", "rdkit", "pubchem", "bits"}, default=None
        None means Morgan. "pubchem" and "bits" read the input's CACTVS keys or 0/1 strings.
    morgan_radius : int, default=None
        The radius of a Morgan fingerprint. None means 2.
    n_bits : int, default=None
        The size of a Morgan or RDKit fingerprint; None means 2,048. For a uint8 array, it says
        that the rows are packed bits.
    structures : {"parent", "as-is"}, default=None
        Unless it is "as-is", salts are stripped and charges neutralised before fingerprinting.
    merge_duplicates : bool, default=False
        Give each structure one row, with the median, spread and count of its measurements.
        Different types and units get columns of their own, and concentrations one such as pIC50.
    smiles_column : str, default=None
        The column of structures, where that is not obvious. Without a header, columns are called
        "1", "2" and so on.
    id_column : str, default=None
        The column of ids, where that is not obvious.
    fingerprint_column : str, default=None
        The column of ready-made fingerprints, where that is not obvious.
    columns : list of str, default=None
        The numeric columns to use as features. None takes all that are no ids or labels.
    label_columns : list of str, default=None
        Columns to keep, but not as features.
    drop_missing : {"rows", "columns"}, default=None
        What to leave out where a feature is missing, infinite or not a number. With None, that is
        an error.
    delimiter : str, default=None
        What parts the cells of a text table: one character, "tab" or "space". None detects it.
    decimal : {".", ","}, default=None
        The decimal mark. None detects it.
    header : bool, default=None
        Whether the first row names the columns. None detects it.
    skip_rows : int, default=None
        How many rows above the table to pass over. None passes over titles and comments.
    encoding : str, default=None
        The encoding of a text file. None means UTF-8.
    sheet : str, default=None
        Which sheet of a workbook to read, where several hold tables.
    array : str, default=None
        Which array of a file or of an AnnData object to read, where there are several.
    transpose : bool, default=False
        Whether the array has a column for each sample.
    molecule_timeout : float, default=None
        Processor seconds after which a molecule is rejected. None means 20.

    Returns
    -------
    Dataset
        Its `summary` has the counts, and its `rejections` each record that gave no row. Its
        notes, such as which numeric columns were set aside, are also given as warnings.

    Examples
    --------
    >>> ingest(["CCO", "c1ccccc1"], "two.zarr", fingerprint="maccs").shape  # doctest: +SKIP
    (2, 166)
    """
    dataset = write_dataset(paths, out, reuse=reuse, like=like, overwrite=overwrite, **options)
    for note in dataset.summary.get("notes", ()):
        warnings.warn(note, stacklevel=2)
    return dataset


def write_dataset(
    data: RowsLike, out: PathLike, overwrite: bool = False, **options: Any
) -> Dataset:
    """Do the work of `ingest`, for a caller that reports the summary itself."""
    with current_executor(data) as executor:
        return executor.lead(lambda: Ingestion.of(data, **options).to_store(out, overwrite))


def input_identity(data: RowsLike, **options: Any) -> dict[str, Any]:
    """Return JSON that changes with the input or the options. No file's content is read."""
    return Ingestion.of(data, **options).identity()


@dataclass
class Ingestion:
    """Inputs that are to be read into one dataset, in a store or in memory.

    Attributes
    ----------
    reused : an earlier release, whose fingerprints need not be made again
    every_row : whether a record that gives no row is an error
    """

    inputs: list[Input]
    options: ReadOptions
    reused: Dataset | None = None
    every_row: bool = False

    @classmethod
    def of(
        cls,
        data: RowsLike,
        reuse: PathLike | Dataset | None = None,
        like: FeatureSpec | None = None,
        **options: object,
    ) -> "Ingestion":
        """Take the arguments of `ingest`."""
        chosen = ReadOptions.given(options, like)
        reused = reuse if reuse is None or isinstance(reuse, Dataset) else open_dataset(reuse)
        if reused is not None:
            chosen = replace(chosen, like=spec_to_make(reused, like))
        return cls(inputs_of(data, chosen), chosen, reused)

    def identity(self) -> dict[str, Any]:
        """Return JSON that changes with the input or the options."""
        stamps = [(one.name, one.identity()) for one in self.inputs]
        first = self.inputs[0].name
        return {
            "inputs": {"first": first, "count": len(stamps), "hash": listing.hash_json(stamps)},
            "options": {
                name: list(value) if isinstance(value, tuple) else value
                for name, value in asdict(self.options).items()
                if value not in (None, {})
            },
            "reuse": self.reused and self.reused.identity,
            "rdkit": installed_rdkit(),
        }

    def to_store(self, out: PathLike, overwrite: bool = False) -> Dataset:
        """Write the dataset, as the driver. A run that was stopped resumes."""
        identity, read = self.identity(), [self.reused, [one.stored_at for one in self.inputs]]
        with current_executor() as executor, staged(out, identity, overwrite, inputs=read) as stage:
            record, resumed = RunRecord(executor, "ingest"), locations.exists(stage.path)
            earlier = EarlierRelease(self.reused, self.options.like) if self.reused else None
            if self.options.merge_duplicates:
                root = self._merge(executor, stage)
            else:
                root = self._read(executor, stage, earlier).finish()
            for name in locations.list_files(stage.path) if resumed else ():
                if name.endswith(".partial"):  # a write that the kill cut short
                    locations.remove(f"{stage.path}/{name}")
            if earlier:
                summary = root["summary"]
                summary["release"] = earlier.differences(stage.path)
                summary["notes"] = [*summary.get("notes", ()), *earlier.notes]
            root["run"] = record.finish(identity["options"], identity["inputs"])
            stores.mark_complete(stage.path, "dataset", root)
        return open_dataset(out)

    def to_memory(self, features_only: bool) -> UnsavedDataset:
        """Return the same dataset as `to_store`, without writing anything."""

        def read() -> UnsavedDataset:
            record = RunRecord(executor, "ingest")
            writer = self._read(executor, features_only=features_only)
            root = writer.finish()
            if not features_only:
                identity = self.identity()
                root["run"] = record.finish(identity["options"], identity["inputs"])
            return UnsavedDataset(writer, root)

        with current_executor() as executor:
            return executor.lead(read)

    def _merge(self, executor: Executor, stage: Stage) -> DatasetRoot:
        """Read every record into a dataset beside the output, and write its merged rows."""
        path = f"{stage.scratch}/records.zarr"
        if not stores.store_kind(path):
            replace(self, options=replace(self.options, merge_duplicates=None)).to_store(path)
        merger = Merger(open_dataset(path), executor)
        root = Ingestion([merger.rows], ReadOptions())._read(executor, stage).finish()
        return root | {"summary": merger.account(stage.path, root["summary"])}

    def _read(
        self,
        executor: Executor,
        stage: Stage | None = None,
        earlier: EarlierRelease | None = None,
        features_only: bool = False,
    ) -> DatasetWriter:
        """Read every record. Start again if late ones overturn what the first ones suggested."""
        state = WriterState()
        while True:
            state.files = [FileSummary(path=one.name, read=0, rejected=0) for one in self.inputs]
            writer = DatasetWriter(stage.path if stage else None, state)
            checkpoint = f"{stage.scratch}/writer.npz" if stage else None
            if checkpoint and locations.exists(checkpoint):
                writer.load(checkpoint)
            verdicts = writer.state.verdicts
            try:
                with closing(self._remaining(writer.state, executor, earlier)) as batches:
                    wanted = map(Batch.features_only, batches) if features_only else batches
                    self._append(wanted, writer, checkpoint)
                return writer
            except TooNarrow as wider:
                form, dtype = wider.args
                state = WriterState(form, dtype, verdicts)
            except ReadAgain as found:
                state = WriterState(verdicts=verdicts | found.verdicts)
            for path in filter(None, [checkpoint, writer.path]):
                locations.remove(path)

    def _remaining(
        self, state: WriterState, executor: Executor, earlier: EarlierRelease | None
    ) -> Generator[Batch, None, None]:
        """Yield the records that are not written yet, with their features."""
        begun = [(number, file["read"]) for number, file in enumerate(state.files) if file["read"]]
        batches = read_batches(
            self.inputs,
            replace(self.options, verdicts=state.verdicts),
            executor,
            start=max(begun, default=(0, 0)),
            spec=state.spec,
            guesses=state.roles.get("guesses"),
        )
        return with_features(batches, executor, self.options.molecule_timeout, earlier)

    def _append(
        self, batches: Iterator[Batch], writer: DatasetWriter, checkpoint: str | None
    ) -> None:
        state, name = writer.state, self.inputs[0].name
        lengths = [len(one.rows) for one in self.inputs if isinstance(one, RowsInput)]
        total = sum(lengths) if len(lengths) == len(self.inputs) else None
        saved, between_batches = time.monotonic(), True
        with progress.task("Reading", total, "records") as task:
            task.advance(state.read, f"resumed after {state.read:,}" if state.read else None)
            try:
                for batch in batches:
                    if self.every_row and batch.rejected:
                        index, why = min(batch.rejected.items())
                        raise InputError(
                            f"Record {state.read + index:,} (from 0) of {name} gives no row: "
                            f"{why}. salsa_dr.ingest sets such records aside, and keeps the ids "
                            "of the others."
                        )
                    between_batches = False
                    writer.append(batch)
                    between_batches = True
                    task.advance(len(batch))
                    if state.read >= _ENOUGH_TO_JUDGE and 20 * state.kept < state.read:
                        break
                    if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
                        writer.save(checkpoint)
                        saved = time.monotonic()
            except KeyboardInterrupt:
                if checkpoint and between_batches:
                    writer.save(checkpoint)
                raise
        if 2 * state.kept < state.read:
            raise InputError(_mostly_rejected(state, name))


def _mostly_rejected(state: WriterState, name: str) -> str:
    reason = max(state.reasons, key=state.reasons.__getitem__)
    column = state.roles.get("smiles_column")
    cause = "Is the file damaged, or of another format than its name says?"
    if column and reason in ("not valid SMILES", "empty structure"):
        cause = f"Column {column!r} probably does not hold SMILES; name one with --smiles-column."
    if reason == gaps.REASON:
        cause = "Give --drop-missing columns instead."
    if "timed out" in reason:
        cause = "Allow more time with --molecule-timeout."
    return (
        f"{state.read - state.kept:,} of {state.read:,} records read from {name} were rejected, "
        f"most often as: {reason}. {cause}"
    )
