"""Turning a table's cells into numbers."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.storage.cells import MISSING, NUMBER, as_text, is_numeric

COMMA_NUMBER = r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$"
TRUTHS = ("False", "True", "FALSE", "TRUE", "false", "true")  # alternately 0 and 1
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_CACHED_CELLS = 2**16  # columns are turned into rows faster in pieces that the cache holds
_PADDING = ' \t\u00a0"'


def is_number(cell: str) -> bool:
    return cell in TRUTHS or bool(NUMBER.fullmatch(cell))


def is_vector(kind: pa.DataType) -> bool:
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and is_numeric(kind.value_type)


def decimal_mark(cells: pa.Array) -> str | None:
    """Tell the decimal mark from some cells; None if their commas may group thousands."""
    cells = pc.utf8_trim(cells.filter(pc.match_substring(cells, ",")), _PADDING)
    commas = cells.filter(pc.match_substring_regex(cells, COMMA_NUMBER)).to_pylist()
    if not commas:
        return "."
    return None if all(map(_THOUSANDS.fullmatch, commas)) else ","


def require_decimal_mark(cells: pa.Array) -> str:
    if mark := decimal_mark(cells):
        return mark
    cell = next(cell for cell in cells.to_pylist() if "," in cell)
    raise InputError(
        f"the comma in {cell!r} could be a decimal mark or could group thousands. "
        "Give --decimal , for the first; for the second, remove the grouping."
    )


def end_to_end(columns: list[pa.ChunkedArray]) -> pa.Array:
    """Join columns into one array of text, so that a wide table takes few calls to parse."""
    return pa.concat_arrays([pa.array([], pa.string()), *map(as_text, columns)])


def as_numbers(cells: pa.Array | pa.ChunkedArray, decimal: str | None = None) -> np.ndarray:
    """Return cells as floats, with NaN for what is no number. By default either mark is decimal."""
    if is_numeric(cells.type):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    text = as_text(cells)
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            text[:16].cast(pa.float64())  # a cast that fails is slow: try a few cells first
            return np.asarray(text.cast(pa.float64()))
    text = pc.utf8_trim(text, _PADDING)
    valid = pc.match_substring_regex(text, f"^({NUMBER.pattern})$")
    if decimal:  # the other mark groups thousands or is a mistake: neither may pass
        valid = pc.and_not(valid, pc.match_substring(text, "," if decimal == "." else "."))
    numbers = pc.replace_substring(pc.if_else(valid, text, None), ",", ".").cast(pa.float64())
    truths = pc.bit_wise_and(pc.index_in(text, pa.array(TRUTHS)), 1)
    return np.asarray(pc.coalesce(numbers, truths.cast(pa.float64())))


def to_rows(
    table: pa.Table, first_record: int, decimal: str = "."
) -> tuple[np.ndarray, str | None]:
    """Return the cells as a C-ordered array, with NaN for those that are no numbers.

    The second result describes the first cell that is neither a number nor missing, if any.
    """
    types = table.schema.types
    if any(map(is_vector, set(types))):
        pairs = zip(table.column_names, table.columns, strict=True)
        return np.column_stack([_vectors(name, cells) for name, cells in pairs]), None
    if set(types) in ({pa.float32()}, {pa.float64()}):
        pieces = table.to_batches(max(256, _CACHED_CELLS // len(types)))
        tensors = [piece.to_tensor(null_to_nan=True).to_numpy() for piece in pieces if len(piece)]
        return np.concatenate(tensors), None
    values, texts = np.empty((len(types), len(table))), []
    for number, column in enumerate(table.columns):
        if is_numeric(column.type):
            values[number] = as_numbers(column)
        else:
            texts.append(number)
    cells = end_to_end([table.column(number) for number in texts])
    numbers = as_numbers(cells, decimal)
    values[texts] = numbers.reshape(len(texts), len(table))

    gaps = np.flatnonzero(np.isnan(numbers))
    spelt = pc.utf8_trim(cells.take(gaps), _PADDING)
    unreadable = None
    for cell in pc.unique(spelt).to_pylist():
        if cell in MISSING or (unreadable and not NUMBER.fullmatch(cell)):
            continue
        column, row = divmod(gaps[pc.index(spelt, cell).as_py()], len(table))
        name = table.field(texts[column]).name
        unreadable = f"row {first_record + row + 1:,}, column {name!r} holds {cell[:40]!r}"
        if NUMBER.fullmatch(cell):
            raise InputError(
                f"{unreadable}, but the decimal mark was taken to be {decimal!r}. "
                "Correct the cell, or give --decimal."
            )
    return np.ascontiguousarray(values.T), unreadable


def _vectors(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """Return a column of vectors as rows, and any other column as numbers."""
    if not is_vector(column.type):
        return as_numbers(column, ".")
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if len(lengths) != 1:
        raise InputError(f"column {name!r} must hold vectors of one length, not of {lengths[:5]}.")
    cells = pc.list_flatten(column)
    values = np.asarray(cells) if cells.type == pa.float32() else as_numbers(cells)
    rows = np.full((len(column), lengths[0]), np.nan, values.dtype)
    rows[np.asarray(column.is_valid())] = values.reshape(-1, lengths[0])
    return rows
