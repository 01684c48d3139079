"""The cells of CSV and TSV files, once their delimiter and heading are known.

Polars, which is fast, parses the clean blocks of a large file. Python's `csv`, which says what is
wrong and where, parses any other block, and small files.
"""

import codecs
import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.storage.readers.ahead import ahead
from salsa_dr.storage.readers.files import LONG_LINE, MAX_LINE, open_bytes
from salsa_dr.storage.readers.headers import Heading, Row

FURTHER_CELLS = "further cells"  # the column for what a row has beyond the header's width
_BLOCK = 2**23
_END = "\x1a"  # DOS's end of file. Put after a block, it is a row unless a quotation is open.
_WIDEST_QUICK = 4096  # Polars' cost for each column outweighs its speed beyond this


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[Row, int]]:
    """Yield each row's cells, with the number of lines up to its end."""
    csv.field_size_limit(max(csv.field_size_limit(), 32 * MAX_LINE))
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    return ((row, reader.line_num) for row in reader)


@dataclass(frozen=True)
class Parser:
    """Reads cells as text, but the columns `numbers` perhaps as floats.

    With `ragged`, a row may have more cells than the header.
    """

    delimiter: str
    heading: Heading
    numbers: set[str]
    ragged: bool

    def read(
        self, path: str, encoding: str | None, skipped: int
    ) -> Generator[pa.Table, None, None]:
        """Yield the table below the first `skipped` lines."""

        def begun() -> Iterator[tuple[bytes, Future[pa.Table | None]]]:
            for number, block in enumerate(_blocks(path, encoding, skipped)):
                small = not number and len(block) < _BLOCK // 4  # not worth importing Polars
                yield block, parsers.submit(self._quickly, b"" if small else block)

        line = skipped
        # Part of each parse is serial, and a second parse fills the cores meanwhile.
        with ThreadPoolExecutor(2, "salsa-dr-parser") as parsers, closing(ahead(begun())) as blocks:
            for block, parsed in blocks:
                if (table := parsed.result()) is None:
                    rows = self._whole_rows(block, (later for later, _ in blocks))
                    yield self._table(rows, line)
                    line += rows[-1][1] if rows else 0
                else:
                    yield table
                    line += len(table)

    def _quickly(self, block: bytes) -> pa.Table | None:
        """Parse a block if each of its lines is one whole row."""
        names, delimiter = self.heading.names, self.delimiter
        quote = '"' if b'"' in block else None
        if (
            not block
            or len(names) > _WIDEST_QUICK
            or (quote and f'{delimiter} "'.encode() in block)
        ):
            return None
        import polars as pl

        for numbers in [self.numbers, set()] if self.numbers else [set()]:
            types = [pl.Float64 if name in numbers else pl.String for name in names]
            schema = {f"column_{n + 1}": kind for n, kind in enumerate(types)}
            try:
                frame = pl.read_csv(
                    block, has_header=False, separator=delimiter, schema=schema, quote_char=quote
                )
            except pl.exceptions.PolarsError:
                continue
            columns = frame.to_arrow().columns
            if not quote and not columns[-1].null_count:
                return self.heading.table(columns)
            # Polars fills out a short line and lets a quotation run on, so count what it read.
            data = np.frombuffer(block, np.uint8)
            n_lines = np.count_nonzero(data[:-1] == ord("\n")) + 1
            n_gaps = np.count_nonzero(data == ord(delimiter))
            for cells, kind in zip(columns, types, strict=True):
                if quote and kind == pl.String:
                    n_gaps -= pc.sum(pc.count_substring(cells, delimiter), min_count=0).as_py()
            whole = n_lines == len(frame) and n_gaps == n_lines * (len(names) - 1)
            return self.heading.table(columns) if whole else None
        return None

    def _whole_rows(self, block: bytes, later: Iterator[bytes]) -> list[tuple[Row, int]]:
        """Parse a block, with the `later` ones that a quoted cell runs on into."""
        while True:
            text = block.decode() + ("" if block.endswith((b"\n", b"\r")) else "\n")
            *rows, (last, _) = split_rows(io.StringIO(text + _END, None), self.delimiter)
            if last == [_END]:
                return rows
            if len(last[-1]) > MAX_LINE or not (more := next(later, b"")):
                raise _left_open(last[-1].removesuffix(_END))
            block += more

    def _table(self, rows: list[tuple[Row, int]], lines_before: int) -> pa.Table:
        names, delimiter = self.heading.names, self.delimiter
        width = max(n for n, name in enumerate(names) if name is not None) + 1
        kept, further, previous = [], {}, 0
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
                raise _left_open(cell)


def _left_open(cell: str) -> InputError:
    n_lines = cell.strip().count("\n")
    return InputError(
        f"a quotation mark before {cell[:40]!r} is left open, and takes in the next "
        f"{n_lines:,} line(s). Close it or remove it; or is the file truncated?"
    )


def _blocks(path: str, encoding: str | None, skipped: int) -> Iterator[bytes]:
    """Yield a file as UTF-8 in runs of whole lines, without the first `skipped` lines."""
    with open_bytes(path) as raw:
        file = codecs.EncodedFile(raw, "utf-8", encoding) if encoding else raw
        rest, more = b"", file.read(_BLOCK)
        while more:
            following = file.read(_BLOCK)
            cut = (more.rfind(b"\n") + 1 or more.rfind(b"\r") + 1) if following else len(more)
            if not cut or len(more) - cut > MAX_LINE:
                raise InputError(LONG_LINE)
            block, rest = b"".join([rest, memoryview(more)[:cut]]), more[cut:]
            more = following
            if skipped:
                *passed, block = re.split(rb"\r\n?|\n", block, maxsplit=skipped)
                skipped -= len(passed)
            yield block.removeprefix(codecs.BOM_UTF8)
