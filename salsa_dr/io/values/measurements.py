"""What a cell means: a number, a bound such as ``>10000``, a unit, no result, or other text."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.errors import InputError
from salsa_dr.storage.cells import MISSING, as_text, blank_missing, is_numeric

log = logging.getLogger(__name__)

# A relation is positive where the truth lies above the number, and negative where it lies below.
AT_LEAST, ABOVE = 1, 2
_SIGNS = {
    0: ("", "=", "==", "~", "≈", "ca.", "eq"),
    AT_LEAST: (">=", "≥", "=>", "ge"),
    ABOVE: (">", ">>", "gt", "greater than"),
    -AT_LEAST: ("<=", "≤", "=<", "le"),
    -ABOVE: ("<", "<<", "lt", "less than"),
}
WRITTEN_SIGNS = "<", "<=", "", ">=", ">"  # of the relations from -ABOVE to ABOVE
_RELATIONS = {sign: relation for relation, signs in _SIGNS.items() for sign in signs}

MOLAR = {"M": 0, "mM": -3, "uM": -6, "nM": -9, "pM": -12, "fM": -15}  # powers of ten
_BASE_UNIT = r"(?:[fpnuµμmck]?(?:M|mol|g|L|l|m|s|Da|cal|J|V|Hz|Pa)|%|min|hr?|days?|K|°C|Å|ppm|fold)"
_UNIT = rf"{_BASE_UNIT}(?:-?\d)?(?:[/.]{_BASE_UNIT}(?:-?\d)?)*"
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_CELL = (
    rf"^(?P<sign>{'|'.join(map(re.escape, _RELATIONS))}) *"
    rf"(?:(?P<plain>{_PLAIN})"
    r"|(?P<grouped>[-+]?[1-9]\d{0,2}(?:[,' ]\d{3})+(?:\.\d*)?)"
    r"|(?P<decimal_comma>[-+]?\d+,\d+(?:[eE][-+]?\d+)?))"
    rf" *(?P<unit>{_UNIT})?$"
)
_NO_RESULT = r"(?i)^(n[./]?[dta]\.?|not (determined|tested|measured|available))$"
_KINDS_OF_CELL = "unreadable", "no_result", "grouped", "decimal_commas"
_FEW_SPELLINGS = 64
CODE = r"^(0\d|\d{16,}$)"  # such as 007, or a serial number with more digits than a float holds


class MixedScales(InputError):
    """A column's numbers are in several units, or in two notations."""


class Quantity(NamedTuple):
    """One number that a user wrote, with its relation and its unit."""

    value: float
    relation: int
    unit: str

    @classmethod
    def of(cls, text: str) -> "Quantity | None":
        """Return None for text that is no number. A comma may only group digits."""
        read = measure(pa.array([text]))
        if not read.known[0] or read.decimal_commas[0]:
            return None
        return cls(float(read.values[0]), int(read.relations[0]), read.unit_names[read.units[0]])

    def in_unit(self, unit: str) -> float | None:
        """Return the value in another unit, or None if it cannot be converted."""
        if not self.unit or unit == self.unit:
            return self.value
        if unit not in MOLAR or self.unit not in MOLAR:
            return None
        return float(Decimal(repr(self.value)).scaleb(MOLAR[self.unit] - MOLAR[unit]))


@dataclass(frozen=True)
class Measurements:
    """Some cells of a column, as numbers. Each array has an entry for each cell.

    Attributes
    ----------
    cells : as they were written
    values : the number or the bound; NaN where there is none
    relations : 0 for an exact value, else `AT_LEAST` or `ABOVE`, or their negatives
    units : places in `unit_names`, in which "" stands for no unit
    unreadable : the cells that hold other text
    no_result : those that say that nothing was measured, such as "n.d."
    grouped, decimal_commas : the cells such as 1,200 and those such as 1,5
    """

    cells: pa.Array
    values: np.ndarray
    relations: np.ndarray
    units: np.ndarray
    unit_names: tuple[str, ...]
    unreadable: np.ndarray
    no_result: np.ndarray
    grouped: np.ndarray
    decimal_commas: np.ndarray

    @cached_property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def census(self, copies: np.ndarray | None = None) -> "Census":
        """Count what the cells hold: each once, or as often as `copies` says, such as a mask."""
        copies = np.ones(len(self.values), bool) if copies is None else copies
        known = self.known * copies
        units = np.bincount(self.units, known, len(self.unit_names)).astype(int).tolist()
        found = Census(units=+Counter(dict(zip(self.unit_names, units, strict=True))))
        found.counts["bounds"] = int(known[self.relations != 0].sum())
        for kind in _KINDS_OF_CELL:
            marked = getattr(self, kind)
            if count := int(copies[marked].sum()):
                found.counts[kind] = count
                found.examples[kind] = pc.min(self.cells.filter(marked & (copies > 0))).as_py()
        if pa.types.is_string(self.cells.type):
            found.counts["codes"] = int(known[self.codes].sum())
        return found

    @cached_property
    def codes(self) -> np.ndarray:
        """Which cells of text are digits that name something, and do not count it."""
        long = pc.greater_equal(pc.binary_length(self.cells), 16)
        codes = np.array(pc.or_(pc.starts_with(self.cells, "0"), long)) & self.known
        codes[codes] = pc.match_substring_regex(self.cells.filter(codes), CODE)
        return codes


