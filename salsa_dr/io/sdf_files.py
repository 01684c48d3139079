"""Writing a table as an SD file: a molecule for each row, with the columns as its tags."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from salsa_dr import progress
from salsa_dr.chemistry import supervisor
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage import paths
from salsa_dr.storage.cells import as_text, is_text

log = logging.getLogger(__name__)

_BATCH_ROWS = 256
_STRUCTURE_NAME = re.compile(r"smiles(_.*)?|.*_smiles|core|scaffold")
_NO_ATOMS = "\n\n\n  0  0  0  0  0  0  0  0  0  0999 V2000\nM  END\n"
# A line that begins so would end a record or a mol block, or begin a tag.
_MARKUP = re.compile(r"^(?=\$\$\$\$|M  END|>\s*<)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


def structure_columns(table: pa.Table) -> list[str]:
    """Return the columns of text that are named as structures, with "smiles" first."""
    texts = (field.name for field in table.schema if is_text(field.type))
    return sorted(filter(_STRUCTURE_NAME.fullmatch, texts), key=lambda name: name != "smiles")


@dataclass(frozen=True)
class _Records:
    """The text of some records, and how many have no molecule, or not its stereochemistry."""

    text: bytes
    count: int
    unreadable: int
    distorted: int


def write_sdf(tables: Iterable[pa.Table], path: str, compress: bool) -> None:
    """Write the parts of a table. The workers lay the molecules out."""
    filesystem, name = paths.locate(path)
    unreadable = distorted = 0
    with (
        current_executor() as executor,
        filesystem.open(name, "wb", compression="gzip" if compress else None) as file,
        progress.task("Writing the structures") as task,
    ):
        for records in executor.map(partial(_records, None), _batches(tables)):
            file.write(records.text)
            unreadable += records.unreadable
            distorted += records.distorted
            task.advance(records.count)
    if unreadable:
        log.warning(f"{unreadable:,} records have no atoms, since RDKit cannot read their SMILES.")
    if distorted:
        log.warning(
            f"The drawings of {distorted:,} molecules do not show all their stereochemistry. "
            "Their SMILES tags do."
        )


def sdf_records(table: pa.Table, structure: str | None = None) -> bytes:
    """Return a table's records. The molecules are its column `structure`, or else its SMILES."""
    return _records(structure, table).text


def _batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for table in tables:
        for start in range(0, len(table), _BATCH_ROWS):
            # A slice would be pickled with the whole table.
            yield table.take(list(range(start, min(start + _BATCH_ROWS, len(table)))))


def _records(structure: str | None, table: pa.Table) -> _Records:
    structure = structure or next(iter(structure_columns(table)), None)
    if structure is None:
        raise InputError("These rows have no SMILES. Write a .csv, .parquet or .xlsx.")
    smiles = as_text(table[structure]).to_pylist()
    drawn = supervisor.each("salsa_dr.chemistry.exports:mol_block", None, smiles)
    blocks = [_NO_ATOMS if isinstance(one, str) else one[0] for one in drawn]
    ids = _spelled(table["id"]) if "id" in table.column_names else [""] * len(table)
    titles = [_MARKUP.sub(" ", " ".join(one.splitlines())) for one in ids]
    tags = [_tags(name, table[name]) for name in table.column_names]
    records = zip(titles, blocks, *tags, strict=True)
    return _Records(
        text="".join("".join(record) + "$$$$\n" for record in records).encode(),
        count=len(table),
        unreadable=sum(isinstance(one, str) for one in drawn),
        distorted=sum(not isinstance(one, str) and not one[1] for one in drawn),
    )


def _tags(name: str, cells: pa.ChunkedArray) -> list[str]:
    """Return a column's tag for each record. A missing value has none."""
    label = re.sub(r"[<>\x00-\x1f]", "_", name)
    values = map(_tag_value, _spelled(cells))
    return [value and f">  <{label}>\n{value}\n\n" for value in values]


def _spelled(cells: pa.ChunkedArray) -> list[str]:
    if cells.type == pa.float64():  # without the rounding noise of 180.15899999999996
        return ["" if one is None or one != one else f"{one:.15g}" for one in cells.to_pylist()]
    return [_CONTROL.sub(" ", text) for text in as_text(cells).to_pylist()]


def _tag_value(text: str) -> str:
    """Return text in which no line can be taken for the format's own. A blank one ends a tag."""
    return _MARKUP.sub(" ", "\n".join(line for line in text.splitlines() if line.strip()))
