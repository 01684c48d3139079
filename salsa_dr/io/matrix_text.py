"""Matrices as people save them in text and workbooks: labelled or not, whole or a triangle."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.io.readers.headers import Row, is_content, mirrors_labels
from salsa_dr.io.readers.numbers import as_numbers, require_decimal_mark
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.cells import MISSING, NUMBER

_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MISSING = {*MISSING, ".", "–", "—"}  # noqa: RUF001


@dataclass(frozen=True)
class LabeledValues:
    """Values, with the names of their rows and of their columns where there are any."""

    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None


def _is_word(cell: str) -> bool:
    return cell not in _MISSING and not NUMBER.fullmatch(cell)


def _without_empty_end(row: Row) -> Row:
    return row[: max(n for n, cell in enumerate(row) if cell) + 1]


def from_cells(cells: list[Row], options: ReadOptions) -> LabeledValues:
    """Read a matrix from the cells of a text file or a sheet."""
    cells = [row for row in cells[options.skip_rows or 0 :] if is_content(row)]
    rows = _without_margins([_without_empty_end(row) for row in cells])
    last = [len(row) for row in cells[-3:]]
    if len(rows) > 3 and last[0] == last[1] > last[2]:
        raise InputError(
            f"its last row {cells[-1][0]!r} has {last[2]} cells, and those above it {last[1]}. "
            "Is the file cut short, or is there a note below the table?"
        )
    if len(rows) > 3 and all(len(row) == 3 and _is_word(row[1]) for row in rows):
        raise InputError(
            "it has a line for each pair. Pivot it into a square table, with a row and a column "
            "for each item."
        )
    has_header = _has_header(rows) if options.header is None else options.header
    header, body = (rows[0], rows[1:]) if has_header else (None, rows)
    if not body:
        raise InputError("there are no values below its header.")
    widest = max(map(len, body))
    firsts = [row[0] for row in body]
    has_labels = any(map(_is_word, firsts))
    if header:
        has_labels |= not header[0] or widest == len(header) + 1 or header[1:] == firsts
        # The corner is the cell above the labels, which R leaves out.
        has_corner = not header[0] or header[0] != firsts[0] or len(header) > len(body)
        if has_labels and has_corner and len(header) != widest - 1:
            header = header[1:]
    else:
        has_labels |= widest == len(body) + 1 and _has_even_diagonal(body, 1)
    if not has_labels:
        return _parse_values(body, None, header, options)
    body = [row for row in body if row[0] or not _MISSING.issuperset(row)]  # drops a row of units
    return _parse_values([row[1:] for row in body], [row[0] for row in body], header, options)


def _without_margins(rows: list[Row]) -> list[Row]:
    """Pass over a margin, titles, and the count that PHYLIP puts first."""
    while rows and not any(row[0] for row in rows) and not _has_even_diagonal(rows, 0):
        rows = [row[1:] for row in rows]
    while len(rows) > 2 and len(rows[0]) == 1:
        count = rows[0][0] == str(len(rows) - 1) and _is_word(rows[1][0])
        label = [len(row) for row in rows] == [*range(1, len(rows) + 1)]  # of a bare triangle
        if not (count or (_is_word(rows[0][0]) and not label)):
            break
        rows = rows[1:]
    if not rows:
        raise InputError("there are no values in it.")
    return rows


def _has_even_diagonal(rows: list[Row], first: int) -> bool:
    """Tell whether the diagonal that starts in column `first` holds one value all along."""
    diagonal = {"".join(row[n : n + 1]) for n, row in enumerate(rows, first)}
    return len(diagonal) == 1 and not _is_word(*diagonal)


def _has_header(rows: list[Row]) -> bool:
    """Labels may be numbers. Then a header shows by its corner, its mirror image, or the shape."""
    top, firsts = rows[0], [row[0] for row in rows[1:]]
    if any(map(_is_word, top[1:])) or (not top[0] and any(map(_is_word, firsts))):
        return True
    if len(firsts) < 2 or _has_even_diagonal(rows, 0):
        return False
    square_below = len(top) == len(firsts) == max(map(len, rows[1:]))
    return (
        square_below
        or mirrors_labels(top, rows[1:])
        or top == firsts
        or (not top[0] and all(firsts))
    )


def _parse_values(
    body: list[Row], rows: Row | None, columns: Row | None, options: ReadOptions
) -> LabeledValues:
    lengths = [len(row) for row in body]
    width = len(columns) if columns else max(lengths)
    if lengths == [*range(len(body))]:  # a lower triangle without its diagonal
        width = max(width, len(body))
    if lengths == [*range(len(body), 0, -1)] and len(body) > 2:
        raise InputError(
            "its rows grow shorter, as if an upper triangle had been pushed to the left. Leave "
            "the cells below the diagonal empty, or save the lower triangle."
        )
    decimal = options.decimal or _decimal_mark(body)
    values = np.full((len(body), width), np.nan)
    for number, row in enumerate(body):
        name = repr(rows[number]) if rows else f"{number + 1:,}"
        if len(row) > width:
            raise InputError(f"row {name} has {len(row)} values under a header of {width} names.")
        values[number, : len(row)] = found = as_numbers(pa.array(row, pa.string()), decimal)
        for column in np.flatnonzero(np.isnan(found)).tolist():
            if row[column] not in _MISSING:
                raise InputError(
                    f"row {name}, column {repr(columns[column]) if columns else column + 1} holds "
                    f"{row[column][:40]!r}, which is not a number with the decimal mark "
                    f"{decimal!r}. Correct it, or leave it empty if it is unknown."
                )
    if lengths == [*range(1, len(body) + 1)] and rows and columns and rows[:-1] == columns[1:]:
        # R prints a triangle without the first row, the last column and the diagonal.
        values = np.pad(values, ((1, 0), (0, 1)), constant_values=np.nan)
        rows = columns = [columns[0], *rows]
    return LabeledValues(values, rows, columns)


def _decimal_mark(body: list[Row]) -> str:
    cells = [cell for row in body[-64:] for cell in row]
    dotted = [cell for cell in cells if "." in cell[1:]]
    hundreds = any(len(cell) == 3 and cell.isdecimal() for cell in cells)
    if hundreds and dotted and all(map(_THOUSANDS.fullmatch, dotted)):
        raise InputError(
            "its points may be decimal marks or group thousands. Give --decimal, or save the "
            "numbers without grouping."
        )
    return require_decimal_mark(pa.array(cells, pa.string()))
