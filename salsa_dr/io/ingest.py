"""`ingest`: any input to a dataset, with every record accounted for."""

import logging
import os
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.record import RunRecord
from salsa_dr.execution.selection import current_executor
from salsa_dr.execution.workplace import Workplace
from salsa_dr.io.dataset_writer import UnsavedDataset, WritingPlan, WrittenDataset, write_chunks
from salsa_dr.io.first_pass import FirstPass, PartMaker
from salsa_dr.io.merging.merger import Merger
from salsa_dr.io.pipeline import Rules
from salsa_dr.io.readers.features import ReadAgain
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.reuse import EarlierRelease, spec_to_make
from salsa_dr.io.shares import WorkLost
from salsa_dr.io.sources import Input, inputs_of
from salsa_dr.io.types import RowsLike
from salsa_dr.storage import listing, stores
from salsa_dr.storage import paths as locations
from salsa_dr.storage.bundles import Bundles
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.feature_specs import FeatureSpec, installed_rdkit
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import Stage, staged

log = logging.getLogger(__name__)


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

    The workers of the current engine read, fingerprint and write. A run that was stopped resumes
    when it is started again, and every engine and worker count writes the same bits.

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
    chirality : bool, default=False
        Let a Morgan fingerprint tell stereoisomers apart, by their centres and double bonds.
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
            record, resumed = RunRecord(executor, "ingest"), locations.exists(stage.scratch)
            if resumed:
                log.info("Resuming the reading of %s.", self.inputs[0].name)
            write = self._merge if self.options.merge_duplicates else self._write
            written = self._settled(partial(write, executor, stage, identity))
            if written.is_flushed:
                stage.flushed.update(f"{stage.path}/{name}/c" for name in written.layout.dtypes)
            for name in locations.list_files(stage.path) if resumed else ():
                if name.endswith(".partial"):  # a write that the kill cut short
                    locations.remove(f"{stage.path}/{name}")
            written.root["run"] = record.finish(identity["options"], identity["inputs"])
            stores.mark_complete(stage.path, "dataset", written.root)
        return open_dataset(out)

    def to_memory(self, features_only: bool) -> UnsavedDataset:
        """Return the same dataset as `to_store`, without writing anything."""

        def hold(options: ReadOptions) -> WrittenDataset:
            maker = PartMaker(Rules(options), Bundles(None), features_only=features_only)
            return self._both_passes(maker, Workplace(executor, None), None)

        def read() -> UnsavedDataset:
            record = RunRecord(executor, "ingest")
            written = self._settled(hold)
            if not features_only:
                identity = self.identity()
                written.root["run"] = record.finish(identity["options"], identity["inputs"])
            return UnsavedDataset(written)

        with current_executor() as executor:
            return executor.lead(read)

    def _settled(self, attempt: Callable[[ReadOptions], WrittenDataset]) -> WrittenDataset:
        """Start again whenever late records overturn what the first ones suggested."""
        options = self.options
        while True:
            try:
                return attempt(options)
            except ReadAgain as found:
                options = replace(options, verdicts=options.verdicts | found.verdicts)

    def _write(
        self, executor: Executor, stage: Stage, identity: object, options: ReadOptions
    ) -> WrittenDataset:
        """Write all of the dataset but its root."""
        # What a worker of another run saves late must not pass for this one's.
        folder = f"{stage.scratch}/{listing.hash_json([identity, options.verdicts])[:16]}"
        with ExitStack() as stack:
            earlier = None
            if self.reused is None:
                workplace = stack.enter_context(Workplace(executor, stage.scratch))
            else:
                index = stack.enter_context(_local_folder(stage.scratch))
                needed = index, self.reused.path
                workplace = stack.enter_context(Workplace(executor, stage.scratch, needed))
                earlier = EarlierRelease(self.reused, options.like, index, workplace)
            maker = PartMaker(Rules(options), Bundles(folder), earlier)
            try:
                written = self._both_passes(maker, workplace, stage.path)
            except KeyboardInterrupt:
                maker.bundles.spill()
                raise
            written.describe()
            if earlier:
                summary = written.root["summary"]
                summary["release"] = earlier.differences(stage.path, summary["kept"], workplace)
                summary["notes"] = [*summary.get("notes", ()), *earlier.notes]
        return written

    def _merge(
        self, executor: Executor, stage: Stage, identity: object, options: ReadOptions
    ) -> WrittenDataset:
        """Read every record into a dataset beside the output, and write its merged rows."""
        path = f"{stage.scratch}/records.zarr"
        if not stores.store_kind(path):
            replace(self, options=replace(options, merge_duplicates=None)).to_store(path)
        merger = Merger(open_dataset(path), executor)
        merged = Ingestion([merger.rows], ReadOptions())
        written = merged._write(executor, stage, identity, merged.options)
        written.root["summary"] = merger.account(stage.path, written.root["summary"])
        return written

    def _both_passes(
        self, maker: PartMaker, workplace: Workplace, path: str | None
    ) -> WrittenDataset:
        write = partial(
            write_chunks,
            path=path,
            inputs=[one.name for one in self.inputs],
            bundles=maker.bundles,
            workplace=workplace,
            count_repeats=not maker.features_only,
        )
        if plan := WritingPlan.saved(maker.bundles):
            with suppress(WorkLost):  # the first pass makes again what a crash has lost
                return write(plan)
            maker.bundles.remove("plan")
        if path:
            locations.remove(path)
        account = FirstPass(self.inputs, maker, workplace, self.every_row).run()
        return write(WritingPlan.of(account, maker.bundles, workplace))


def _local_folder(scratch: str) -> TemporaryDirectory[str]:
    """Return a new folder whose files can be mapped: in `scratch`, unless that is a URL."""
    if not locations.is_local(scratch):
        return TemporaryDirectory(prefix="salsa-dr-")
    locations.remove(parent := f"{scratch}/index")
    os.makedirs(parent)
    return TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
