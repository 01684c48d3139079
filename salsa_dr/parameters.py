"""Parameters, each declared once: by its annotation, its default and its docstring's entry.

The check of a value, its option on the command line and its line in the reference all follow.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.storage.serialization import plain


@dataclass(frozen=True)
class Range:
    """The numbers that a parameter takes, as in `Annotated[int, Range(1, 3)]`.

    Both ends count, unless `exclusive` leaves out both (True) or one ("low" or "high").
    Infinity is refused, unless `finite` is False.
    """

    low: float = -math.inf
    high: float = math.inf
    exclusive: bool | Literal["low", "high"] = False
    finite: bool = True

    def holds(self, number: float) -> bool:
        above = number > self.low if self.exclusive in (True, "low") else number >= self.low
        below = number < self.high if self.exclusive in (True, "high") else number <= self.high
        return above and below and (math.isfinite(number) or not self.finite)

    def __str__(self) -> str:
        low, high = f"{self.low:,}", f"{self.high:,}"
        if self.low == -math.inf:
            return ""
        if self.high == math.inf:
            return f" above {low}" if self.exclusive else f" of at least {low}"
        if self.exclusive == "low":
            return f" above {low}, up to {high}"
        if self.exclusive == "high":
            return f" of at least {low} and below {high}"
        return f" between {low} and {high}" if self.exclusive else f" from {low} to {high}"


@dataclass(frozen=True)
class Spelled:
    """A word that stands for a value in an option, as in `Annotated[T, Spelled("all", None)]`."""

    word: str
    value: object


Count: TypeAlias = Annotated[int, Range(1)]
Positive: TypeAlias = Annotated[float, Range(0, exclusive=True)]
NonNegative: TypeAlias = Annotated[float, Range(0)]
Share: TypeAlias = Annotated[float, Range(0, 1)]
Seed: TypeAlias = (
    Annotated[int, Range(0, 2**32 - 1)] | np.random.RandomState | np.random.Generator | None
)
ANY_NUMBER = Range()
_MOST_IN_METAVAR = 5


@dataclass(frozen=True)
class _Alternative:
    """One kind of value that a parameter takes. `parse` reads it from an option's text."""

    expected: str
    accepts: Callable[[object], bool]
    parse: Callable[[str], object] = str
    metavar: str = ""


class Parameter:
    """What a parameter is for, the values that its annotation allows, and how to read one."""

    def __init__(self, annotation: object, help: str = "", default: object = None) -> None:
        self.help = help
        self.default = default
        self._alternatives = list(_alternatives(annotation, ANY_NUMBER))
        self.is_flag = any(one is _FLAG for one in self._alternatives)
        self.is_path = any(one is _PATH for one in self._alternatives)

    @property
    def expected(self) -> str:
        *others, last = (one.expected for one in self._alternatives if one.expected)
        return f"{', '.join(others)} or {last}" if others else last

    @property
    def metavar(self) -> str:
        """Return how `--help` shows the option's value. None is shown unless it is the default."""
        shown = [one.metavar for one in self._alternatives if one.metavar]
        if self.default is None and "none" in shown:
            shown.remove("none")
        return "|".join(shown) if len(shown) <= _MOST_IN_METAVAR else "NAME"

    def accepts(self, value: object) -> bool:
        return any(one.accepts(value) for one in self._alternatives)

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.expected}, not {value!r}.")

    def parse(self, text: str) -> object:
        """Return the value that an option's text stands for, or raise `ValueError`."""
        for one in self._alternatives:
            with suppress(ValueError):
                value = one.parse(text.lower())
                if one.accepts(value):
                    return value
        raise ValueError(text)


def require(name: str, value: object, annotation: object) -> None:
    """Refuse a function's argument that its annotation does not allow."""
    Parameter(annotation).check(name, value)