@dataclass(frozen=True)
class Census:
    """What the cells of a column hold. The sum over its pieces is the same in any order."""

    counts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "Census") -> "Census":
        both = self.examples | other.examples
        examples = {kind: min(cell, self.examples.get(kind, cell)) for kind, cell in both.items()}
        return Census(self.counts + other.counts, self.units + other.units, examples)

    @property
    def holds_numbers(self) -> bool:
        """Whether the numbers outnumber the other text. Codes such as 007 are text."""
        codes = self.counts["codes"]
        return self.units.total() - codes > self.counts["unreadable"] + codes

    @property
    def unit(self) -> str:
        """The unit of all the numbers, if they have one."""
        return next(iter(self.units)) if len(self.units) == 1 else ""

    @property
    def mixes_units(self) -> bool:
        """A column called "unit" may also name wards or plants, so one must be a known unit."""
        return len(self.units) > 1 and any(re.fullmatch(_UNIT, unit) for unit in self.units)

    def listed_units(self) -> str:
        commonest = sorted(self.units.items(), key=lambda item: (-item[1], item[0]))[:6]
        return ", ".join(f"{count:,} in {unit or 'no unit'}" for unit, count in commonest)

    def listed(self, kind: str) -> str:
        return f"{self.counts[kind]:,} cell(s) such as {self.examples[kind][:40]!r}"

    def require_one_notation(self, name: str) -> None:
        if self.counts["grouped"] and self.counts["decimal_commas"]:
            raise MixedScales(
                f"{name!r} holds both {self.examples['decimal_commas']!r} and "
                f"{self.examples['grouped']!r}, so a comma may or may not be the decimal mark. "
                "Write the numbers with points."
            )

    def require_one_scale(self, name: str) -> None:
        """Refuse numbers that cannot be averaged."""
        self.require_one_notation(name)
        if self.mixes_units:
            raise MixedScales(
                f"{name!r} mixes units: {self.listed_units()}. Convert them to one, or first "
                "keep the rows of one unit with select --where."
            )

    def report(self, name: str) -> None:
        """Say how many cells are filled, but give no number."""
        for kind, why in (("no_result", "give no result"), ("unreadable", "are not numbers")):
            if self.counts[kind]:
                log.warning(f"In {name!r}, {self.listed(kind)} {why}, and count as missing.")


def with_qualifiers(cells: pa.Array, signs: pa.Array, units: pa.Array) -> pa.Array:
    """Return cells together with the text of the relation and the unit beside each."""
    return pa.StructArray.from_arrays([cells, signs, units], ["cell", "relation", "unit"])


def plain(cells: pa.Array) -> pa.Array:
    """Return a column's own cells, without any relations and units that stand beside them."""
    return cells.field("cell") if pa.types.is_struct(cells.type) else cells


def measure(cells: pa.Array) -> Measurements:
    """Read cells of any type. What one means never depends on the others.

    They may be what `with_qualifiers` returned.

    Examples
    --------
    >>> read = measure(pa.array([">10,000", "3.5 nM", "<= 1", "n.d."]))
    >>> read.values.tolist(), read.relations.tolist()
    ([10000.0, 3.5, 1.0, nan], [2, 0, -1, 0])
    """
    if pa.types.is_struct(cells.type):
        return _qualified(measure(plain(cells)), cells.field("relation"), cells.field("unit"))
    if is_numeric(cells.type):
        return _exact(cells, cells)
    # Most cells are plain numbers. The slow pattern sees each spelling of the others once.
    text = as_text(cells)
    simple = pc.match_substring_regex(text, f"^{_PLAIN}$")
    read = _exact(text, pc.if_else(simple, text, None))
    rest = np.flatnonzero(pc.invert(simple))
    encoded = text.filter(pc.invert(simple)).dictionary_encode()
    spellings, places = encoded.dictionary, encoded.indices.to_numpy().astype(np.intp)
    few = len(spellings) <= _FEW_SPELLINGS
    parsed = _remembered(tuple(spellings.to_pylist())) if few else _parsed(spellings)
    for name in ("values", "relations", "units", *_KINDS_OF_CELL):
        if (each := getattr(parsed, name)).any() or name == "values":
            getattr(read, name)[rest] = each[places]
    return replace(read, unit_names=parsed.unit_names)


def census_of(cells: pa.Array) -> Census:
    """Count what some cells hold. Where text repeats itself, each distinct cell is read once."""
    head = cells[:4096]
    if pa.types.is_string(cells.type) and len(head.unique()) < 0.95 * len(head):
        distinct, copies = cells.value_counts().flatten()
        return measure(distinct).census(copies.to_numpy())
    return measure(cells).census()


