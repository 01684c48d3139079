"""Columns of text cells, and the numbers in them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING: tuple[str, ...] = (
    "",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "None",
    "null",
    "NULL",
    "?",
    "-",
)
MISSING += ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!")  # a spreadsheet's
CELL_TYPES = "integer", "number", "text"  # each holds all that those before it do
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)", re.ASCII)


def is_text(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(dtype: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_floating(dtype)
        or types.is_integer(dtype)
        or types.is_boolean(dtype)
        or types.is_decimal(dtype)
    )


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return any column as one array of text, with "" for what is missing."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    try:
        text = column if column.type == pa.string() else column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, structs and raw bytes
        text = pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    return text.fill_null("") if text.null_count else text


def blank_missing(text: pa.Array) -> pa.Array:
    """Turn the usual spellings of a missing value into nulls."""
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def text_bytes(text: pa.Array) -> memoryview:
    """Return all the cells of a string or binary array end to end, without copying."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return memoryview(data or b"")[start:stop]


def narrowest_type(text: pa.Array, so_far: str) -> str:
    """Return "integer", "number" or "text": the first, from `so_far` on, that holds every cell.

    A leading zero, as in 007, marks a code, which is text.
    """
    if so_far == "text":
        return so_far
    for name in ["integer", "number"] if so_far == "integer" else ["number"]:
        try:
            as_type(text[:16], name)  # a cast that fails is slow: try a few cells first
            as_type(text, name)
        except pa.ArrowInvalid:
            continue
        zeros = pc.unique(text.filter(pc.starts_with(text, "0")))
        return "text" if pc.any(pc.match_substring_regex(zeros, r"^0[\dxX]")).as_py() else name
    return "text"


def as_type(text: pa.Array, name: str) -> pa.Array:
    """Convert text to the type that `narrowest_type` named. Missing numbers become nulls."""
    if name == "integer":
        return text.cast(pa.int64())
    return blank_missing(text).cast(pa.float64()) if name == "number" else text
