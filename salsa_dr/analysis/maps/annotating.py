"""Joining a later table, such as assay results, to a map's rows."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.measured import as_numbers, holds_numbers
from salsa_dr.analysis.maps.tables import read_table, typed
from salsa_dr.errors import InputError
from salsa_dr.storage.cells import as_text, blank_missing
from salsa_dr.storage.kinds import some_of
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.records import Column, RecordNumbers

if TYPE_CHECKING:
    from salsa_dr.analysis.maps.placed import Placed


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
            text += f" {self.repeated:,} are repeated, and get their median or commonest value."
        return text


class JoinedColumn(Column):
    """The `cells` of some sorted `rows`. The other rows are missing."""

    def __init__(self, n_rows: int, rows: np.ndarray, cells: pa.Array) -> None:
        self.n_rows, self.rows = n_rows, rows
        self.type = "text" if pa.types.is_string(cells.type) else "number"
        self.cells = cells if self.type == "text" else cells.cast(pa.float64(), safe=False)

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        low, high = np.searchsorted(self.rows, [start, stop])
        places = np.full(min(stop, self.n_rows) - start, -1)
        places[self.rows[low:high] - start] = np.arange(low, high)
        cells = self.cells.take(pa.array(places, mask=places < 0))
        return cells.fill_null("") if self.type == "text" else cells


def join(
    placed: "Placed", table: Any, on: str | None, called: str
) -> tuple[dict[str, Column], Matches]:
    """Return the table's other columns in the order of the map's rows, and what matched."""
    name = "The table" if not isinstance(table, str | os.PathLike) else PurePath(table).name
    columns = read_table(table)
    try:
        on = naming.find(on, [*columns], "--on") if on else _key_column(placed, [*columns])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    encoded = blank_missing(as_keys(columns.pop(on))).dictionary_encode()
    keys, codes = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
    against = _counterpart(placed, on)
    pieces = placed.map(partial(_look_up, keys), [against], "Matching", with_coordinates=False)
    rows, places = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    if not len(rows):
        ours = as_text(placed.column(against).arrow(0, 3)).to_pylist()
        raise NoMatches(
            f"{name}: none of its {on!r} values ({', '.join(keys[:3].to_pylist())}) is among the "
            f"map's ({', '.join(ours)}). Name the column that holds those with --on."
        )
    found, copies = np.bincount(places, minlength=len(keys)) > 0, np.bincount(codes[codes >= 0])
    joined: dict[str, Column] = {
        column: JoinedColumn(len(placed), rows, _merged(cells, codes, len(keys)).take(places))
        for column, cells in columns.items()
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


def _key_column(placed: "Placed", names: list[str]) -> str:
    if (usual := getattr(getattr(placed.model, "_origin", None), "id_column", None)) in names:
        return str(usual)
    structures = naming.preferred(names, naming.SMILES_NAMES)
    if structures and placed.smiles and isinstance(placed.ids, RecordNumbers):
        return structures  # the table's ids would meet row numbers only by chance
    found = naming.preferred(names, naming.ID_NAMES) or next(filter(naming.is_id, names), None)
    found = found or naming.preferred(names, [*naming.TITLE_NAMES, *naming.SMILES_NAMES])
    if found is None:
        raise InputError(f"no column looks like ids. Name one with --on: {some_of(names)}.")
    return found


def _counterpart(placed: "Placed", on: str) -> str:
    """Return the map's column that the table's keys are looked up in."""
    if on in placed.columns:
        return on
    return "smiles" if placed.smiles and naming.key(on) in naming.SMILES_NAMES else "id"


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


def _merged(cells: pa.Array, codes: np.ndarray, n_keys: int) -> pa.Array:
    """Return one cell for each key: the median of its numbers, or its commonest text."""
    cells = typed(cells)
    text = pa.types.is_string(cells.type)
    if numbers := holds_numbers(cells):
        ranks, relations = as_numbers(cells)
    else:
        words = blank_missing(cells).dictionary_encode().indices.fill_null(-1).to_numpy()
        pairs = codes.astype(np.int64) * len(cells) + words
        _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        ranks = np.where(words < 0, np.nan, -counts[inverse])
    order = np.lexsort((ranks, codes))  # within a key, what is missing comes last
    firsts = np.searchsorted(codes[order], np.arange(n_keys))
    if not numbers:
        return cells.take(order[firsts])
    sizes = np.bincount(codes[(codes >= 0) & ~np.isnan(ranks)], minlength=n_keys)
    lower, upper = order[firsts + np.maximum(sizes - 1, 0) // 2], order[firsts + sizes // 2]
    middle = pa.array((ranks[lower] + ranks[upper]) / 2, from_pandas=True)
    if not text:
        return middle
    # Between a number and a bound, the median is a bound too.
    signs = np.array(["<", "", ">"])[np.sign(relations[lower] + relations[upper]) + 1]
    spelt = pc.binary_join_element_wise(pa.array(signs), as_text(middle), "")
    return pc.if_else(pa.array(lower == upper), cells.take(lower), spelt)
