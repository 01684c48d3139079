"""The cells of merged rows, from the cells of their records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.io.merging.gathering import Records
from salsa_dr.io.merging.kinds import Kind, Reader, Readings
from salsa_dr.io.merging.plan import Plan
from salsa_dr.io.values.measurements import ABOVE, MOLAR, WRITTEN_SIGNS, measure
from salsa_dr.io.values.medians import Estimates, medians, spreads
from salsa_dr.storage.cells import as_text, blank_missing

RECORD_COUNT, ALL_IDS = "n_records", "all_ids"
MOST_LISTED = 10  # of the different texts in a structure's cells
_DIGITS = 12  # significant ones, which leaves out the noise of averaging
_LOGARITHM_DECIMALS = 6


def merged_columns(plan: Plan, records: Records) -> dict[str, pa.Array]:
    """Return a cell of each column, as text, for each structure. The measurements come first."""
    reader, spent = Reader(plan.layout, records.columns), plan.spent
    readings = {
        name: reader.readings(reader.measure(name)) for name in {*plan.measured, *plan.numbers}
    }
    columns: dict[str, pa.Array] = {}
    for name, new in plan.measured.items():
        columns |= _summaries(_negative_logarithms(readings[name]), new.logarithms, records)
        columns |= _summaries(readings[name], new.names, records)
    columns[RECORD_COUNT] = as_text(pa.array(np.bincount(records.rows)))
    for name, cells in records.columns.items():
        if name in plan.numbers:
            columns |= _in_place(name, readings[name], plan, records)
        elif name in plan.codes:
            columns[name] = _commonest(cells, records)
        elif name not in spent:
            columns[name] = _listed(cells, records, MOST_LISTED)
    if records.ids is not None:
        columns[ALL_IDS] = _listed(records.ids, records, most=len(records.ids))
    return columns


def _negative_logarithms(readings: Readings) -> Readings:
    """Turn molar concentrations into values such as pIC50. Other values stay as they are."""
    powers = np.array([MOLAR.get(kind.unit, np.nan) for kind in readings.kinds])[readings.places]
    is_molar = ~np.isnan(powers)
    logarithms = np.log10(np.where(readings.values > 0, readings.values, np.nan))
    values = np.where(is_molar, -(logarithms + powers).round(_LOGARITHM_DECIMALS), readings.values)
    relations = np.where(is_molar, -readings.relations, readings.relations)
    return readings._replace(values=values, relations=relations)


def _summaries(readings: Readings, names: dict[Kind, str], records: Records) -> dict[str, pa.Array]:
    """Return the median, the spread and the count of the values that go under each name."""
    columns = {}
    for name in dict.fromkeys(names.values()):
        wanted = np.array([names.get(kind) == name for kind in readings.kinds], bool)
        chosen = wanted[readings.places] & ~np.isnan(readings.values)
        rows = records.rows[readings.records[chosen]]
        grouped = readings.values[chosen], readings.relations[chosen], rows, records.n_rows
        columns[name] = _written(medians(*grouped))
        columns[f"{name} spread"] = _written(spreads(*grouped))
        columns[f"{name} n"] = as_text(pa.array(np.bincount(rows, minlength=records.n_rows)))
    return columns


def _in_place(name: str, readings: Readings, plan: Plan, records: Records) -> dict[str, pa.Array]:
    """Return a column of numbers under its own name, with its column of units if it has one.

    A structure gets no value if its records give different ones, of different kinds.
    """
    rows, n_rows = records.rows[readings.records], records.n_rows
    found = medians(readings.values, readings.relations, rows, n_rows)
    unit_names, units = np.unique([kind.unit for kind in readings.kinds], return_inverse=True)
    units = units[readings.places]
    mixed = _differ(readings.places, rows, n_rows) & _differ(readings.values, rows, n_rows)
    found.values[mixed | _differ(units, rows, n_rows)] = np.nan
    cells = _written(found)

    unit_of_row = np.zeros(n_rows, np.intp)
    unit_of_row[rows] = units
    unit_cells = pa.array(unit_names.tolist(), pa.string())
    unit_cells = as_text(unit_cells.take(pa.array(unit_of_row, mask=np.isnan(found.values))))
    about = plan.layout.qualifiers.get(name)
    if about and about.unit:
        return {name: cells, f"{name} units": unit_cells}
    is_said = pc.is_in(unit_cells, pa.array(["", about.named_unit if about else ""]))
    return {name: pc.if_else(is_said, cells, pc.binary_join_element_wise(cells, unit_cells, " "))}


def _differ(values: np.ndarray, rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Tell which rows have more than one distinct value."""
    one_of_each = np.zeros(n_rows, values.dtype)
    one_of_each[rows] = values
    return np.bincount(rows[one_of_each[rows] != values], minlength=n_rows) > 0


def _written(found: Estimates) -> pa.Array:
    """Return numbers as text, in which a bound has its sign. NaN is an empty cell."""
    known = ~np.isnan(found.values)
    distinct, places = np.unique(found.values[known] + 0.0, return_inverse=True)
    digits = pa.array([f"{value:.{_DIGITS}g}" for value in distinct.tolist()], pa.string())
    signs = pa.array(WRITTEN_SIGNS).take(ABOVE + found.relations[known])
    cells = pc.binary_join_element_wise(signs, digits.take(places), "")
    return pc.replace_with_mask(pa.repeat("", len(known)), pa.array(known), cells)


def _commonest(cells: pa.Array, records: Records) -> pa.Array:
    """Return each structure's commonest number, or an empty cell where two are as common."""
    values = measure(cells).values
    known = np.flatnonzero(~np.isnan(values))
    distinct, places = np.unique(values[known], return_inverse=True)
    pairs = records.rows[known] * len(distinct) + places
    _, examples, counts = np.unique(pairs, return_index=True, return_counts=True)
    rows = records.rows[known[examples]]
    most = np.zeros(records.n_rows, np.int64)
    np.maximum.at(most, rows, counts)
    is_top = counts == most[rows]
    chosen = np.zeros(records.n_rows, np.intp)
    chosen[rows[is_top]] = known[examples[is_top]]
    undecided = np.bincount(rows[is_top], minlength=records.n_rows) != 1
    return as_text(cells.take(pa.array(chosen, mask=undecided)))


def _listed(cells: pa.Array, records: Records, most: int) -> pa.Array:
    """Return each structure's different texts, in alphabetical order and parted by semicolons."""
    rows, firsts = records.rows, cells[: records.n_rows]
    differs = np.zeros(records.n_rows, bool)
    differs[rows[np.asarray(pc.not_equal(cells, firsts.take(rows)))]] = True
    if not differs.any():
        return firsts
    texts = pa.table({"row": rows, "text": blank_missing(cells)}).filter(differs[rows]).drop_null()
    texts = texts.group_by(["row", "text"], use_threads=False).aggregate([])
    texts = texts.sort_by([("row", "ascending"), ("text", "ascending")])
    counts = np.bincount(texts["row"], minlength=records.n_rows)[differs]
    offsets = np.append(0, np.cumsum(counts)).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, as_text(texts["text"]))
    joined = pc.binary_join(pc.list_slice(lists, 0, most), "; ")
    joined = pc.if_else(counts > most, pc.binary_join_element_wise(joined, "…", "; "), joined)
    return pc.replace_with_mask(firsts, pa.array(differs), joined)
