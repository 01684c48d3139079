"""One row for each key of a table that repeats some, such as an assay's replicates."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.io.readers.names import is_id
from salsa_dr.io.values.measurements import Measurements, measure
from salsa_dr.io.values.qualifiers import QualifiedColumn, is_result, qualifiers_of
from salsa_dr.storage.cells import as_text, blank_missing, is_numeric
from salsa_dr.storage.records import MemoryColumn


class _MedianRows(NamedTuple):
    """For each key, the `row` that is kept, and the `other` that it is averaged with, or itself."""

    row: np.ndarray
    other: np.ndarray


def merge_replicates(columns: dict[str, pa.Array], keys: np.ndarray) -> dict[str, pa.Array]:
    """Return a cell of each column for each of the `keys`, which count from 0 without gaps.

    A measurement gets its median, and every other cell comes from a real row. Where a measurement
    has a relation or a unit beside it, that is the measurement's row. Elsewhere it is a row with
    the key's commonest cell. The order of the rows does not matter.
    """
    if not columns or np.bincount(keys).max() == 1:
        return {name: cells.take(np.argsort(keys)) for name, cells in columns.items()}
    table = pa.table([keys, *columns.values()], [str(n) for n in range(1 + len(columns))])
    table = table.sort_by([(name, "ascending") for name in table.column_names])
    keys, *others = (column.combine_chunks() for column in table.columns)
    keys, columns = np.asarray(keys), dict(zip(columns, others, strict=True))

    held = {name: MemoryColumn(cells) for name, cells in columns.items()}
    qualifiers, merged = qualifiers_of(held), {}
    middles: dict[str, _MedianRows] = {}  # by the name of the relation or unit that follows them
    for name, column in held.items():
        about = qualifiers.get(name)
        qualified = QualifiedColumn(name, held, about) if about else column
        read = measure(qualified.arrow(0, len(keys)))
        if _is_measurement(name, read):
            beside = about.names if about else []
            shared = [middles[other] for other in beside if other in middles]
            middle = shared[0] if shared else _median_rows(read, keys)
            middles |= dict.fromkeys(beside, middle)
            merged[name] = _averaged(columns[name], middle)
    leading = next(iter(middles.values()), None)
    for name in columns.keys() - merged.keys():
        followed = middles.get(name, leading)
        rows = _commonest(columns[name], keys) if followed is None else followed.row
        merged[name] = columns[name].take(rows)
    return {name: merged[name] for name in columns}


def _is_measurement(name: str, read: Measurements) -> bool:
    """Bare whole numbers may be ids, years or classes, unless they are named as a result."""
    census = read.census()
    if is_id(name) or not census.holds_numbers:
        return False
    fractions = (read.values[read.known] % 1).any()
    return bool(fractions or census.counts["bounds"] or any(census.units) or is_result(name))


def _firsts(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(keys, prepend=-1))


def _median_rows(read: Measurements, keys: np.ndarray) -> _MedianRows:
    """Find each key's median among its values in one unit: that which the table uses most."""
    popularity = np.bincount(read.units[read.known], minlength=len(read.unit_names))
    # Within a key, numbers come first, then other text, then blanks; and the commonest unit first.
    by_value = read.relations, read.values, read.units, -popularity[read.units]
    order = np.lexsort((*by_value, ~read.unreadable & ~read.known, ~read.known, keys))
    firsts = _firsts(keys)
    counted = read.known & (read.units == read.units[order[firsts]][keys])
    sizes = np.bincount(keys, counted).astype(np.int64)
    lower, upper = order[firsts + np.maximum(sizes - 1, 0) // 2], order[firsts + sizes // 2]
    # Bounds are never averaged. Of two in the middle, an exact value is kept before a bound.
    bounded = np.bincount(keys, counted & (read.relations != 0)) > 0
    row = np.where((read.relations[lower] != 0) & (read.relations[upper] == 0), upper, lower)
    return _MedianRows(row, np.where(bounded, row, upper))


def _averaged(cells: pa.Array, middle: _MedianRows) -> pa.Array:
    kept, other = (measure(cells.take(rows)) for rows in middle)
    differs = kept.known & other.known & (kept.values != other.values)
    means = pa.array((kept.values + other.values) / 2)
    if is_numeric(cells.type):
        return pc.if_else(differs, means, kept.cells.cast(pa.float64(), safe=False))
    units = pa.array(kept.unit_names).take(kept.units)
    text = pc.utf8_rtrim_whitespace(pc.binary_join_element_wise(as_text(means), units, " "))
    return pc.if_else(differs, text, kept.cells)


def _commonest(cells: pa.Array, keys: np.ndarray) -> np.ndarray:
    """Return for each key the first row with its commonest cell that is not missing."""
    words = blank_missing(as_text(cells)).dictionary_encode().indices.fill_null(-1).to_numpy()
    pairs = keys.astype(np.int64) * (len(cells) + 1) + words
    _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.lexsort((-counts[inverse], words < 0, keys))[_firsts(keys)]