def _floats(numbers: pa.Array) -> np.ndarray:
    values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)


def _exact(cells: pa.Array, numbers: pa.Array) -> Measurements:
    """Return cells that are the plain `numbers`, with neither bounds nor units."""
    return Measurements(
        cells=cells,
        values=_floats(numbers),
        relations=np.zeros(len(cells), np.int8),
        units=np.zeros(len(cells), np.int32),
        unit_names=("",),
        **{kind: np.zeros(len(cells), bool) for kind in _KINDS_OF_CELL},
    )


@lru_cache(256)
def _remembered(spellings: tuple[str, ...]) -> Measurements:
    """The pieces of a column mostly share a few spellings, and patterns are slow to compile."""
    return _parsed(pa.array(spellings, pa.string()))


def _parsed(cells: pa.Array) -> Measurements:
    """Read text by the whole pattern: a sign, a number in any notation, and a unit."""
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r"\pZ", " "))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    parts = (part.fill_null("") for part in pc.extract_regex(text, _CELL).flatten())
    signs, numbers, grouped, decimal_commas, units = parts
    numbers = pc.binary_join_element_wise(
        numbers,
        pc.replace_substring_regex(grouped, "[,' ]", ""),
        pc.replace_substring(decimal_commas, ",", "."),
        "",
    )
    values = _floats(pc.if_else(pc.equal(numbers, ""), None, numbers))
    blank = np.asarray(pc.is_in(text, pa.array(MISSING)))
    no_result = np.asarray(pc.match_substring_regex(text, _NO_RESULT)) & ~blank
    unit_names, unit_numbers = _numbered(units, ("",))
    return Measurements(
        cells=cells,
        values=values,
        relations=_relations(signs),
        units=unit_numbers,
        unit_names=unit_names,
        unreadable=np.isnan(values) & ~blank & ~no_result,
        no_result=no_result,
        grouped=np.asarray(pc.match_substring(grouped, ",")),
        decimal_commas=np.asarray(pc.not_equal(decimal_commas, "")),
    )


def _words(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return the distinct cells without ChEMBL's quotes, and each cell's place among them."""
    encoded = cells.dictionary_encode()
    words = [word.strip("'\" ") for word in encoded.dictionary.to_pylist()]
    return ["" if word in MISSING else word for word in words], encoded.indices.to_numpy()


def _relations(signs: pa.Array) -> np.ndarray:
    words, places = _words(signs)
    return np.array([_RELATIONS.get(word.lower(), 0) for word in words], np.int8)[places]


def _numbered(units: pa.Array, names: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return `names` with any further units, and each cell's place among them."""
    words, places = _words(units)
    words = [re.sub("[µμ]", "u", word) for word in words]
    numbers = {name: n for n, name in enumerate(dict.fromkeys([*names, *words]))}
    return tuple(numbers), np.array([numbers[word] for word in words], np.int32)[places]


def _qualified(read: Measurements, signs: pa.Array, units: pa.Array) -> Measurements:
    """A cell's own sign and unit come first. One whose two signs disagree cannot be read."""
    relations = _relations(signs)
    disagree = relations * read.relations < 0
    unit_names, unit_numbers = _numbered(units, read.unit_names)
    return replace(
        read,
        values=np.where(disagree, np.nan, read.values),
        relations=np.where(read.relations, read.relations, relations),
        units=np.where(read.units, read.units, unit_numbers),
        unit_names=unit_names,
        unreadable=read.unreadable | disagree,
    )


def written_signs(relations: np.ndarray) -> pa.Array:
    """Return the sign of each relation, such as ">"; "" for an exact value."""
    return pa.array(WRITTEN_SIGNS).take(ABOVE + relations)


def reversed_signs(signs: pa.Array) -> pa.Array:
    """Return the signs that hold for a negative logarithm: IC50 > 10 uM is pIC50 < 5."""
    return written_signs(-_relations(signs))


def with_signs(read: Measurements) -> pa.Array:
    """Return the cells as text in which every bound shows its sign."""
    text = as_text(read.cells)
    signs = written_signs(read.relations * read.known)
    signed = pc.binary_join_element_wise(signs, text, "")
    return pc.if_else(pa.array(measure(read.cells).relations != 0), text, signed)


def class_labels(cells: pa.Array) -> pa.Array:
    """Return cells as the text that names their class."""
    cells = plain(cells)
    if is_numeric(cells.type) and not pa.types.is_integer(cells.type):
        cells = pa.array(measure(cells).values + 0.0, from_pandas=True)
    return as_text(cells)


def class_names(cells: pa.Array) -> pa.Array:
    """Return cells as the names of their classes, null where missing. <20 is not of class 20."""
    return blank_missing(with_signs(measure(cells)) if pa.types.is_struct(cells.type) else cells)


def bound_kinds(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Say what means are, given which of them include values whose truth lies above, or below.

    1 is a lower bound, -1 an upper bound, 2 neither of them, and 0 is exact.
    """
    return np.select([above & below, above, below], [2, 1, -1], 0)
