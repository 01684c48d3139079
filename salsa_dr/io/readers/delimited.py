"""The cells of CSV and TSV files, once their delimiter and heading are known.

Python's `csv` defines how a block reads, and says what is wrong where. Arrow gives the same cells
faster if each line is one whole row, and Polars faster still if they are mostly numbers.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import csv as arrow_csv

from salsa_dr.errors import InputError
from salsa_dr.io.readers.blocks import RunsOn, count_lines
from salsa_dr.io.readers.files import MAX_LINE
from salsa_dr.io.readers.headers import Heading, Row

FURTHER_CELLS = "further cells"  # the column for what a row has beyond the header's width
_FEWEST_FOR_POLARS = 2**22  # bytes: a small file does not pay for importing it
_PEEK = 2**16
_WIDEST_FOR_POLARS = 4096
_END = "\x1a"  # DOS's end of file. Put after a block, it is a row unless a quotation is open.


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[Row, int]]:
    """Yield each row's cells, with the number of lines up to its end."""
    csv.field_size_limit(max(csv.field_size_limit(), 32 * MAX_LINE))
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    return ((row, reader.line_num) for row in reader)


@dataclass(frozen=True)
class DelimitedParser:
    """Reads cells as text, but the columns `numbers` perhaps as floats.

    With `ragged`, a row may have more cells than the header.
    """

    delimiter: str
    heading: Heading
    numbers: set[str]
    ragged: bool

    def parse(self, block: bytes, lines_before: int) -> pa.Table:
        """Return the cells of whole lines. Raises `RunsOn` if the last is inside a quotation."""
        block = block if block.endswith(b"\n") else block + b"\n"
        if (table := self._parse_quickly(block)) is not None:
            return table
        *rows, (last, _) = split_rows(io.StringIO(block.decode() + _END, None), self.delimiter)
        if last != [_END]:
            error = InputError if len(last[-1]) > MAX_LINE else RunsOn
            raise error(_left_open(last[-1].removesuffix(_END)))
        return self._table(rows, lines_before)

    def _parse_quickly(self, block: bytes) -> pa.Table | None:
        """Parse a block if each of its lines is one whole row."""
        quote = '"' if b'"' in block else None
        if quote:
            last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
            spaced = f'{self.delimiter} "'.encode() in block[:_PEEK]  # only `csv` unquotes these
            if spaced or last_line.count(b'"') % 2:
                return None
        table = None
        if len(block) > _FEWEST_FOR_POLARS and 0 < len(self.numbers) <= _WIDEST_FOR_POLARS:
            table = self._by_polars(block, quote)
        table = table or self._by_arrow(block, quote, self.numbers)
        if table is None and self.numbers:
            table = self._by_arrow(block, quote, set())
        if table is None or (quote and len(table) != count_lines(block)):
            return None
        return self.heading.table(table.columns)

    def _by_polars(self, block: bytes, quote: str | None) -> pa.Table | None:
        import polars as pl

        schema = {
            f"column_{number}": pl.Float64 if name in self.numbers else pl.String
            for number, name in enumerate(self.heading.names, 1)
        }
        try:
            table = pl.read_csv(
                block, has_header=False, separator=self.delimiter, schema=schema, quote_char=quote
            ).to_arrow()
        except pl.exceptions.PolarsError:
            return None
        return None if table.columns[-1].null_count else table  # Polars fills out a short line

    def _by_arrow(self, block: bytes, quote: str | None, numbers: set[str]) -> pa.Table | None:
        types = {
            str(number): pa.float64() if name in numbers else pa.string()
            for number, name in enumerate(self.heading.names)
        }
        size = len(block) + 1
        reading = arrow_csv.ReadOptions(column_names=[*types], block_size=size, use_threads=False)
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter, quote_char=quote or False, ignore_empty_lines=False
        )
        converting = arrow_csv.ConvertOptions(column_types=types, null_values=[])
        try:
            return arrow_csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None

    def _table(self, rows: list[tuple[Row, int]], lines_before: int) -> pa.Table:
        names, delimiter = self.heading.names, self.delimiter
        width = max(n for n, name in enumerate(names) if name is not None) + 1
        kept: list[Row] = []
        further, previous = {}, 0
        for row, end in rows:
            start, previous = previous + 1, end
            if end > start:
                self._require_closed_quotes(row)
            if len(row) < width or (len(row) > width and any(map(str.strip, row[width:]))):
                text = delimiter.join(row)
                if not text.strip(f"{delimiter} \t{_END}") or text.startswith("#"):
                    continue
                if len(row) < width or not self.ragged:
                    raise InputError(
                        f"line {lines_before + start:,} has {len(row)} cells, not {width}: "
                        f"{text[:60]!r}. Is the file truncated, or is a {delimiter!r} left "
                        "unquoted?"
                    )
                further[len(kept)] = delimiter.join(row[width:])
            kept.append(row)
        table = self.heading.from_rows(kept)
        if further:
            cells = pa.array([further.get(number, "") for number in range(len(kept))])
            table = table.append_column(FURTHER_CELLS, cells)
        return table

    def _require_closed_quotes(self, row: Row) -> None:
        """Refuse a cell that holds whole lines of the table, which a stray quotation took in."""
        gaps = len(self.heading.names) - 1
        for cell in row:
            n_lines = cell.strip().count("\n")
            # In a narrow table, prose has as many commas by chance. It does not end in a line end.
            telling = gaps > 2 or self.delimiter == "\t" or cell.endswith("\n")
            if telling and n_lines > 0 and cell.count(self.delimiter) == n_lines * gaps:
                raise InputError(_left_open(cell))


def _left_open(cell: str) -> str:
    n_lines = cell.strip().count("\n")
    return (
        f"a quotation mark before {cell[:40]!r} is left open, and takes in the next "
        f"{n_lines:,} line(s). Close it or remove it; or is the file truncated?"
    )
