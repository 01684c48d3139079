"""The cells of CSV and TSV files, once their delimiter and heading are known."""

from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from salsa_dr.errors import InputError
from salsa_dr.storage.cells import text_bytes
from salsa_dr.storage.readers.ahead import ahead
from salsa_dr.storage.readers.files import LONG_LINE, MAX_LINE, open_bytes
from salsa_dr.storage.readers.headers import Heading

_BLOCK = 2**23


def read_cells(
    path: str,
    encoding: str | None,
    delimiter: str,
    heading: Heading,
    skipped: int,
    numbers: list[str],
) -> Generator[pa.Table, None, None]:
    """Yield the cells below the first `skipped` lines as text, but `numbers` perhaps as floats."""
    with open_bytes(path) as file:
        offset = lines = 0
        if numbers and not encoding:
            offset, lines = yield from _clean_numbers(file, delimiter, heading, skipped, numbers)
            file.seek(offset)
        if offset:
            skipped = 0
        yield from _any_cells(file, encoding, delimiter, heading, skipped, lines)


def _clean_numbers(
    file: IO[bytes], delimiter: str, heading: Heading, skipped: int, numbers: list[str]
) -> Generator[pa.Table, None, tuple[int, int]]:
    """Parse whole blocks with Polars, which is the faster, until one has a blemish or is the last.

    Returns the bytes and the lines that were read. Small files never pay for importing it.
    """
    numeric = set(numbers)

    def parse(block: bytes) -> pa.Table | None:
        import polars as pl

        quote = '"' if b'"' in block else None
        if not block.endswith(b"\n") or (quote and block.count(b'"') % 2):
            return None
        types = [pl.Float64 if name in numeric else pl.String for name in heading.names]
        schema = {f"column_{n + 1}": kind for n, kind in enumerate(types)}
        try:
            frame = pl.read_csv(
                block, has_header=False, separator=delimiter, schema=schema, quote_char=quote
            )
        except pl.exceptions.PolarsError:
            return None
        columns = frame.to_arrow().columns
        table = heading.table(columns)
        # A null is a short line, a blank one or a missing number: Polars does not say which.
        whole = not (columns[-1].null_count or any(table[name].null_count for name in numbers))
        return table if whole else None

    def begun() -> Iterator[tuple[int, Future[pa.Table | None]]]:
        while len(block := file.read(_BLOCK)) == _BLOCK:
            block += file.readline(MAX_LINE)
            yield len(block), parsers.submit(parse, block)

    offset = lines = 0
    above = b"".join(file.readline(MAX_LINE) for _ in range(skipped))
    # Part of each parse is serial, and a second parse fills the cores meanwhile.
    with ThreadPoolExecutor(2, "salsa-dr-parser") as parsers, closing(ahead(begun())) as blocks:
        for size, parsed in blocks:
            if (table := parsed.result()) is None:
                break
            yield table
            offset, lines = (offset or len(above)) + size, (lines or skipped) + len(table)
    return offset, lines


def _any_cells(
    file: IO[bytes],
    encoding: str | None,
    delimiter: str,
    heading: Heading,
    skipped: int,
    lines_before: int,
) -> Iterator[pa.Table]:
    ragged = []

    def on_ragged(row: csv.InvalidRow) -> str:
        if not row.text.strip(delimiter + " \t\x1a") or row.text.startswith("#"):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(n) for n in range(len(heading.names))]
    reading = csv.ReadOptions(
        column_names=names,
        skip_rows=skipped,
        block_size=MAX_LINE,
        encoding=encoding or "utf8",
        use_threads=False,
    )
    parsing = csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    converting = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with csv.open_csv(file, reading, parsing, converting) as reader:
            for cells in reader:
                _require_closed_quotes(cells, delimiter)
                yield heading.table(cells.columns)
    except pa.ArrowInvalid as error:
        if "Empty CSV file" in str(error):
            return
        if "straddl" in str(error):
            raise InputError(f"{LONG_LINE} Is a quotation mark left open?") from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"line {lines_before + row.number:,} has {row.actual_columns} cells, not "
            f"{row.expected_columns}: {row.text[:60]!r}. Is the file truncated, or is a "
            f"{delimiter!r} left unquoted?"
        ) from None


def _require_closed_quotes(cells: pa.RecordBatch, delimiter: str) -> None:
    """Refuse a cell that holds whole lines of the table, which a stray quotation mark took in."""
    gaps = cells.num_columns - 1
    for column in cells.columns:
        if ord("\n") not in np.frombuffer(text_bytes(column), np.uint8):
            continue
        for cell in column.filter(pc.match_substring(column, "\n")).to_pylist():
            n_lines = len(cell.strip().splitlines()) - 1
            # In a narrow table, prose has as many commas by chance. It does not end in a line end.
            telling = gaps > 2 or delimiter == "\t" or cell.endswith("\n")
            if telling and n_lines > 0 and cell.count(delimiter) == n_lines * gaps:
                raise InputError(
                    f"a quotation mark before {cell[:40]!r} is left open, and takes in the next "
                    f"{n_lines:,} line(s). Close it or remove it."
                )
