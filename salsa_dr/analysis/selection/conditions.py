"""Conditions on columns, such as ``pIC50 >= 7 and series in A, B``. They are parsed, never run."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.analysis.maps.regions import Region
from salsa_dr.chemistry.computed import ComputedColumn, StructureBlock
from salsa_dr.chemistry.properties import COSTS, compute_properties
from salsa_dr.errors import InputError
from salsa_dr.io.values.measurements import (
    ABOVE,
    CODE,
    Census,
    Measurements,
    Quantity,
    measure,
    plain,
)
from salsa_dr.storage.cells import as_text, blank_missing, is_numeric

log = logging.getLogger(__name__)

_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_STATE = r"is (?:not )?(?:missing|a number)\s*$"
# In "solubility in water > 1", the word is a part of the column's name.
_NO_LATER_SIGN = rf"""(?![^"'`]*\s(?:(?:[<>=!]=|[<>=])\s|{_STATE}))"""
_TEST = re.compile(
    rf"\s*(?P<column>{_QUOTED}|.+?)\s*"
    rf"(?P<sign>==|!=|<=|>=|<|>|=|(?<=\s)(?:not in|in|contains)(?=\s){_NO_LATER_SIGN}"
    rf"|(?<=\s){_STATE})"
    r"\s*(?P<value>.*?)\s*",
    re.IGNORECASE | re.DOTALL,
)
_ORDERS = ("<", "<=", ">", ">=")
_STRUCTURES = "\0smiles"  # among a piece's columns; no user's column has this name
_AND, _OR = r"\s(?:and|&&?)\s", r"\s(?:or|\|\|?)\s"


def _split(text: str, separator: str) -> list[str]:
    """Split at a pattern, except between quotes. Every second piece is a separator."""
    found = re.finditer(rf"{_QUOTED}|({separator})", text, re.IGNORECASE)
    edges = [0, *(edge for match in found if match[1] for edge in match.span()), len(text)]
    return [text[start:stop] for start, stop in pairwise(edges)]


def _depths(text: str) -> list[int]:
    """Return how many brackets are open after each character, outside quotes."""
    return [*accumulate((c == "(") - (c == ")") for c in re.sub(_QUOTED, "_", text.strip()))]


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text := text.strip()) else text


def _spellings(value: str) -> list[str]:
    """Tools differ on True's capitals, and ChEMBL's exports have quotes in their cells: '='."""
    if value.lower() in ("true", "false"):
        return [value.lower(), value.title(), value.upper()]
    return [value, f"'{value}'"]


class ParsedColumns:
    """A piece of the columns that a condition names. Each is read as numbers at most once.

    `uncomputed` marks, for each computed column, the rows whose values are not known yet.
    """

    def __init__(self, columns: dict[str, pa.Array]) -> None:
        self.columns = columns
        self.measured: dict[str, Measurements] = {}
        self.uncomputed: dict[str, np.ndarray] = {}

    def put(self, name: str, values: pa.Array, rows: np.ndarray) -> None:
        """Give a computed column its `values` in the rows that a mask marks."""
        self.columns[name] = values.take(pa.array(np.cumsum(rows) - 1, mask=~rows))
        self.uncomputed[name] = ~rows
        self.measured.pop(name, None)

    def numbers(self, name: str) -> Measurements:
        if name not in self.measured:
            self.measured[name] = measure(self.columns[name])
        return self.measured[name]


@dataclass(frozen=True)
class Verdict:
    """Which rows pass, and which are in doubt for a cell that is unreadable or not yet computed.

    `deciding` has each comparison of numbers, with the rows whose fate it could decide.
    """

    passes: np.ndarray
    doubtful: np.ndarray
    deciding: tuple[tuple["Predicate", np.ndarray], ...] = ()

    @classmethod
    def joined(cls, verdicts: Sequence["Verdict"], every: bool) -> "Verdict":
        """Join verdicts by "and" if `every` one must hold, and else by "or"."""
        # One sure failure settles an "and", and one sure pass settles an "or".
        settled = [(one.passes != every) & ~one.doubtful for one in verdicts]
        deciding = []
        for own in verdicts:
            for test, rows in own.deciding:
                for other, done in zip(verdicts, settled, strict=True):
                    if all(rival.column != test.column for rival, _ in other.deciding):
                        rows = rows & ~done
                deciding.append((test, rows))
        passes = (np.all if every else np.any)([one.passes for one in verdicts], axis=0)
        doubtful = np.any([one.doubtful for one in verdicts], axis=0) & ~np.any(settled, axis=0)
        return cls(np.asarray(passes), doubtful, tuple(deciding))


@dataclass(frozen=True)
class Predicate:
    """One comparison. A missing value fails it, and a bound passes only if it surely does."""

    column: str
    sign: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Predicate":
        match = _TEST.fullmatch(text)
        sign = match["sign"].lower().strip() if match else ""
        if (
            not match
            or bool(match["value"]) == sign.startswith("is ")
            or (not sign[0].isalpha() and match["value"][0] in "<>=")
        ):
            raise InputError(
                f"Cannot read the condition {text.strip()!r}. Write COLUMN, then one of "
                "== != < <= > >= in, not in, contains, and a value; or COLUMN is missing, or is a "
                "number. Join them with and, or and brackets."
            )
        value = match["value"]
        listed = _split(value.strip("()[]"), ",")[::2] if sign.endswith("in") else [value]
        test = cls(_unquoted(match["column"]), sign, tuple(map(_unquoted, listed)))
        if sign in _ORDERS and (test.numbers[0] is None or test.numbers[0].relation):
            raise InputError(f"In {text.strip()!r}, {sign} needs a number, such as 6.5 or 1e-6.")
        return test

    @property
    def columns(self) -> set[str]:
        return {self.column}

    @property
    def predicates(self) -> list["Predicate"]:
        return [self]

    @cached_property
    def numbers(self) -> list[Quantity | None]:
        """Each of the values as a number, if it is one."""
        return [*map(Quantity.of, self.values)]

    def judge(self, cells: ParsedColumns) -> Verdict:
        verdict = self._judge(cells)
        if (unknown := cells.uncomputed.get(self.column)) is None:
            return verdict
        return Verdict(verdict.passes & ~unknown, verdict.doubtful | unknown, verdict.deciding)

    def with_scaffolds(self, columns: set[str]) -> "Predicate":
        """Return the test with each SMILES as a scaffold, if it compares one of those columns."""
        if self.column not in columns or self.sign not in ("=", "==", "!=", "in", "not in"):
            return self
        scaffolds = compute_properties([*self.values], ["scaffold"])["scaffold"].to_pylist()
        if "" in scaffolds:
            raise InputError(
                f"{self.values[scaffolds.index('')]!r} is not the SMILES of a structure with a "
                f"ring. The rows that have no ring meet: {self.column} is missing"
            )
        return replace(self, values=(*self.values, *scaffolds))

    def _judge(self, cells: ParsedColumns) -> Verdict:
        own = plain(cells.columns[self.column])
        never = np.zeros(len(own), bool)
        if self.sign.endswith("a number"):
            return Verdict(cells.numbers(self.column).known != ("not" in self.sign), never)
        if self.sign.endswith("missing"):
            return Verdict(self._filled(cells) == ("not" in self.sign), never)
        if self.sign == "contains":
            return Verdict(np.asarray(pc.match_substring(as_text(own), self.values[0])), never)
        if is_numeric(own.type) and None in self.numbers:
            wrong = self.values[self.numbers.index(None)]
            raise InputError(f"{self.column!r} holds numbers, not {wrong!r}.")
        named = self.column in ("id", "smiles") and not is_numeric(own.type)
        if self.sign not in _ORDERS and (named or not any(self.numbers)):
            return Verdict(self._equality(self._spelled_alike(own), self._filled(cells)), never)

        read = cells.numbers(self.column)
        if self.sign in _ORDERS:
            passes, doubtful = self._ordered(read), read.unreadable
        else:
            passes, doubtful = self._among(read, self._filled(cells))
        return Verdict(passes, doubtful, ((self, read.known | doubtful),))

    def _filled(self, cells: ParsedColumns) -> np.ndarray:
        own = plain(cells.columns[self.column])
        if is_numeric(own.type):
            return cells.numbers(self.column).known
        return np.asarray(blank_missing(own).is_valid())

    def _spelled_alike(self, text: pa.Array) -> np.ndarray:
        spellings = [one for value in self.values for one in _spellings(value)]
        return np.asarray(pc.is_in(text, pa.array(spellings)))

    def _equality(self, equal: np.ndarray, filled: np.ndarray) -> np.ndarray:
        return filled & (equal != (self.sign in ("!=", "not in")))

    def _ordered(self, read: Measurements) -> np.ndarray:
        """>10 is surely above 5 and above 10, but not surely below 50."""
        (number,) = filter(None, self.numbers)
        side = 1 if ">" in self.sign else -1
        limits = _in_own_units(number, read)
        level = (read.values == limits) & (("=" in self.sign) | (read.relations == side * ABOVE))
        beyond = side * read.values > side * limits
        return (side * read.relations >= 0) & (beyond | level)

    def _among(self, read: Measurements, filled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows pass, and which are doubtful. >10 is surely not 5, but may be 50."""
        is_text = not is_numeric(read.cells.type)
        alike = self._spelled_alike(read.cells) & ~read.known if is_text else np.zeros_like(filled)
        equal, perhaps = alike.copy(), read.no_result.copy()
        codes = read.codes if is_text else np.zeros_like(filled)
        for text, number in zip(self.values, self.numbers, strict=True):
            if number is None:
                continue
            limits = _in_own_units(number, read)
            if is_text and re.match(CODE, text):
                same = np.asarray(pc.equal(read.cells, text))
            elif pa.types.is_integer(read.cells.type) and re.fullmatch(r"-?\d{1,18}", text):
                same = np.asarray(pc.equal(read.cells, int(text)).fill_null(False))
            else:
                same = (read.values == limits) & ~codes
            equal |= same & (read.relations == number.relation)
            if not number.relation:
                perhaps |= read.relations * (limits - read.values) > 0
                perhaps |= same & (np.abs(read.relations) != ABOVE)
        return self._equality(equal, filled & (equal | ~perhaps)), read.unreadable & ~alike

    def require_sure(self, whole: Census, deciding: Census, doubtful: Census) -> None:
        """Refuse an answer that rests on cells which cannot be compared.

        The three count the column's cells in all rows, in those that this test could decide, and
        in those that are left in doubt.
        """
        name = self.column
        if self.sign not in _ORDERS and not whole.holds_numbers:
            return  # in a column of words, a word is plainly not the number
        whole.require_one_notation(name)
        if doubtful.counts["unreadable"]:
            raise InputError(
                f"In {name!r}, {doubtful.listed('unreadable')} are not numbers, and could change "
                f"the answer. Correct them, or leave them out by adding: and {name} is a number"
            )
        for number in filter(None, self.numbers):
            convertible = all(number.in_unit(unit) is not None for unit in deciding.units)
            if not convertible or (deciding.mixes_units and not number.unit):
                raise InputError(
                    f"{name!r} has {deciding.listed_units()}, which cannot all be compared with "
                    f"{number.value:g} {number.unit or 'of no unit'}. Keep the rows of one unit "
                    "with a further condition. Molar units are converted if the number has one, "
                    "as in 100 nM."
                )


def _in_own_units(number: Quantity, read: Measurements) -> np.ndarray:
    """Return a number in the unit of each cell; NaN where it cannot be converted."""
    return np.array([*map(number.in_unit, read.unit_names)], np.float64)[read.units]


@dataclass(frozen=True)
class Condition:
    """Alternatives, each of predicates or conditions in brackets that must all hold."""

    alternatives: tuple[tuple["Predicate | Condition", ...], ...]

    @classmethod
    def of(cls, text: object) -> "Condition":
        if not isinstance(text, str):
            raise InputError(
                f"A condition is text, such as 'pIC50 > 7', not {type(text).__name__}."
            )
        pieces = _split(text, f"{_AND}|{_OR}")
        alternatives: list[list[Predicate | Condition]] = [[]]
        term = ""
        for piece, joint in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
            term = (term + piece).strip()
            # Only a bracket that begins a term groups: names and SMILES have brackets too.
            if term.startswith("(") and _depths(term)[-1] > 0:
                term += joint
                continue
            grouped = term.startswith("(") and all(_depths(term)[:-1])
            alternatives[-1].append(cls.of(term[1:-1]) if grouped else Predicate.of(term))
            term = ""
            if re.fullmatch(_OR, joint, re.IGNORECASE):
                alternatives.append([])
        if term:
            raise InputError(f"In the condition {text!r}, a bracket is never closed.")
        return cls(tuple(map(tuple, alternatives)))

    @property
    def columns(self) -> set[str]:
        return {test.column for test in self.predicates}

    @property
    def predicates(self) -> list[Predicate]:
        return [test for terms in self.alternatives for term in terms for test in term.predicates]

    def with_scaffolds(self, columns: set[str]) -> "Condition":
        return Condition(
            tuple(tuple(one.with_scaffolds(columns) for one in way) for way in self.alternatives)
        )

    def judge(self, cells: ParsedColumns) -> Verdict:
        each = [
            Verdict.joined([term.judge(cells) for term in terms], every=True)
            for terms in self.alternatives
        ]
        return Verdict.joined(each, every=False)

    def __call__(self, columns: dict[str, pa.Array]) -> np.ndarray:
        """Return which rows pass. Only `passing_rows` checks that the answer is sure."""
        return self.judge(ParsedColumns(columns)).passes


@dataclass(frozen=True)
class _Scanned:
    """The rows of a piece that pass, and what `require_sure` needs for each comparison."""

    rows: np.ndarray
    columns: dict[str, Census]
    comparisons: list[tuple[Predicate, Census, Census]]


def passing_rows(
    placed: MapRows, conditions: Sequence[Condition | Predicate], region: Region | None = None
) -> np.ndarray:
    """Return the numbers of the rows that meet all the conditions and lie in the region.

    One pass. It stops where unreadable cells or mixed units could change the answer. A property is
    computed only for the rows that the cheaper comparisons leave undecided.
    """
    for test in (test for condition in conditions for test in condition.predicates):
        if test.sign == "contains" and placed.name_of(test.column) in ("smiles", "scaffold"):
            log.warning(
                f"'{test.column} contains' compares text, so it misses other spellings of "
                f"{test.values[0]}. To find a substructure, use select's --smarts (smarts=)."
            )
    names = sorted({name for condition in conditions for name in condition.columns})
    columns = {name: placed.qualified(name) for name in names}
    computed = {name: one.name for name, one in columns.items() if isinstance(one, ComputedColumn)}
    columns = {name: one for name, one in columns.items() if name not in computed}
    if computed and placed.smiles:
        columns[_STRUCTURES] = placed.smiles
    scaffolds = {name for name, meant in computed.items() if meant == "scaffold"}
    conditions = [condition.with_scaffolds(scaffolds) for condition in conditions]
    work = partial(_scan, conditions, region, computed)
    scan = placed.map(
        work, columns, "Selecting", with_coordinates=region is not None, computes=bool(computed)
    )
    pieces = list(scan)
    whole = {n: sum((one.columns[n] for one in pieces), Census()) for n in pieces[0].columns}
    for parts in zip(*(piece.comparisons for piece in pieces), strict=True):
        (test, *_), deciding, doubtful = zip(*parts, strict=True)
        test.require_sure(whole[test.column], sum(deciding, Census()), sum(doubtful, Census()))
    for name, census in whole.items():
        if census.holds_numbers:
            census.report(name)
    return np.concatenate([piece.rows for piece in pieces])


def _scan(
    conditions: Sequence[Condition | Predicate],
    region: Region | None,
    computed: dict[str, str],
    piece: Piece,
) -> _Scanned:
    """Judge a piece. `computed` has the property that each of some names stands for."""
    first_row, points, columns = piece
    cells = ParsedColumns(columns)
    inside = (
        [] if region is None else [Verdict(region.contains(points), np.zeros(len(points), bool))]
    )

    def judge() -> Verdict:
        return Verdict.joined([one.judge(cells) for one in conditions] + inside, every=True)

    if computed:
        _compute_undecided(cells, computed, judge)
    verdict = judge()
    comparisons = []
    for test, rows in verdict.deciding:
        read = cells.numbers(test.column)
        comparisons.append((test, read.census(rows), read.census(rows & verdict.doubtful)))
    whole = {name: read.census() for name, read in cells.measured.items()}
    return _Scanned(first_row + np.flatnonzero(verdict.passes), whole, comparisons)


def _compute_undecided(
    cells: ParsedColumns, computed: dict[str, str], judge: Callable[[], Verdict]
) -> None:
    """Compute the properties, cheapest first, each for the rows that are still in doubt."""
    block = StructureBlock(cells.columns[_STRUCTURES])
    nothing = compute_properties([], [*computed.values()])
    for name, meant in computed.items():
        cells.put(name, nothing[meant], np.zeros(len(block.smiles), bool))
    costs = {name: COSTS.get(meant, 0) for name, meant in computed.items()}
    for cost in sorted({*costs.values()}):
        if not (undecided := judge().doubtful).any():
            return
        names = [name for name in computed if costs[name] == cost]
        values = block.columns([computed[name] for name in names], np.flatnonzero(undecided))
        for name in names:
            cells.put(name, values[computed[name]], undecided)
