"""Where a table starts among the first rows of a file or sheet, and what its columns are called."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import mode

import numpy as np
import pyarrow as pa

from salsa_dr.errors import InputError
from salsa_dr.io.csv_text import restore_formulas
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.numbers import is_number
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.io.readers.sample import TableSample
from salsa_dr.storage.cells import MISSING, NUMBER

Row = list[str]
_JUDGED_COLUMNS = 4096  # of a wider table, these show whether words stand above numbers


@dataclass
class Heading:
    """Where a table's data starts, and what its columns are called.

    Attributes
    ----------
    first_row : the index of the first row of data
    names : one for each column; None for the empty column that a trailing separator makes
    named : whether the names come from a header
    """

    first_row: int
    names: list[str | None]
    named: bool
    notes: list[str]

    def table(self, columns: list[pa.Array]) -> pa.Table:
        pairs = zip(self.names, columns, strict=True)
        return pa.table({name: cells for name, cells in pairs if name is not None})

    def from_rows(self, rows: list[Row]) -> pa.Table:
        width = len(self.names)
        cells: Row = []
        for row in rows:
            cells += row if len(row) == width else row[:width] + [""] * (width - len(row))
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        text = pa.array(cells, pa.string()).take(by_column)
        return self.table([text.slice(n * len(rows), len(rows)) for n in range(width)])

    def sample(self, rows: list[Row]) -> TableSample:
        body = [row for row in rows[self.first_row :] if is_content(row)]
        return TableSample(self.from_rows(body), self.named)


def find_heading(rows: list[Row], options: ReadOptions, molecules: bool = False) -> Heading | None:
    """Pass over titles and comments, and decide whether the first row of the table is a header.

    With `molecules`, the rows are known to hold SMILES, so that only a known name makes a header.
    Returns None if there are no records.
    """
    start = _table_start(rows) if options.skip_rows is None else options.skip_rows
    start = next((n for n in range(start, len(rows)) if any(rows[n])), len(rows))
    if start == len(rows):
        return None
    top, stop = _uncommented(rows[start]), start + 1
    if top[0] == "PUBCHEM_RESULT_TAG":  # further rows give each column's type, meaning and unit
        stop += sum(row[0].startswith("RESULT_") for row in rows[stop:] if row)
    below = [row for row in rows[stop:] if is_content(row)]
    named = options.header
    if named is None:
        named = top != rows[start] or _is_header(top, below, options, molecules)
    body = below if named else [top, *below]
    if not body:
        return None
    may_be_two = named and options.skip_rows is None
    if may_be_two and _is_an_axis(top, below) and _is_an_axis(body[0], body[1:]):
        raise InputError(
            "its first two rows both resemble wavelengths or times, so both look like "
            f"headers. Give --header, with --skip-rows {start + 1} to take the second as the "
            f"header or --skip-rows {start} if the second is data."
        )
    skipped = sum(any(row) for row in rows[:start])
    notes = [f"Passed over {skipped} line(s) above the table."] if skipped else []
    names = _column_names(top, body, named=named, molecules=molecules)
    return Heading(stop if named else start, names, named, notes)


def _column_names(top: Row, body: list[Row], *, named: bool, molecules: bool) -> list[str | None]:
    """Name each column by the header `top`, or by its number. One that is wholly empty has None."""
    widths = Counter(map(len, body))
    width = len(top) if named and len(top) in widths else widths.most_common(1)[0][0]
    filled = {n for row in body for n, cell in enumerate(row) if cell}
    if not named:
        top = [str(n + 1) if n in filled else "" for n in range(width)]
    elif len(top) == width - 1 and width - 1 in filled and not molecules:
        top = ["", *top]  # R leaves out the heading of its row names
    while len(top) > width and not top[-1]:
        top = top[:-1]
    top = restore_formulas(pa.array(top, pa.string())).to_pylist() + [""] * (width - len(top))
    names = [name or ("index" if n == 0 else f"column {n + 1}") for n, name in enumerate(top)]
    return [name if top[n] or n in filled else None for n, name in enumerate(_distinct(names))]


def is_content(row: Row) -> bool:
    """Tell a row of the table from a blank line, a comment, or Excel's "sep=" line."""
    if not any(row) or row[0].lower().startswith("sep="):
        return False
    return not (row[0] == "#" or row[0].startswith("# " if len(row) > 1 else "#"))


def _uncommented(row: Row) -> Row:
    """Return a header that NumPy or a .smi file wrote as a comment, without the mark."""
    if row[0] == "#" and len(row) > 1:
        return row[1:]
    return [row[0].lstrip("# "), *row[1:]] if row[0].startswith("# ") else row


def _mostly(test: Callable[[str], bool], cells: Row) -> bool:
    return 2 * sum(map(test, cells)) > len(cells)


def _is_molecule(cell: str) -> bool:
    return naming.smiles_atoms(cell) > 1


def _is_data(cell: str) -> bool:
    return is_number(cell) or _is_molecule(cell)