def documented(thing: object, section: str = "Parameters") -> dict[str, tuple[str, str]]:
    """Return the type and the description of each entry in a section of a NumPy-style docstring."""
    text = inspect.getdoc(thing) or ""
    body = re.search(rf"^{section}\n-+\n(.*?)(?=\n\n\S|\Z)", text, re.MULTILINE | re.DOTALL)
    entries = re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n+ .*)*)", body[1] if body else "", re.M)
    return {
        name: (kind, " ".join(description.split()))
        for names, kind, description in entries
        for name in names.split(", ")
    }


def _alternatives(annotation: object, limits: Range) -> Iterator[_Alternative]:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner, *notes = members
        limits = next((note for note in notes if isinstance(note, Range)), limits)
        yield from _alternatives(inner, limits)
        yield from (_spelled(note) for note in notes if isinstance(note, Spelled))
    elif origin in (Union, UnionType):
        for member in members:
            yield from _alternatives(member, limits)
    elif origin is Literal:
        yield from map(_word, members)
    elif annotation in (int, float):
        yield _number(annotation is int, limits)
    elif origin is tuple:
        yield _several(_number(members[0] is int, limits))
    else:
        yield _SIMPLE.get(origin or annotation) or _instance(origin or annotation)


def _word(word: str) -> _Alternative:
    return _Alternative(repr(word), lambda v: isinstance(v, str) and v == word, str, word)


def _spelled(spelled: Spelled) -> _Alternative:
    def parse(text: str) -> object:
        return spelled.value if text == spelled.word else text

    return _Alternative("", lambda value: value is spelled.value, parse, spelled.word)


def _number(whole: bool, limits: Range) -> _Alternative:
    def accepts(value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
            return False
        return limits.holds(float(value))

    if whole:
        return _Alternative(f"a whole number{limits}", accepts, int, "N")
    return _Alternative(f"a number{limits}", accepts, float, "X")


def _several(number: _Alternative) -> _Alternative:
    def accepts(value: object) -> bool:
        items = value.tolist() if isinstance(value, np.ndarray) else value
        return isinstance(items, tuple | list) and all(map(number.accepts, items))

    def parse(text: str) -> tuple[int, ...]:
        return tuple(int(size) for size in re.split("[,x]", text))

    return _Alternative("a tuple of such numbers", accepts, parse, "N,N...")


def _instance(kind: object) -> _Alternative:
    assert isinstance(kind, type)
    return _Alternative(f"a {kind.__name__}", lambda value: isinstance(value, kind))


_FLAG = _Alternative("True, False", lambda value: isinstance(value, bool | np.bool_))
_PATH = _Alternative("a path", lambda value: isinstance(value, str | os.PathLike))
_SIMPLE: dict[object, _Alternative] = {
    bool: _FLAG,
    os.PathLike: _PATH,
    NoneType: replace(_spelled(Spelled("none", None)), expected="None"),
    Callable: _Alternative("a function", callable),
    np.ndarray: _Alternative("an array", lambda value: np.ndim(value) > 0),  # type: ignore[arg-type]
}


def draw_seed(random_state: Seed) -> int:
    """Return the whole number that all of a run's random draws follow from."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")


def as_json(value: object) -> object:
    """Return a parameter's value as a store keeps it. A generator or function is kept as None."""
    if isinstance(value, tuple | list | np.ndarray):
        return [as_json(one) for one in value]
    value = plain(value)
    return value if isinstance(value, bool | int | float | str) else None


def per_axis(
    name: str, given: int | tuple[int, ...] | None, n_axes: int, default: int
) -> tuple[int, ...]:
    """Return the value of a parameter such as `grid_size` for each of a map's axes."""
    sizes = np.array(default if given is None else given)
    if sizes.ndim and len(sizes) != n_axes:
        raise InputError(
            f"{name} has {len(sizes)} numbers, but the map has {n_axes} axes. "
            "Give one number, or one for each axis."
        )
    return tuple(np.broadcast_to(sizes, n_axes).tolist())
