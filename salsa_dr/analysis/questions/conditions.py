"""Conditions on columns, such as ``pIC50 >= 7 and series in A, B``. They are parsed, never run."""

import re
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.measured import as_numbers
from salsa_dr.errors import InputError
from salsa_dr.storage.cells import NUMBER, as_text, blank_missing, is_numeric

_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_MISSING = r"is (?:not )?missing\s*$"
# In "solubility in water > 1", the word is a part of the column's name.
_NO_LATER_SIGN = rf"""(?![^"'`]*\s(?:(?:[<>=!]=|[<>=])\s|{_MISSING}))"""
_TEST = re.compile(
    rf"\s*(?P<column>{_QUOTED}|.+?)\s*"
    rf"(?P<sign>==|!=|<=|>=|<|>|=|(?<=\s)(?:not in|in|contains)(?=\s){_NO_LATER_SIGN}"
    rf"|(?<=\s){_MISSING})"
    r"\s*(?P<value>.*?)\s*",
    re.IGNORECASE | re.DOTALL,
)
_ORDERS = ("<", "<=", ">", ">=")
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


def _number(text: str) -> float | None:
    return float(text) if NUMBER.fullmatch(text) and "," not in text else None


def _spellings(value: str) -> list[str]:
    """Tools differ on True's capitals, and ChEMBL's exports have quotes in their cells: '='."""
    if value.lower() in ("true", "false"):
        return [value.lower(), value.title(), value.upper()]
    return [value, f"'{value}'"]


@dataclass(frozen=True)
class Test:
    """One comparison. A missing value passes only "is missing"."""

    column: str
    sign: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Test":
        match = _TEST.fullmatch(text)
        sign = match["sign"].lower().strip() if match else ""
        if (
            not match
            or bool(match["value"]) == sign.endswith("missing")
            or (not sign[0].isalpha() and match["value"][0] in "<>=")
        ):
            raise InputError(
                f"Cannot read the condition {text.strip()!r}. Write COLUMN, then one of "
                "== != < <= > >= in, not in, contains, and a value; or COLUMN is missing. Join "
                "them with and, or and brackets."
            )
        value = match["value"]
        listed = _split(value.strip("()[]"), ",")[::2] if sign.endswith("in") else [value]
        test = cls(_unquoted(match["column"]), sign, tuple(map(_unquoted, listed)))
        if sign in _ORDERS and _number(test.values[0]) is None:
            raise InputError(f"In {text.strip()!r}, {sign} needs a number, such as 6.5 or 1e-6.")
        return test

    @property
    def columns(self) -> set[str]:
        return {self.column}

    def __call__(self, columns: dict[str, pa.Array]) -> np.ndarray:
        cells = columns[self.column]
        numeric, sign = is_numeric(cells.type), self.sign
        filled = (
            ~np.isnan(as_numbers(cells)[0])
            if numeric
            else np.asarray(blank_missing(cells).is_valid())
        )
        if sign.endswith("missing"):
            return filled if "not" in sign else ~filled
        if sign == "contains":
            return np.asarray(pc.match_substring(as_text(cells), self.values[0]))
        if sign in _ORDERS:
            return self._ordered(*as_numbers(cells))
        numbers = [*map(_number, self.values)]
        if numeric and None in numbers:
            raise InputError(
                f"{self.column!r} holds numbers, not {self.values[numbers.index(None)]!r}."
            )
        if pa.types.is_integer(cells.type) and all(
            re.fullmatch(r"-?\d{1,18}", v) for v in self.values
        ):
            equal = np.isin(np.asarray(cells.fill_null(0)), [*map(int, self.values)])
        elif numeric:
            equal = np.isin(as_numbers(cells)[0], numbers)  # type: ignore[arg-type]
        else:
            spellings = [one for value in self.values for one in _spellings(value)]
            equal = np.asarray(pc.is_in(cells, pa.array(spellings)))
        return np.asarray(filled & ~equal if sign in ("!=", "not in") else filled & equal)

    def _ordered(self, values: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """A censored value passes only if it surely does: >10 is above 5, not below 50."""
        side, limit = 1 if ">" in self.sign else -1, float(self.values[0])
        level = (values == limit) & (("=" in self.sign) | (relations == side))
        return np.asarray((relations != -side) & ((side * values > side * limit) | level))


@dataclass(frozen=True)
class Condition:
    """Alternatives, each of which is tests, or conditions in brackets, that must all hold."""

    alternatives: tuple[tuple["Test | Condition", ...], ...]

    @classmethod
    def of(cls, text: str) -> "Condition":
        if not isinstance(text, str):
            raise InputError(
                f"A condition is text, such as 'pIC50 > 7', not {type(text).__name__}."
            )
        pieces = _split(text, f"{_AND}|{_OR}")
        alternatives: list[list[Test | Condition]] = [[]]
        term = ""
        for piece, joint in zip(pieces[::2], [*pieces[1::2], ""], strict=True):
            term = (term + piece).strip()
            # Only a bracket that begins a term groups: names and SMILES have brackets too.
            if term.startswith("(") and _depths(term)[-1] > 0:
                term += joint
                continue
            grouped = term.startswith("(") and all(_depths(term)[:-1])
            alternatives[-1].append(cls.of(term[1:-1]) if grouped else Test.of(term))
            term = ""
            if re.fullmatch(_OR, joint, re.IGNORECASE):
                alternatives.append([])
        if term:
            raise InputError(f"In the condition {text!r}, a bracket is never closed.")
        return cls(tuple(map(tuple, alternatives)))

    @property
    def columns(self) -> set[str]:
        return {name for terms in self.alternatives for term in terms for name in term.columns}

    def __call__(self, columns: dict[str, pa.Array]) -> np.ndarray:
        each = [np.all([term(columns) for term in terms], axis=0) for terms in self.alternatives]
        return np.asarray(np.any(each, axis=0))