def _table_start(rows: list[Row]) -> int:
    """Return the first row that is as wide as the table, unless a gap parts it from the data."""
    filled = [[cell for cell in row if cell] for row in rows]
    lower = [row for row in rows if any(row)]
    lower = lower[len(lower) // 2 :]
    usual = mode(map(len, lower)) if lower else 0
    widest = max((sum(map(bool, row[:usual])) for row in lower), default=0)
    longest = max(map(len, lower), default=0)
    # Of the rows of words that are as wide as the table, `first` is the first, and `start` is the
    # one that would be the header. `gap` says that a blank line has come since.
    first, start, gap = None, None, False
    for index, cells in enumerate(filled):
        if not cells:
            gap = True
            continue
        wide = 2 * len(cells) > widest and len(cells) <= longest + 1
        if wide and any(naming.key(cell) in naming.SMILES_NAMES for cell in cells):
            return index
        if cells[0].startswith("#") and len(rows[index]) - (cells[0] == "#") != usual:
            continue
        if _is_data(cells[0]) or (wide and any(map(_is_data, cells))):
            return index if start is None else start
        if wide and (start is None or gap or len(rows[start]) != usual):
            start, gap = index, False
            first = index if first is None else first
    return first or 0


def _is_header(top: Row, below: list[Row], options: ReadOptions, molecules: bool) -> bool:
    """Tell whether `top` names the columns, by the first of these signs that speaks.

    A structure above structures is data. A known name, or one that the user or a map gives, is a
    header; so are pandas' column numbers and a square matrix's labels. Words above numbers are a
    header, and numbers above numbers are data. Where the signs disagree, the user is asked.
    """
    given = {options.smiles_column, options.id_column, options.fingerprint_column}
    given |= {*(options.columns or ()), *(options.label_columns or ())}
    for cell, *column in zip(top, *below[:16], strict=False):
        if naming.smiles_atoms(cell) and _mostly(_is_molecule, column):
            return False
    if any(naming.is_heading(cell) or (cell in given and not cell.isdecimal()) for cell in top):
        return True
    if molecules:
        return False
    if (expected := (options.like or {}).get("columns")) and set(expected) <= set(top):
        return True
    numbers = [cell for cell in top if is_number(cell)]
    fewest = 3 if top[0] else 2
    counts = len(numbers) >= fewest and numbers == [str(n) for n in range(len(numbers))]
    if counts and not (all(top) and len(below) > 2 and all(map(_runs_in_order, below[:16]))):
        return True  # as pandas numbers its columns
    if mirrors_labels(top, below):
        return True
    below = [row[len(row) - len(top) :] if row[-1] else row for row in below[:16]]
    over_numbers = [
        cell
        for cell, *column in zip(top[:_JUDGED_COLUMNS], *below, strict=False)
        if cell not in MISSING and _mostly(is_number, column)
    ]
    words = [cell for cell in over_numbers if not is_number(cell)]
    if _is_an_axis(top, below):
        if words or not top[0] or _is_an_axis(below[0], below[1:]):
            return True
        raise InputError(
            "its first row, unlike the next ones, looks like wavelengths or times, so it "
            "could be a header or data. Give --header or --no-header."
        )
    if words and 2 * len(words) <= len(over_numbers):
        raise InputError(
            f"its first row has {words[0]!r} among numbers, so it could be a header or data. "
            "Give --header or --no-header."
        )
    if over_numbers:
        return bool(words)
    return not any(_is_data(cell) or len(cell) > 60 for cell in top)


def mirrors_labels(top: Row, below: list[Row]) -> bool:
    """Tell whether a row repeats the labels down the first column, as in a square matrix."""
    pairs = list(zip(below, top[1:], strict=False))
    return not is_number(top[0]) and len(pairs) > 1 and all(row[0] == name for row, name in pairs)


def _numbers_of(row: Row) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in row if NUMBER.fullmatch(cell)]


def _runs_in_order(row: Row) -> bool:
    values = _numbers_of(row[1:])
    ordered = sorted(set(values))
    return values in (ordered, ordered[::-1])


def _is_an_axis(row: Row, below: list[Row]) -> bool:
    """Tell whether a row's numbers could name the columns, as they are unlike those below.

    Either many run in order, or a few do that far exceed the values below.
    """
    values, others = _numbers_of(row[1:]), below[:16]
    if len(values) < 2 or len(others) < 3 or not _runs_in_order(row):
        return False
    if len(values) >= 9 and 2 * sum(map(_runs_in_order, others)) < len(others):
        return True
    lower = [abs(value) for other in others[1:] for value in _numbers_of(other[1:])]
    measured = 4 * sum(map(float.is_integer, lower)) < len(lower)
    margin = 1 if all(map(float.is_integer, values)) else 10
    return measured and min(values) > margin * max(lower)


def _distinct(names: list[str]) -> list[str]:
    """Call the second column of a name "name (2)", and so on."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return result
