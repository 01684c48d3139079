"""Text tables: CSV, TSV, whitespace tables, .smi and CID-SMILES."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.io.readers import blocks, delimited
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.blocks import Position, TextReader
from salsa_dr.io.readers.files import suffix_of, text_blocks
from salsa_dr.io.readers.headers import Heading, Row, find_heading
from salsa_dr.io.readers.layout import choose_roles
from salsa_dr.io.readers.lines import split_lines
from salsa_dr.io.readers.numbers import TRUTHS
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import SAMPLE_ROWS
from salsa_dr.io.readers.tables import TextTables

SMILES_SUFFIXES = (".smi", ".smiles", ".ism", ".can", ".cxsmiles")
_BLOCKS_OF_NUMBERS = 4  # times as long as others: numbers take less memory and work than text
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_EXTENSION = re.compile(r" (\|\S*\|)(?=\s|$)")  # of CXSMILES: it belongs to the SMILES before it
# A line up to its 1,024th possible delimiter outside quotation marks, which is enough to judge by.
_FIRST_CELLS = re.compile(r'(?:(?:"[^"]*"|[^"\t;,|])*+[\t;,|]){1024}')
_GLUE = "\x7f"  # stands for that space while a line is split at white space


def read(path: str, options: ReadOptions) -> TextReader | None:
    """Open a text table, or return None if it has no records."""
    is_smi = suffix_of(path) in SMILES_SUFFIXES
    lines = _first_lines(path, options)
    delimiter = _delimiter(lines, options, is_smi)
    rows, line_ends = _rows(lines, delimiter)
    if (heading := find_heading(rows, options, molecules=is_smi)) is None:
        return None
    heading = _continued(heading, path, delimiter, options)
    skipped = line_ends[heading.first_row - 1] if heading.first_row else 0
    quoted = any('"' in line for line in lines)
    # Lists of molecules have no quoting, and their lines may stop early or run on.
    molecules = any(naming.smiles_atoms(cell) > 1 for row in rows for cell in row[:2])
    bare = delimiter in "\t " and not heading.named and not quoted
    is_list = bare and (is_smi or (molecules and len(heading.names) == 2))
    if is_list:
        heading.names = ["1", "2", "comment"]
        rows = [row[:2] for row in rows]
    sample = heading.sample(rows)
    if is_list and is_smi and not options.smiles_column:
        second = [naming.smiles_atoms(cell) > 3 for cell in sample.cells("2")]
        options = replace(options, smiles_column="2" if 2 * sum(second) > len(rows) else "1")
    size = max(blocks.BLOCK_BYTES, sum(len(line.encode()) + 2 for line in lines[:skipped]))
    del lines, rows  # for a wide table, these cells take hundreds of megabytes
    roles = choose_roles(sample, options)
    roles.notes += heading.notes
    cells: Callable[[bytes, int], pa.Table]
    if is_list or (delimiter == " " and not quoted):
        optional = {"1", "2", "comment"} - {roles.smiles, roles.id} if is_list else set()
        cells = partial(_split, delimiter, heading, optional)
    else:
        numbers = {
            name
            for name in roles.features
            if name != roles.id and sample.columns[name][0].as_py() not in TRUTHS
        }
        # BindingDB adds cells for a protein's further chains. A stray comma would look the same.
        ragged = (
            delimiter == "\t" and not roles.features and bool(roles.smiles or options.cells_only)
        )
        cells = delimited.DelimitedParser(delimiter, heading, numbers, ragged).parse
        size *= _BLOCKS_OF_NUMBERS if numbers else 1
    parse = partial(_parse, cells, TextTables.of(sample, roles, options))
    return TextReader(path, options.encoding, parse, size, skipped=skipped)


def _parse(
    cells: Callable[[bytes, int], pa.Table], tables: TextTables, block: bytes, before: Position
) -> Batch | None:
    return tables.batch(cells(block, before.lines), before.records)


def read_rows(path: str, options: ReadOptions) -> list[Row]:
    """Return all the cells of a small table, whose rows may differ in length."""
    delimiter = _delimiter(_first_lines(path, options), options, is_smi=False)
    lines = "".join(text_blocks(path, options.encoding)).rstrip("\x1a").split("\n")
    return _rows(lines, delimiter)[0]


def _first_lines(path: str, options: ReadOptions) -> list[str]:
    lines: list[str] = []
    size, wanted = 0, SAMPLE_ROWS + (options.skip_rows or 0)
    with closing(text_blocks(path, options.encoding, 2**16)) as start:
        for block in start:
            if "\0" in block:
                raise InputError("it holds NUL bytes. If it is text, give its --encoding.")
            if block.startswith("<datawarrior-fileinfo>"):
                raise InputError(naming.DATAWARRIOR)
            lines += block.removesuffix("\n").split("\n")
            size += len(block)
            if len(lines) > wanted or (size > 2**18 and len(lines) > wanted - SAMPLE_ROWS + 20):
                break
    return lines[:wanted]


def _continued(heading: Heading, path: str, delimiter: str, options: ReadOptions) -> Heading:
    """Give x_part2.csv the header of x.csv: ChEMBL's large downloads have one in the first part."""
    first = re.sub(r"_part\d+(?=\.[ct]sv(\.\w+)?$)", "", path)
    if heading.named or first == path or options.header is False:
        return heading
    try:
        above = find_heading(_rows(_first_lines(first, options), delimiter)[0], options)
    except (FileNotFoundError, KeyError):  # in a folder, or in an archive
        return heading
    if above and above.named and len(above.names) == len(heading.names):
        return replace(heading, names=above.names, named=True)
    return heading


