"""Joining a later table, such as assay results, to a map's rows."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.arguments import is_path
from salsa_dr.analysis.maps.columns import JoinedColumn
from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.analysis.maps.user_tables import id_and_smiles, read_table, typed
from salsa_dr.errors import InputError, some_of
from salsa_dr.execution.selection import current_executor
from salsa_dr.io.readers import names as naming
from salsa_dr.io.values.qualifiers import qualifiers_of
from salsa_dr.io.values.replicates import merge_replicates
from salsa_dr.storage.cells import as_text, blank_missing
from salsa_dr.storage.records import Column

log = logging.getLogger(__name__)

# What a table calls the numbers of rows that have no ids. `select` and `transform` write "id".
_ROW_NUMBERS = ("id", "row", naming.SOURCE_ROW)


class NoMatches(InputError):
    """None of a table's keys is on the map."""


def annotated(placed: MapRows, table: object, on: str | None, called: str = "the map") -> MapRows:
    """Return the rows with a table's columns too, which replace any of the same name.

    `called` is what messages call these rows.
    """
    with current_executor() as executor:
        columns, report = executor.lead(partial(_join, placed, table, on, called))
    if replaced := [name for name in columns if name in placed.named]:
        log.info("Its columns replace those of %s: %s.", called, some_of(replaced))
    structures = columns.pop(naming.preferred([*columns], naming.SMILES_NAMES) or "", None)
    for name in {"id", *placed.axes} & set(columns):  # the map's own stay within reach
        columns[f"table_{name}"] = columns.pop(name)
    columns = _surviving_columns(placed, columns) | columns
    return replace(placed, smiles=placed.smiles or structures, columns=columns, matches=report)


def _surviving_columns(placed: MapRows, joined: dict[str, Column]) -> dict[str, Column]:
    """Return the rows' columns, less the relations and units of values that `joined` replaces."""
    stale, needed = set[str](), set[str]()
    for name, qualifiers in placed.qualifiers.items():
        (stale if name in joined else needed).update(qualifiers.names)
    if taken := needed & {name for one in qualifiers_of(joined).values() for name in one.names}:
        raise InputError(
            f"The map and the table both have a column {min(taken)!r}, for different values. "
            "Name the table's after its value, as in IC50_relation and IC50_units."
        )
    return {name: one for name, one in placed.columns.items() if name not in stale - needed}


def _join(
    placed: MapRows, table: object, on: str | None, called: str
) -> tuple[dict[str, Column], str]:
    """Return the table's other columns in the order of the map's rows, and a report in words."""
    name = PurePath(table).name if is_path(table) else "The table"
    columns = read_table(table)
    on_was_given = on is not None
    try:
        on = naming.find(on, [*columns], "--on") if on else _key_column(placed, columns)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    encoded = blank_missing(as_keys(columns.pop(on))).dictionary_encode()
    keys, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    against = _counterpart(placed, on)
    if against == "id" and not placed.has_ids and not (on_was_given and on in _ROW_NUMBERS):
        raise NoMatches(
            f"{name}: the rows of {called} have no ids, so its {on!r} values cannot be matched to "
            "them. Fit the map with an id column, or name a column that both have with --on. To "
            "match row numbers from 0, call the table's column row and give --on row."
        )
    pieces = placed.map(
        partial(_look_up, keys),
        {against: placed.column(against)},
        "Matching",
        with_coordinates=False,
    )
    rows, places = map(np.concatenate, zip(*pieces, strict=True))
    if not len(rows):
        ours = as_text(placed.column(against).arrow(0, 3)).to_pylist()
        raise NoMatches(
            f"{name}: none of its {on!r} values ({', '.join(keys[:3].to_pylist())}) is among the "
            f"map's ({', '.join(ours)}). Name the column that holds those with --on."
        )
    found = np.bincount(places, minlength=len(keys)) > 0
    matched = (codes >= 0) & found[codes]
    numbers = np.cumsum(found) - 1  # of the keys that were found
    cells = {column: typed(one).filter(matched) for column, one in columns.items()}
    joined: dict[str, Column] = {
        column: JoinedColumn(len(placed), rows, one.take(numbers[places]))
        for column, one in merge_replicates(cells, numbers[codes[matched]]).items()
    }

    report = (
        f"{name}: {found.sum():,} of its {len(keys):,} {on!r} values match "
        f"{len(rows):,} of the {len(placed):,} rows of {called}."
    )
    if unmatched := keys.filter(~found)[:4].to_pylist():
        ending = ", ..." if len(unmatched) > 3 else "."
        report += f" Unmatched: {', '.join(unmatched[:3])}{ending}"
    if n_repeated := (np.bincount(codes[matched]) > 1).sum():
        report += (
            f" {n_repeated:,} are repeated, and get the median of a measurement in one "
            "unit, or else a cell of one of their rows."
        )
    log.log(logging.WARNING if unmatched else logging.INFO, "%s", report)
    return joined, report


def as_keys(cells: pa.Array) -> pa.Array:
    """Spell ids alike: a table with a gap in its ids writes 12 as 12.0."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    if pa.types.is_floating(cells.type) and pc.all(pc.equal(cells, pc.round(cells))).as_py():
        return as_text(cells.cast(pa.int64(), safe=False))
    if pc.any(pc.ends_with(text, ".0")).as_py():
        return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    return text


def _key_column(placed: MapRows, columns: dict[str, pa.Array]) -> str:
    # An assay repeats its compounds' ids, so a well-known name comes before distinct values.
    known = [naming.key(placed.id_name)] if placed.id_name else []
    usual = naming.preferred([*columns], [*known, *naming.ID_NAMES])
    try:
        ids, structures = id_and_smiles(columns, usual)
    except naming.AmbiguousColumn:
        raise InputError(
            f"several columns look like ids. Name one with --on: {some_of([*columns])}."
        ) from None
    if structures and placed.smiles and not placed.has_ids and ids not in placed.named:
        return structures
    if (found := ids or structures) is None:
        raise InputError(f"no column looks like ids. Name one with --on: {some_of([*columns])}.")
    return found


def _counterpart(placed: MapRows, on: str) -> str:
    """Return the map's column that the table's keys are looked up in."""
    if naming.key(on) in naming.SMILES_NAMES and on not in placed.named:
        if not placed.smiles:
            placed.require_whole("Matching by SMILES")
        return "smiles" if placed.smiles else "id"
    names = [*placed.named, *placed.computed]
    alike = [name for name in names if naming.key(name) == naming.key(on)]
    return on if on in alike else next(iter(alike), "id")


def rows_with_ids(placed: MapRows, ids: Sequence[str]) -> np.ndarray:
    """Return the sorted numbers of the rows that have any of these ids. It takes one pass."""
    look_up = partial(_look_up, as_keys(pa.array(ids, pa.string())))
    pieces = placed.map(look_up, {"id": placed.ids}, "Finding ids", with_coordinates=False)
    return np.concatenate([rows for rows, _ in pieces])


def _look_up(keys: pa.Array, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows whose cell is among the keys, and those keys' places."""
    (cells,) = piece.cells.values()
    if pa.types.is_integer(cells.type):  # spelling every row number would take far longer
        whole = pc.match_substring_regex(keys, r"^(0|-?[1-9]\d{0,17})$")
        keys = pc.if_else(whole, keys, None).cast(pa.int64())
    else:
        cells = as_keys(cells)
    places = pc.index_in(cells, keys).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    return piece.first_row + rows, places[rows]
