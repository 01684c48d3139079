"""The step behind `--merge-duplicates`: from a dataset of records to a row for each structure."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.merging.cells import ALL_IDS, RECORD_COUNT, merged_columns
from salsa_dr.io.merging.duplicates import first_rows
from salsa_dr.io.merging.gathering import Gathering, Records
from salsa_dr.io.merging.kinds import Layout
from salsa_dr.io.merging.plan import Plan
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sources import Input, ObjectInput, RowsInput
from salsa_dr.storage import paths, stores
from salsa_dr.storage.dataset import Dataset, Summary, TemporaryFolder
from salsa_dr.storage.records import RecordNumbers


class Merger:
    """Finds the duplicates in `dataset`, and gives the merged rows as an input. Make it as driver.

    A merged row stands where its structure's first record stood, and has its id and SMILES.
    """

    def __init__(self, dataset: Dataset, executor: Executor) -> None:
        name = dataset.summary["files"][0]["path"]
        if dataset.smiles is None:
            raise InputError(
                f"{name} has no structures, and equal features do not make two rows the same "
                "molecule. Leave out --merge-duplicates, or name the SMILES with --smiles-column."
            )
        if taken := {RECORD_COUNT, ALL_IDS} & dataset.columns.keys():
            raise InputError(
                f"{name} has a column {min(taken)!r}, as rows that were merged before have. A "
                "median of medians would be wrong. Merge the original records, or rename it."
            )
        self._dataset, self._folder = dataset, TemporaryFolder()
        self._has_ids = not isinstance(dataset.ids, RecordNumbers)
        self._gathering = Gathering(
            partial(RowsInput(dataset).batches, ReadOptions(), 0, executor),
            first_rows(dataset, dataset.smiles, executor),
            Path(self._folder.name, "repeats"),
        )
        self._plan = Plan.of(Layout.of(dataset.columns), self._records)

    @property
    def rows(self) -> Input:
        """The merged rows."""
        return ObjectInput("the merged rows", self._dataset.identity, self._batches)

    def account(self, path: str, written: Summary) -> Summary:
        """Say what became of every record, in the store at `path` to which `rows` were written.

        Returns the summary that takes the place of the one that was `written`.
        """
        dataset = self._dataset
        numbers = np.asarray(dataset.record_numbers)
        merged = numbers[self._gathering.is_repeat]
        if len(merged):
            stores.write_group(f"{path}/merged")
            stores.write_array(f"{path}/merged/record", merged)
        if not self._has_ids:
            skipped = np.setdiff1d(np.arange(numbers[-1] + 1), numbers[~self._gathering.is_repeat])
            RecordNumbers(written["kept"], skipped).write(f"{path}/ids")
        rejections = f"{dataset.path}/rejections"
        for name in paths.list_files(rejections) if paths.exists(rejections) else ():
            paths.write_bytes(f"{path}/rejections/{name}", paths.read_bytes(f"{rejections}/{name}"))
        measurements = [
            name
            for new in self._plan.measured.values()
            for name in dict.fromkeys([*new.logarithms.values(), *new.names.values()])
        ]
        return dataset.summary | Summary(
            kept=written["kept"],
            merged=len(merged),
            changed=written["changed"],
            kept_columns=written["kept_columns"],
            repeats=written["repeats"],
            repeats_estimated=written["repeats_estimated"],
            measurements=measurements,
            notes=[*dataset.summary.get("notes", ()), *self._plan.notes],
        )

    def _records(self) -> Iterator[Records]:
        with progress.task("Reading the values", len(self._dataset), "records") as task:
            for _, records in self._gathering:
                yield records
                task.advance(len(records.rows))

    def _batches(self, options: ReadOptions) -> Iterator[Batch]:
        for firsts, records in self._gathering:
            if not self._has_ids:  # the numbers of the records are written by `account`
                firsts, records = replace(firsts, ids=None), replace(records, ids=None)
            yield replace(firsts, columns=merged_columns(self._plan, records))
