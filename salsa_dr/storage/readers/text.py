"""Text tables: CSV, TSV, whitespace tables, .smi and CID-SMILES."""

import csv
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from salsa_dr.errors import InputError
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.files import LONG_LINE, MAX_LINE, open_bytes, suffix_of, text_blocks
from salsa_dr.storage.readers.headers import Heading, Row, find_heading
from salsa_dr.storage.readers.layout import SAMPLE_ROWS
from salsa_dr.storage.readers.lines import split_lines
from salsa_dr.storage.readers.options import Options
from salsa_dr.storage.readers.tables import text_batches

SMILES_SUFFIXES = (".smi", ".smiles", ".ism", ".can", ".cxsmiles")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_EXTENSIONS = re.compile(r" \|\S*\|(?=\s|$)")  # CXSMILES, which no fingerprint here looks at


def read(path: str, options: Options) -> Iterator[Batch]:
    """Yield the records of a text table."""
    smi = suffix_of(path) in SMILES_SUFFIXES
    lines = _first_lines(path, options)
    delimiter = _delimiter(lines, options, smi)
    rows, line_ends = _first_rows(lines, delimiter)
    heading = find_heading(rows, options, molecules=smi)
    skipped = line_ends[heading.first_row - 1] if heading.first_row else 0
    # Lists of molecules have no quoting, and their lines may stop early or run on.
    listing = delimiter in "\t " and not heading.named and not any('"' in n for n in lines)
    listing = listing and (smi or any(naming.smiles_atoms(c) > 1 for row in rows for c in row[:2]))
    if listing and (smi or len(heading.names) <= 3):
        heading.names = ["1", "2", "comment"]
        tables = map(_without_empty, _split(path, options, delimiter, heading, skipped))
        sample = heading.sample([row[:2] for row in rows])
        first_column = smi and not any(naming.smiles_atoms(c) > 1 for c in sample.cells("2"))
        if first_column and not options.smiles_column:
            options = replace(options, smiles_column="1")
    else:
        reader = _split if delimiter == " " and not any('"' in n for n in lines) else _parse
        tables = reader(path, options, delimiter, heading, skipped)  # type: ignore[assignment]
        if any(f'{delimiter} "' in line for line in lines[:8]):
            tables = map(_unquoted, tables)
        sample = heading.sample(rows)
    yield from text_batches(tables, sample, options, heading.notes)


def _first_lines(path: str, options: Options) -> list[str]:
    lines: list[str] = []
    size, wanted = 0, SAMPLE_ROWS + (options.skip_rows or 0)
    with closing(text_blocks(path, options.encoding, 2**16)) as blocks:  # type: ignore[type-var]
        for block in blocks:
            if "\0" in block:
                raise InputError("it holds NUL bytes. If it is text, give its --encoding.")
            lines += block.removesuffix("\n").split("\n")
            size += len(block)
            if len(lines) > wanted or (size > 2**18 and len(lines) > wanted - SAMPLE_ROWS + 20):
                break
    return lines[:wanted]


def _delimiter(lines: list[str], options: Options, smi: bool) -> str:
    if options.delimiter:
        delimiter = _DELIMITER_NAMES.get(options.delimiter, options.delimiter)
        if len(delimiter) != 1:
            raise InputError(f"--delimiter is one character, 'tab' or 'space', not {delimiter!r}.")
        return delimiter
    lines = [line for line in lines[options.skip_rows or 0 :] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")][:40]
    if smi and all(naming.smiles_atoms(line.split()[0]) for line in lines[-1:]):
        return "\t" if 2 * sum("\t" in line.strip() for line in lines) > len(lines) else " "
    from clevercsv import Detector

    few = lines[: max(6, 2**13 // (1 + max(map(len, lines), default=0)))]
    dialect = Detector().detect("\n".join(few), delimiters=list("\t;,|")) if few else None
    return (dialect and dialect.delimiter) or " "


def _first_rows(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """Return the rows that the lines make, and the number of lines up to the end of each."""
    if delimiter == " " and not any('"' in line for line in lines):
        return [_EXTENSIONS.sub("", line).split() for line in lines], [*range(1, len(lines) + 1)]
    csv.field_size_limit(max(csv.field_size_limit(), 32 * MAX_LINE))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    pairs = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    return [row for row, _ in pairs], [end for _, end in pairs]


def _split(
    path: str, options: Options, delimiter: str, heading: Heading, skipped: int
) -> Iterator[pa.Table]:
    for block in text_blocks(path, options.encoding):
        if skipped:
            *passed, block = block.split("\n", skipped)
            skipped -= len(passed)
        if delimiter == " " and " |" in block:
            block = _EXTENSIONS.sub("", block)
        yield heading.table(split_lines(block, delimiter, len(heading.names)))


def _parse(
    path: str, options: Options, delimiter: str, heading: Heading, skipped: int
) -> Iterator[pa.Table]:
    ragged = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(delimiter + " \t") or row.text.startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(n) for n in range(len(heading.names))]
    reading = arrow_csv.ReadOptions(
        column_names=names,
        skip_rows=skipped,
        block_size=MAX_LINE,
        encoding=options.encoding or "utf8",
        use_threads=False,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    converting = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with (
            open_bytes(path) as file,
            arrow_csv.open_csv(file, reading, parsing, converting) as reader,
        ):
            for cells in reader:
                yield heading.table(cells.columns)
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise InputError(f"{LONG_LINE} Is a quotation mark left open?") from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"line {row.number} has {row.actual_columns} cells, not {row.expected_columns}: "
            f"{row.text[:60]!r}. Is the file truncated, or is a {delimiter!r} left unquoted?"
        ) from None


def _without_empty(table: pa.Table) -> pa.Table:
    """Drop the optional columns of a list of molecules where no line has them."""
    optional = table.select(["comment"])
    return table if pc.any(pc.not_equal(optional[0], "")).as_py() else table.select(["1", "2"])


def _unquoted(table: pa.Table) -> pa.Table:
    """Remove the quotation marks that a space after the delimiter hid from the parser."""
    columns = [pc.replace_substring_regex(one, r'^ +"(.*)"\s*$', r"\1") for one in table.columns]
    return pa.table(columns, names=table.column_names)
