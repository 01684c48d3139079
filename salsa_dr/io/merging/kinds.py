"""What a measurement is of: its target, its type and its unit. Two kinds are never pooled."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.io.readers.names import preferred
from salsa_dr.io.values.measurements import MOLAR, Measurements, measure
from salsa_dr.io.values.qualifiers import QualifiedColumn, Qualifiers, qualifiers_of, without_unit
from salsa_dr.storage.cells import blank_missing
from salsa_dr.storage.records import Column, MemoryColumn

# Each list is in order of preference.
_VALUE_NAMES = "standardvalue", "activityvalue", "resultvalue", "value", "result", "activity"
_TYPE_NAMES = """standardtype activitytype activityname resulttype measurementtype valuetype
    endpoint type""".split()  # noqa: SIM905
_TARGET_NAMES = "targetchemblid", "targetid", "targetname", "proteinaccession", "target"
_CONCENTRATION = re.compile(
    r"(?<![a-z])((ic|ec|ac|gi|cc|lc|xc)\d\d|k[bdi]|mic|potency)(?![a-z\d])", re.IGNORECASE
)


class Kind(NamedTuple):
    """A measurement's target, type and unit. Each is "" where the table gives none."""

    target: str
    type: str
    unit: str

    def quantity(self, column: str) -> str:
        """Name what was measured, for a value from `column`."""
        return f"{self.target} {self.type or without_unit(column)}".strip()

    def name(self, column: str) -> str:
        """Name the column for values of this kind, such as "IC50 (nM)"."""
        return f"{self.quantity(column)} ({self.unit})" if self.unit else self.quantity(column)

    def logarithm_name(self, column: str) -> str | None:
        """Return a name such as "pIC50", if this is a molar concentration that has one."""
        name, n_found = _CONCENTRATION.subn(r"p\1", self.type or without_unit(column), count=1)
        return f"{self.target} {name}".strip() if n_found and self.unit in MOLAR else None


@dataclass(frozen=True)
class Layout:
    """The columns of a table that say what its numbers are.

    Attributes
    ----------
    value, type : in a table with a row for each measurement, the columns of the number and of
        what it is, such as ChEMBL's Standard Value and Standard Type; else None
    target : the column that names what each record was measured on, if that varies
    """

    qualifiers: dict[str, Qualifiers]
    value: str | None
    type: str | None
    target: str | None

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Layout":
        """Find the columns by their names."""
        texts = [name for name, column in columns.items() if column.type == "text"]
        value_names = {without_unit(name): name for name in columns}
        value = value_names.get(preferred([*value_names], _VALUE_NAMES) or "")
        type = preferred(texts, _TYPE_NAMES)
        target = preferred(texts, _TARGET_NAMES)
        return cls(
            qualifiers=qualifiers_of(columns),
            value=value if type else None,
            type=type if value else None,
            target=target if target and _varies(columns[target]) else None,
        )


def _varies(column: Column) -> bool:
    seen = {""}
    for start in range(0, len(column), 2**18):
        seen |= set(_names(column.arrow(start, start + 2**18)).unique().to_pylist())
        if len(seen) > 2:
            return True
    return False


def _names(cells: pa.Array) -> pa.Array:
    return blank_missing(pc.utf8_trim_whitespace(cells)).fill_null("")


class Readings(NamedTuple):
    """The records of a column that hold a number or a bound. `kinds` has each one's place."""

    records: np.ndarray
    values: np.ndarray
    relations: np.ndarray
    places: np.ndarray
    kinds: list[Kind]


@dataclass(frozen=True)
class Reader:
    """Reads the columns of some records as measurements of their kinds."""

    layout: Layout
    columns: dict[str, pa.Array]

    def measure(self, name: str) -> Measurements:
        """Read every cell, with its relation and its unit."""
        if not (about := self.layout.qualifiers.get(name)):
            return measure(self.columns[name])
        held = {one: MemoryColumn(self.columns[one]) for one in (name, *about.names)}
        return measure(QualifiedColumn(name, held, about).arrow(0, len(held[name])))

    def readings(self, read: Measurements) -> Readings:
        """Return the known values of what `measure` gave."""
        records = np.flatnonzero(read.known)
        pairs, pair_places = self._targets_and_types
        n_units = len(read.unit_names)
        codes = pair_places[records] * n_units + read.units[records]
        codes, places = np.unique(codes, return_inverse=True)
        kinds = [pairs[n // n_units]._replace(unit=read.unit_names[n % n_units]) for n in codes]
        return Readings(records, read.values[records], read.relations[records], places, kinds)

    @cached_property
    def _targets_and_types(self) -> tuple[list[Kind], np.ndarray]:
        """The distinct kinds, without their units, and each record's place among them."""
        blank = pa.repeat("", len(next(iter(self.columns.values()))))
        targets, types = (
            _names(self.columns[name] if name else blank).dictionary_encode()
            for name in (self.layout.target, self.layout.type)
        )
        target_names, type_names = targets.dictionary.to_pylist(), types.dictionary.to_pylist()
        n_types = len(type_names)
        codes = np.asarray(targets.indices, np.int64) * n_types + np.asarray(types.indices)
        codes, places = np.unique(codes, return_inverse=True)
        kinds = [Kind(target_names[n // n_types], type_names[n % n_types], "") for n in codes]
        return kinds, places
