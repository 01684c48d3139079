"""An estimator's parameters, declared once for validation and for the command line."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from salsa_dr.errors import InputError


@dataclass(frozen=True)
class Parameter:
    """What a parameter is for, the values it takes, and how to read one from text."""

    help: str
    expected: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any] | None  # None for a flag
    metavar: str = "N"

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.expected}, not {value!r}.")


def _is_whole(value: Any, low: int, high: float) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high


def whole(help: str, low: int, high: float = math.inf) -> Parameter:
    span = f"from {low} to {high}" if high < math.inf else f"of at least {low}"
    return Parameter(help, f"a whole number {span}", lambda v: _is_whole(v, low, high), int)


def number(
    help: str, expected: str, holds: Callable[[float], bool], optional: bool = False
) -> Parameter:
    def accepts(value: Any) -> bool:
        if isinstance(value, Real):
            return math.isfinite(value) and holds(float(value))
        return optional and value is None

    return Parameter(help, f"a number {expected}", accepts, float, "X")


def sizes(help: str, low: int, high: int) -> Parameter:
    """A whole number, one for each axis, or None for a default that suits the data."""

    def accepts(value: Any) -> bool:
        each = value if isinstance(value, tuple | list | np.ndarray) else [value]
        return value is None or all(_is_whole(size, low, high) for size in each)

    def parse(text: str) -> Any:
        each = tuple(int(size) for size in text.lower().replace("x", ",").split(","))
        return each[0] if len(each) == 1 else each

    expected = f"a whole number from {low} to {high:,}, or one for each axis"
    return Parameter(help, expected, accepts, parse, "N[,N...]")


def choice(help: str, *options: str | None) -> Parameter:
    def accepts(value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in options

    def parse(text: str) -> str | None:
        return None if text.lower() == "none" else text.lower()

    names = "|".join(str(option).lower() for option in options)
    return Parameter(help, f"one of {', '.join(map(repr, options))}", accepts, parse, f"[{names}]")


def either(parameter: Parameter, expected: str, accepts: Callable[[Any], bool]) -> Parameter:
    """Let a parameter take other values too, which only Python can give."""
    return replace(
        parameter,
        expected=f"{parameter.expected} (or in Python {expected})",
        accepts=lambda value: accepts(value) or parameter.accepts(value),
    )


def optional(parameter: Parameter) -> Parameter:
    """Let a parameter be None, for a default that suits the data."""
    return replace(parameter, accepts=lambda value: value is None or parameter.accepts(value))


def flag(help: str) -> Parameter:
    return Parameter(help, "True or False", lambda v: isinstance(v, bool | np.bool_), None)


def seed(help: str) -> Parameter:
    def accepts(value: Any) -> bool:
        generator = isinstance(value, np.random.RandomState | np.random.Generator)
        return value is None or generator or _is_whole(value, 0, 2**32 - 1)

    return Parameter(help, "a whole number from 0 to 2**32 - 1, a generator or None", accepts, int)


COOLING_RATE = number(
    "Higher is slower.  [default: 0.7 if adaptive, else 0.95]",
    "between 0 and 1",
    lambda rate: 0 < rate < 1,
    optional=True,
)

STANDARDIZE = Parameter(
    "Scale each column to a variance of 1, or not.  [default: if a few named columns swamp the "
    "rest]",
    "True, False or 'auto'",
    lambda value: value == "auto" if isinstance(value, str) else isinstance(value, bool | np.bool_),
    None,
)
