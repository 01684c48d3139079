"""Features that are missing, infinite or not numbers: naming them all, or leaving them out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError, some_of
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.features import ReadAgain
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.rows import Bits

REASON = "a feature is missing, infinite or not a number"
_ROWS_LISTED = 10


def without_gaps(batches: Iterator[Batch], options: ReadOptions, name: str) -> Iterator[Batch]:
    """Yield one input's batches, and act on their gaps."""
    done = 0
    for batch in batches:
        rows = _gaps(batch)[0]
        if len(rows) and options.drop_missing != "rows":
            raise _refusal(batch, batches, options, name=name, done=done)
        batch.rejected |= dict.fromkeys(np.unique(rows).tolist(), REASON)
        done += len(batch)
        yield batch


def require_no_gaps(batch: Batch, options: ReadOptions, name: str) -> None:
    """Refuse an input that is one batch, and from which nothing may be left out."""
    if len(_gaps(batch)[0]):
        raise _refusal(batch, iter(()), replace(options, drop_missing=None), name=name, done=0)


def _gaps(batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the column and the value of each cell that is not finite."""
    rows, none = batch.rows, np.empty(0, int)
    if rows is None or isinstance(rows, Bits) or rows.dtype.kind != "f":
        return none, none, none
    finite = np.isfinite(rows if isinstance(rows, np.ndarray) else rows.data)
    if finite.all():
        return none, none, none
    if isinstance(rows, np.ndarray):
        row, column = np.nonzero(~finite)
        return row, column, rows[row, column]
    cells = sparse.coo_array(rows)
    return cells.row[~finite], cells.col[~finite], cells.data[~finite]


def _refusal(
    first: Batch, later: Iterator[Batch], options: ReadOptions, *, name: str, done: int
) -> InputError:
    """Read to the input's end, and return the error that accounts for every gap."""
    names = first.spec.get("columns") or first.spec.get("positions")

    def column_name(number: int) -> str:
        return names[number] if names else str(number + 1)

    row, column, value = (one[0] for one in _gaps(first))
    what = "missing (NaN)" if np.isnan(value) else "infinite"
    example = f"row {done + row + 1:,}, column {column_name(column)!r} is {what}"
    if first.unreadable:
        example = f"{first.unreadable}, which is not a number"
    by_column: Counter[int] = Counter()
    listed: list[str] = []
    n_rows = 0
    for batch in chain([first], later):
        rows, columns, _ = _gaps(batch)
        by_column.update(columns.tolist())
        rows = np.unique(rows)
        listed += [str(done + row + 1) for row in rows[: _ROWS_LISTED - len(listed)]]
        n_rows, done = n_rows + len(rows), done + len(batch)
    counts = {column_name(number): count for number, count in sorted(by_column.items())}
    can_drop_columns = names and not options.like  # a map needs all that it was fitted with
    already_tried = all(options.verdicts.get(column) is False for column in counts)
    if options.drop_missing and can_drop_columns and not already_tried:
        return ReadAgain(dict.fromkeys(counts, False))
    remedy = "--drop-missing rows"
    if can_drop_columns:
        remedy += " or --drop-missing columns; --label-columns sets a column aside"
    return InputError(
        f"{name}: {example}, counting rows of data from 1. In all, {len(counts):,} column(s) have "
        f"gaps: {some_of([f'{column} ({count:,})' for column, count in counts.items()], 30)}. "
        f"They are in {n_rows:,} of {done:,} rows: {', '.join(listed)}"
        f"{' and others' if n_rows > len(listed) else ''}. Fill them in, or give {remedy}."
    )
