"""Joining a later table, such as assay results, to a map's rows."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.repeats import one_row_a_key
from salsa_dr.analysis.maps.tables import id_and_smiles, read_table, typed
from salsa_dr.errors import InputError, some_of
from salsa_dr.io.readers import names as naming
from salsa_dr.storage.cells import as_text, blank_missing
from salsa_dr.storage.records import Column, RecordNumbers

if TYPE_CHECKING:
    from salsa_dr.analysis.maps.placed import MapRows


# What a table calls the numbers of rows that have no ids. `select` and `transform` write "id".
_ROW_NUMBERS = ("id", "row", naming.SOURCE_ROW)


class NoMatches(InputError):
    """None of a table's keys is on the map."""


@dataclass(frozen=True)
class Matches:
    """How a table met the map: `rows` of the map took `found` of the table's distinct `keys`."""

    table: str
    on: str
    called: str
    keys: int
    found: int
    rows: int
    n_rows: int
    repeated: int
    unmatched: tuple[str, ...]

    def __str__(self) -> str:
        text = (
            f"{self.table}: {self.found:,} of its {self.keys:,} {self.on!r} values match "
            f"{self.rows:,} of the {self.n_rows:,} rows of {self.called}."
        )
        if self.unmatched:
            more = ", ..." if self.keys - self.found > len(self.unmatched) else "."
            text += f" Unmatched: {', '.join(self.unmatched)}{more}"
        if self.repeated:
            text += (
                f" {self.repeated:,} are repeated, and get the median of a measurement in one "
                "unit, or else a cell of one of their rows."
            )
        return text


class JoinedColumn(Column):
    """The `cells` of some sorted `rows`. The other rows are missing."""

    def __init__(self, n_rows: int, rows: np.ndarray, cells: pa.Array) -> None:
        self.n_rows, self.rows = n_rows, rows
        self.type = "text" if pa.types.is_string(cells.type) else "number"
        exact = self.type == "text" or cells.type == pa.int64()
        self.cells = cells if exact else cells.cast(pa.float64(), safe=False)

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        low, high = np.searchsorted(self.rows, [start, stop])
        places = np.full(min(stop, self.n_rows) - start, -1)
        places[self.rows[low:high] - start] = np.arange(low, high)
        cells = self.cells.take(pa.array(places, mask=places < 0))
        return cells.fill_null("") if self.type == "text" else cells


def join(
    placed: "MapRows", table: Any, on: str | None, called: str
) -> tuple[dict[str, Column], Matches]:
    """Return the table's other columns in the order of the map's rows, and what matched."""
    name = "The table" if not isinstance(table, str | os.PathLike) else PurePath(table).name
    columns, asked = read_table(table), on is not None
    try:
        on = naming.find(on, [*columns], "--on") if on else _key_column(placed, columns)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    encoded = blank_missing(as_keys(columns.pop(on))).dictionary_encode()
    keys, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    against = _counterpart(placed, on)
    if against == "id" and _lacks_ids(placed) and not (asked and on in _ROW_NUMBERS):
        raise NoMatches(
            f"{name}: the rows of {called} have no ids, so its {on!r} values cannot be matched to "
            "them. Fit the map with an id column, or name a column that both have with --on. To "
            "match row numbers from 0, call the table's column row and give --on row."
        )
    pieces = placed.map(partial(_look_up, keys), [against], "Matching", with_coordinates=False)
    rows, places = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    if not len(rows):
        ours = as_text(placed.column(against).arrow(0, 3)).to_pylist()
        raise NoMatches(
            f"{name}: none of its {on!r} values ({', '.join(keys[:3].to_pylist())}) is among the "
            f"map's ({', '.join(ours)}). Name the column that holds those with --on."
        )
    found, copies = np.bincount(places, minlength=len(keys)) > 0, np.bincount(codes[codes >= 0])
    matched = (codes >= 0) & found[codes]
    numbers = np.cumsum(found) - 1  # of the keys that were found
    cells = {column: typed(one).filter(matched) for column, one in columns.items()}
    joined: dict[str, Column] = {
        column: JoinedColumn(len(placed), rows, one.take(numbers[places]))
        for column, one in one_row_a_key(cells, numbers[codes[matched]]).items()
    }
    counts = len(keys), int(found.sum()), len(rows), len(placed), int((copies[found] > 1).sum())
    return joined, Matches(name, on, called, *counts, tuple(keys.filter(~found)[:3].to_pylist()))


def as_keys(cells: pa.Array) -> pa.Array:
    """Spell ids alike: a table with a gap in its ids writes 12 as 12.0."""
    text = pc.utf8_trim_whitespace(as_text(cells))
    if pa.types.is_floating(cells.type) and pc.all(pc.equal(cells, pc.round(cells))).as_py():
        return as_text(cells.cast(pa.int64(), safe=False))
    if pc.any(pc.ends_with(text, ".0")).as_py():
        return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    return text


def _lacks_ids(placed: "MapRows") -> bool:
    return isinstance(placed.column("id"), RecordNumbers)


def _key_column(placed: "MapRows", columns: dict[str, pa.Array]) -> str:
    # An assay repeats its compounds' ids, so a well-known name comes before distinct values.
    known = [naming.key(placed.id_name)] if placed.id_name else []
    usual = naming.preferred([*columns], [*known, *naming.ID_NAMES])
    try:
        ids, structures = id_and_smiles(columns, usual)
    except naming.AmbiguousColumn:
        raise InputError(
            f"several columns look like ids. Name one with --on: {some_of([*columns])}."
        ) from None
    if structures and placed.smiles and _lacks_ids(placed) and ids not in placed.named:
        return structures
    if (found := ids or structures) is None:
        raise InputError(f"no column looks like ids. Name one with --on: {some_of([*columns])}.")
    return found


def _counterpart(placed: "MapRows", on: str) -> str:
    """Return the map's column that the table's keys are looked up in."""
    if naming.key(on) in naming.SMILES_NAMES and on not in placed.named:
        if not placed.smiles:
            placed.require_whole("Matching by SMILES")
        return "smiles" if placed.smiles else "id"
    alike = [name for name in placed.named if naming.key(name) == naming.key(on)]
    return on if on in alike else next(iter(alike), "id")


def _look_up(keys: pa.Array, first_row: int, _: Any, columns: dict[str, pa.Array]) -> Any:
    (cells,) = columns.values()
    if pa.types.is_integer(cells.type):  # spelling every row number would take far longer
        whole = pc.match_substring_regex(keys, r"^(0|-?[1-9]\d{0,17})$")
        keys = pc.if_else(whole, keys, None).cast(pa.int64())
    else:
        cells = as_keys(cells)
    places = pc.index_in(cells, keys).fill_null(-1).to_numpy()
    rows = np.flatnonzero(places >= 0)
    return first_row + rows, places[rows]
