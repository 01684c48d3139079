"""Input files with their options, as a command is given them."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.io.ingest import write_dataset
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.matrix_files import DAMDS_SUFFIX
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sources import inputs_of, only_rows
from salsa_dr.io.table_files import TableFile
from salsa_dr.storage import paths, stores
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.staging import Stage

log = logging.getLogger(__name__)


def is_file(y: Any) -> bool:
    """Tell a path from the name of a column."""
    return isinstance(y, os.PathLike) or (isinstance(y, str) and "." in y and paths.exists(y))


@dataclass(frozen=True)
class InputFiles:
    """Input files with `ingest`'s options. `report` is given the summary of any that are read.

    `matrices` are the files of what a method's `fit` takes beside X, such as weights. `y` is
    the column of the labels, or the file or columns of a second view. `usual_ids` is the column
    to take ids from if the input has it, and the options name no other.
    """

    files: list[Any]
    options: dict[str, Any]
    report: Callable[[dict[str, Any]], None] = lambda summary: None
    matrices: dict[str, str] = field(default_factory=dict)
    byte_order: str | None = None
    y: str | None = None
    usual_ids: str | None = None

    def matrix(self) -> Matrix:
        """Return the input as a precomputed matrix."""
        if len(self.files) > 1:
            raise InputError("A precomputed matrix is one file. Give weights with --weights.")
        return open_matrix(self.files[0], byte_order=self.byte_order, **self.options)

    def beside(self) -> dict[str, Matrix]:
        """Open the `matrices`, whose text is written as the input's is."""
        shared = {
            k: v for k, v in self.options.items() if k in ("delimiter", "decimal", "encoding")
        }
        shared["byte_order"] = self.byte_order
        return {name: open_matrix(path, **shared) for name, path in self.matrices.items()}

    def open(self, at: str, like: dict[str, Any] | None = None) -> tuple[Dataset, bool]:
        """Return the input as a dataset, and whether it had to be made, at `at`."""
        if str(self.files[0]).lower().endswith(DAMDS_SUFFIX):
            raise InputError(
                f"{self.files[0]} holds no features. If it is a damds matrix, fit mds with "
                "--metric precomputed."
            )
        stored = only_rows(inputs_of(self.files, ReadOptions(**self.options)))
        if isinstance(stored, Dataset):
            if self.options:
                flag = next(iter(self.options)).replace("_", "-")
                raise InputError(
                    f"{stored.path} already holds features, so --{flag} has nothing to act on. "
                    "Leave it out, or give the original file."
                )
            return stored, False
        if stores.store_kind(at) is None:
            write_dataset(self.files, at, like=like, usual_id_column=self.usual_ids, **self.options)
        dataset = open_dataset(at)
        self.report(dataset.summary)
        return dataset, True

    @property
    def inputs(self) -> list[object]:
        """Return all that is read, which no output may replace."""
        return [self.files, *self.matrices.values(), *filter(is_file, [self.y])]


def write_rejections(source: Dataset, stage: Stage, ending: str) -> None:
    """Save the records that gave no row beside a table, which has no place for them."""
    if source.summary["rejected"]:
        frame = source.rejections
        text = {name: pa.string() for name in frame if name != "position"}
        table = pa.table({name: pa.array(frame[name].tolist(), text.get(name)) for name in frame})
        paths.write_bytes(stage.side_file(ending), TableFile("", ".csv").encode(table, header=True))
        log.info("The rejected records are listed in %s.", stage.output + ending)