def _delimiter(lines: list[str], options: ReadOptions, is_smi: bool) -> str:
    if given := _DELIMITER_NAMES.get(options.delimiter or "", options.delimiter):
        if len(given) != 1:
            raise InputError(f"--delimiter is one character, 'tab' or 'space', not {given!r}.")
        return given
    lines = [line for line in lines[options.skip_rows or 0 :] if line.strip()]
    lines = [_EXTENSION.sub("", line) for line in lines if not line.startswith("#")][:40]
    if is_smi and all(naming.smiles_atoms(line.split()[0]) for line in lines[-1:]):
        return "\t" if 2 * sum("\t" in line.strip() for line in lines) > len(lines) else " "
    lines = [start[0][:-1] if (start := _FIRST_CELLS.match(line)) else line for line in lines]
    few = lines[: max(6, 2**13 // (1 + max(map(len, lines), default=0)))]
    if not re.search("[\t;,|]", "".join(few)):
        return " "
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(few), delimiters=list("\t;,|"))
    found = (dialect and dialect.delimiter) or " "
    stray = 2 * sum(found in line for line in few) < len(few) and found not in few[-1]
    return " " if stray else found


def _rows(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """Return the rows that the lines make, and the number of lines up to the end of each."""
    if delimiter == " " and not any('"' in line for line in lines):
        rows = [[cell.replace(_GLUE, " ") for cell in _glued(line).split()] for line in lines]
        return rows, [*range(1, len(lines) + 1)]
    pairs = [([*map(str.strip, row)], end) for row, end in delimited.split_rows(lines, delimiter)]
    return [row for row, _ in pairs], [end for _, end in pairs]


def _glued(text: str) -> str:
    return _EXTENSION.sub(rf"{_GLUE}\1", text)


def _split(
    delimiter: str, heading: Heading, optional: set[str], block: bytes, lines_before: int
) -> pa.Table:
    """Return the cells of unquoted lines, without the `optional` fields that no line has."""
    text = block.decode()
    extended = delimiter == " " and " |" in text
    cells = split_lines(_glued(text) if extended else text, delimiter, len(heading.names))
    if extended:
        cells = [pc.replace_substring(column, _GLUE, " ") for column in cells]
    table = heading.table(cells)
    return table.drop_columns([one for one in optional if pc.all(pc.equal(table[one], "")).as_py()])
