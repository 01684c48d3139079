"""Deciding, from all the records, how each column is merged and what the new ones are called."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.io.merging.gathering import Records
from salsa_dr.io.merging.kinds import Kind, Layout, Reader, Readings
from salsa_dr.io.readers.names import is_id, key
from salsa_dr.io.values.measurements import Census
from salsa_dr.io.values.qualifiers import is_logarithm, is_result

MOST_KINDS = 500  # each takes three columns
_LARGEST_CODE = 12


@dataclass
class _Survey:
    """What the cells of one column hold. It `disagrees` if a structure has two values."""

    census: Census = field(default_factory=Census)
    kinds: Counter[Kind] = field(default_factory=Counter)
    has_fractions: bool = False
    largest: float = 0.0
    disagrees: bool = False

    def add(self, readings: Readings, records: Records) -> None:
        values, rows = readings.values, records.rows[readings.records]
        self.kinds.update(dict(zip(readings.kinds, np.bincount(readings.places), strict=True)))
        self.has_fractions |= bool((values % 1).any())
        self.largest = np.abs(values).max(initial=self.largest)
        one_of_each = np.empty(records.n_rows)
        one_of_each[rows] = values
        self.disagrees |= bool((one_of_each[rows] != values).any())

    def is_plainly_measured(self, name: str) -> bool:
        """Whether bounds, units or the name say so. A column of 0 and 1 is classes all the same."""
        named = (is_result(name) or is_logarithm(name)) and (self.has_fractions or self.largest > 1)
        return bool(named or self.census.counts["bounds"] or any(self.census.units))

    def holds_codes(self, name: str) -> bool:
        """Whether its numbers are classes or years, of which a median makes no sense."""
        is_whole = not (self.has_fractions or self.is_plainly_measured(name))
        return is_whole and (self.largest <= _LARGEST_CODE or "year" in key(name))

    def is_measurement(self, name: str) -> bool:
        return self.census.holds_numbers and not self.holds_codes(name)


@dataclass(frozen=True)
class Measured:
    """The new columns of one column of measurements.

    Attributes
    ----------
    names : the column for each kind of value, the commonest first
    logarithms : the column, such as pIC50, for each kind that goes into one
    """

    names: dict[Kind, str]
    logarithms: dict[Kind, str]


@dataclass(frozen=True)
class Plan:
    """How each column is merged. Those that it does not name are text.

    Attributes
    ----------
    measured : the columns that get a median, a spread and a count for each kind of value
    numbers : the columns that keep their names, and get a median of values of one kind
    codes : the columns that get their commonest cell
    notes : what the user should know of cells that do not count
    """

    layout: Layout
    measured: dict[str, Measured]
    numbers: list[str]
    codes: list[str]
    notes: list[str]

    @classmethod
    def of(cls, layout: Layout, pieces: Callable[[], Iterable[Records]]) -> "Plan":
        """Read all the records, which `pieces` gives."""
        surveys: dict[str, _Survey] = defaultdict(_Survey)
        for records in pieces():
            reader = Reader(layout, records.columns)
            for name in records.columns:
                read = reader.measure(name)
                surveys[name].census += read.census()
                surveys[name].add(reader.readings(read), records)

        if layout.value and not surveys[layout.value].is_measurement(layout.value):
            return cls.of(replace(layout, value=None, type=None), pieces)

        plan = cls(layout, measured={}, numbers=[], codes=[], notes=[])
        for name, survey in surveys.items():
            if is_id(name) or not survey.census.holds_numbers:
                continue
            if survey.holds_codes(name):
                plan.codes.append(name)
                continue
            survey.census.require_one_notation(name)
            is_measured = survey.is_plainly_measured(name) or survey.disagrees
            if name == layout.value or (is_measured and not layout.value):
                plan.measured[name] = _new_columns(name, survey.kinds, taken=[*surveys])
            if name not in plan.measured or len(survey.kinds) == 1:
                plan.numbers.append(name)
            if survey.census.counts["unreadable"]:
                listed = survey.census.listed("unreadable")
                plan.notes.append(f"In {name!r}, {listed} are not numbers, and are left out.")
        return plan

    @property
    def spent(self) -> set[str]:
        """The columns whose content has gone into others, and would be untrue of a merged row."""
        layout, spent = self.layout, set()
        for name in {*self.measured, *self.numbers} & layout.qualifiers.keys():
            spent |= {*layout.qualifiers[name].names}
        split = self.measured.keys() - self.numbers
        return spent | split


def _new_columns(column: str, counts: Counter[Kind], taken: list[str]) -> Measured:
    """Name the columns for the kinds of value in `column`. The table's own names are `taken`."""
    if len(counts) > MOST_KINDS:
        raise InputError(
            f"{column!r} holds {len(counts):,} kinds of measurement, by target, type and unit, and "
            f"each would get columns of its own. The limit is {MOST_KINDS}. First keep the targets "
            "or types that you need, with select --where."
        )
    kinds = sorted(counts, key=lambda kind: (-counts[kind], kind))
    others = {key(name) for name in taken if name != column}
    names = {}
    for kind in kinds:
        is_as_before = len(kinds) == 1 and not (kind.type or kind.target)
        name = column if is_as_before else kind.name(column)
        names[kind] = f"{name} [{column}]" if name != column and name in taken else name
    logarithms = {
        kind: logarithm
        for kind in kinds
        if (logarithm := kind.logarithm_name(column)) and key(logarithm) not in others
    }
    # Values that the table gives as a pKi go into the same column as those from a Ki.
    logarithms |= {kind: name for kind, name in names.items() if name in logarithms.values()}
    return Measured({k: name for k, name in names.items() if name != logarithms.get(k)}, logarithms)
