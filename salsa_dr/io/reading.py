"""Input files with their options, as a command is given them."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.io.inputs import open_input, origin_of
from salsa_dr.io.matrices import open_matrix
from salsa_dr.io.table_files import TableFile
from salsa_dr.storage import paths
from salsa_dr.storage.dataset import Dataset, Summary
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import Stage
from salsa_dr.storage.types import FeatureSpec

log = logging.getLogger(__name__)


def is_file(y: object) -> bool:
    """Tell a path from the name of a column."""
    return isinstance(y, os.PathLike) or (isinstance(y, str) and "." in y and paths.exists(y))


@dataclass(frozen=True)
class InputFiles:
    """Input files with `ingest`'s options. `report` is given the summary of any that are read.

    `matrices` are the files of what a method's `fit` takes beside X, such as weights. `y` is
    the column of the labels, or the file or columns of a second view. `usual_ids` is the column
    to take ids from if the input has it, and the options name no other.
    """

    files: list[paths.PathLike]
    options: dict[str, Any]
    report: Callable[[Summary], None] = lambda summary: None
    matrices: dict[str, str] = field(default_factory=dict)
    byte_order: str | None = None
    y: str | None = None
    usual_ids: str | None = None

    def beside(self) -> dict[str, Matrix]:
        """Open the `matrices`, whose text is written as the input's is."""
        shared = {
            k: v for k, v in self.options.items() if k in ("delimiter", "decimal", "encoding")
        }
        shared["byte_order"] = self.byte_order
        return {name: open_matrix(path, **shared) for name, path in self.matrices.items()}

    def rows(
        self,
        at: str,
        like: FeatureSpec | None = None,
        *,
        matrix: bool = False,
        aside: Sequence[str] = (),
    ) -> tuple[RowSource, Origin]:
        """Do `open_input`. Plain files become a dataset at `at`, and its summary is reported."""
        if matrix and len(self.files) > 1:
            raise InputError("A precomputed matrix is one file. Give weights with --weights.")
        if matrix:
            whole = open_matrix(self.files[0], byte_order=self.byte_order, **self.options)
            return whole, origin_of(whole)
        options: dict[str, Any] = self.options | {"usual_id_column": self.usual_ids}
        source, origin = open_input(self.files, like=like, aside=aside, store_at=at, **options)
        if origin.owned and isinstance(source, Dataset):
            self.report(source.summary)
        return source, origin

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
