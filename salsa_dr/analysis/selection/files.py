"""Writing chosen rows or any other table, a piece at a time, whole or not at all."""

import uuid
from collections.abc import Iterable, Iterator
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.selection.chosen_rows import Selection
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.io.endings import STRUCTURE_FILES, TABLES, ending_of
from salsa_dr.io.ingest import ingest
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.sdf_files import write_sdf
from salsa_dr.io.sources import Input
from salsa_dr.io.table_files import TableFile
from salsa_dr.io.types import RowsLike
from salsa_dr.io.workbooks import require_sheet_holds, write_workbook
from salsa_dr.storage import outputs, paths
from salsa_dr.storage.cells import as_text, text_bytes
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.staging import Stage, staged

FORMATS = (*TABLES, *STRUCTURE_FILES, ".smi", ".zarr")


def require_writable(out: PathLike, overwrite: bool, *inputs: object) -> None:
    """Refuse an output before any work is done for it."""
    kind = "dataset" if ending_of(out, *FORMATS) == ".zarr" else outputs.FILE
    outputs.require_writable(out, overwrite, kind, inputs=inputs)


def write_tables(tables: Iterable[pa.Table], out: PathLike, overwrite: bool) -> None:
    """Write the parts of a table as CSV, TSV, Parquet, SDF, a workbook, or SMILES and ids.

    In SDF and workbooks, the columns that `io.sdf_files.structure_columns` names are molecules.
    """
    suffix = ending_of(out, *FORMATS)
    with staged(out, uuid.uuid4().hex, overwrite, outputs.FILE) as stage:
        stage_tables(tables, stage, suffix)


def stage_tables(tables: Iterable[pa.Table], stage: Stage, suffix: str) -> None:
    """Write the parts of a table as the output of a stage, in the format that `suffix` names."""
    if suffix == ".xlsx":
        return write_workbook(tables, stage.path)
    if suffix in STRUCTURE_FILES:
        return write_sdf(tables, stage.path, compress=suffix.endswith(".gz"))
    file, count = TableFile(f"{stage.scratch}/parts", suffix), 0
    for count, table in enumerate(tables, 1):
        if suffix == ".smi":
            paths.write_bytes(f"{file.folder}/{count - 1}", _lines(table))
        else:
            file.write_part(count - 1, table)
    return file.join(count, stage.path)


def _lines(table: pa.Table) -> memoryview:
    ids = pc.replace_substring_regex(as_text(table["id"]), r"[\t\r\n]", " ")
    return text_bytes(pc.binary_join_element_wise(as_text(table["smiles"]), "\t", ids, "\n", ""))


def write_selection(
    executor: Executor, chosen: Selection, out: PathLike, overwrite: bool
) -> Dataset | int:
    """Write the rows, and return their dataset or else their number."""
    placed, suffix = chosen.placed, ending_of(out, *FORMATS)
    require_writable(out, overwrite, placed.data)
    if suffix.startswith((".smi", ".sdf")) and not placed.smiles:
        placed.require_whole("Writing structures")
        raise InputError("These rows have no SMILES. Write a .csv, .parquet or .zarr.")
    if suffix == ".xlsx":
        require_sheet_holds(len(chosen))
    if suffix != ".zarr":
        write_tables(chosen.tables(executor), out, overwrite)
        return len(chosen)
    if chosen.features is None:
        raise InputError(
            f"A dataset needs the rows' features. {placed.lost or 'Give the data too.'}"
        )
    if not len(chosen):
        raise InputError("No row meets the criteria, and a dataset needs some. Loosen them.")
    rows = cast(RowsLike, _SelectionInput(chosen, chosen.features))
    return ingest(rows, out, overwrite=overwrite)


class _SelectionInput(Input):
    """The rows as `ingest` takes them. Their old coordinates are left out."""

    def __init__(self, chosen: Selection, features: RowSource) -> None:
        self.chosen, self._identity = chosen, uuid.uuid4().hex
        self.name = f"a selection from {getattr(features, 'path', 'rows in memory')}"
        self.spec = features.features or numeric_features(features.shape[1])

    def identity(self) -> str:
        return self._identity

    def batches(self, options: ReadOptions, start: int, executor: Executor) -> Iterator[Batch]:
        placed = self.chosen.placed
        for _, table, block in self.chosen.pieces(executor, True, start):
            cells = {name: as_text(table[name]) for name in table.column_names}
            ids = cells.pop("id")
            smiles = cells.pop("smiles") if placed.smiles else None
            columns = dict([*cells.items()][len(placed.axes) :])
            yield Batch(self.spec, block, ids=ids, smiles=smiles, columns=columns)
