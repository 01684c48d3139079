"""Turning a table's feature columns into rows of numbers."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.storage.cells import NUMBER, as_text, blank_missing, is_numeric

COMMA_NUMBER = r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def has_decimal_commas(cells: list[str]) -> bool | None:
    """Tell from some numbers whether commas are decimal marks; None if they may group thousands."""
    commas = [cell for cell in cells if "," in cell and re.match(COMMA_NUMBER, cell)]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        return None
    return bool(commas)


def to_rows(table: pa.Table, first_record: int, decimal: str = ".") -> np.ndarray:
    """Return the cells as a C-ordered array, with NaN for those that are missing."""
    types = set(table.schema.types)
    dtype = pa.float32() if types == {pa.float32()} else pa.float64()
    if types != {dtype}:
        named = zip(table.column_names, table.columns, strict=True)
        table = pa.table({n: _to_numbers(one, n, first_record, decimal, dtype) for n, one in named})
    (batch,) = table.combine_chunks().to_batches()
    return batch.to_tensor(null_to_nan=True).to_numpy()


def _to_numbers(
    column: pa.ChunkedArray, name: str, first_record: int, decimal: str, dtype: pa.DataType
) -> pa.Array:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if is_numeric(cells.type):
        return cells.cast(dtype, safe=False)
    if decimal == ".":
        try:
            return cells.cast(dtype)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    original = text = pc.utf8_trim(as_text(cells), ' \t\u00a0"')
    if decimal == ",":  # a point then groups thousands or is a mistake: neither may pass
        text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
    text = blank_missing(text)
    try:
        return text.cast(dtype)
    except pa.ArrowInvalid:
        index = next(
            index
            for index, cell in enumerate(text.to_pylist())
            if cell is not None and ("," in cell or not NUMBER.fullmatch(cell))
        )
    cell = original[index].as_py()
    remedy = "Correct it, or set the column aside with --label-columns"
    if NUMBER.fullmatch(cell):
        remedy = f"The decimal mark was taken to be {decimal!r}; correct the cell or give --decimal"
    raise InputError(
        f"row {first_record + index + 1:,}, column {name!r} holds {cell[:40]!r}, "
        f"which is not a number. {remedy}."
    )
