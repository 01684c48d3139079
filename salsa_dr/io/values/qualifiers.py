"""The columns that qualify a value: its relation, such as ChEMBL's ``'<'``, and its unit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import pyarrow as pa

from salsa_dr.io.readers.names import key
from salsa_dr.io.values.measurements import reversed_signs, with_qualifiers
from salsa_dr.storage.records import Column

_RELATION_WORDS = ("relation", "qualifier", "modifier", "operator", "prefix", "sign")
_UNIT_WORDS = ("units", "unit")
_NAMED_UNIT = re.compile(r"[\W_]+([fpnuµμm]M|%)[)\]]?$")
_RESULT = re.compile(r"(ic|ec|ac|gi|cc|lc|ld|ed|xc)\d\d|^(k[id]|mic|emax|potency|activity)$")
_ANY_VALUE = ("", "standard", "activity", "result")  # as in Standard Relation


def without_unit(name: str) -> str:
    """Return "IC50" for "IC50 (nM)" or "IC50_nM"."""
    return _NAMED_UNIT.sub("", name)


def _stem(name: str) -> str:
    """Return what "IC50 (nM)" and "IC50_value" share with "IC50_relation"."""
    return key(without_unit(name)).removesuffix("value")


def is_result(name: str) -> bool:
    """Whether the name is that of a measured quantity."""
    named = _RESULT.search(_stem(name)) or _NAMED_UNIT.search(name)
    return bool(named) or key(name).endswith("value")


def is_logarithm(name: str) -> bool:
    """Whether the name is one such as pIC50."""
    return _stem(name).startswith("p") and bool(_RESULT.match(_stem(name)[1:]))


def _qualified_by(columns: Mapping[str, Column], words: tuple[str, ...]) -> dict[str, str]:
    """Return, for each value that has one, its column whose name ends or begins with a word."""
    found: dict[str, str] = {}
    texts = {name: _stem(name) for name, column in columns.items() if column.type == "text"}
    stems: dict[str, str] = {}
    for word, (name, stem) in product(words, texts.items()):
        if stem.endswith(word) or stem.startswith(word):
            stems.setdefault(name, stem.removesuffix(word).removeprefix(word).removesuffix("value"))
    # A column that names its value, as IC50_relation does, has the first claim.
    for qualifier, stem in sorted(stems.items(), key=lambda item: item[1] in _ANY_VALUE):
        values = [name for name in columns if name != qualifier and _stem(name) == stem]
        if not values and stem in _ANY_VALUE:
            values = _nearest_value(qualifier, columns, after=words is _RELATION_WORDS)
        found = dict.fromkeys(values, qualifier) | found
    return found


def _nearest_value(qualifier: str, columns: Mapping[str, Column], after: bool) -> list[str]:
    """Choose the value for a column that is called only "relation", "units" or the like.

    That is the nearest that is named as a result, or else the column of numbers beside it.
    A relation usually stands before its value, and a unit behind.
    """
    names = [*columns] if after else [*columns][::-1]
    here = names.index(qualifier)
    others = [name for name in names if not _stem(name).endswith(_RELATION_WORDS + _UNIT_WORDS)]
    distances = {name: abs(names.index(name) - here - 0.25) for name in others}
    results = [name for name in others if is_result(name)]
    beside = [name for name in others if distances[name] < 1.5 and columns[name].type != "text"]
    candidates = [name for name in results if not is_logarithm(name)] or results or beside
    return sorted(candidates, key=distances.__getitem__)[:1]


@dataclass(frozen=True)
class Qualifiers:
    """The names of a value's `relation` and `unit` columns, and the unit in its own name.

    A value that is `reversed` is the negative logarithm of the one that the relation is about.
    """

    relation: str | None = None
    unit: str | None = None
    named_unit: str = ""
    reversed: bool = False

    @property
    def names(self) -> list[str]:
        return [name for name in (self.relation, self.unit) if name is not None]


def qualifiers_of(columns: Mapping[str, Column]) -> dict[str, Qualifiers]:
    """Return the qualifiers of those columns of a table that have any."""
    relations, units = _qualified_by(columns, _RELATION_WORDS), _qualified_by(columns, _UNIT_WORDS)
    by_stem = {_stem(value): relation for value, relation in relations.items()}
    found = {}
    for name in columns:
        # PubChem Standard Value is Standard Value in micromolar.
        relation = relations.get(name) or by_stem.get(_stem(name).removeprefix("pubchem"))
        reverse = relation is None and is_logarithm(name)
        if reverse:
            relation = by_stem.get(_stem(name)[1:])
        if named := _NAMED_UNIT.search(name):
            found[name] = Qualifiers(relation, named_unit=named[1], reversed=reverse)
        elif relation or name in units:
            found[name] = Qualifiers(relation, units.get(name), reversed=reverse)
    return found


class QualifiedColumn(Column):
    """Gives `measure` each cell together with its relation and its unit."""

    def __init__(self, name: str, columns: Mapping[str, Column], qualifiers: Qualifiers) -> None:
        self.cells, self.qualifiers = columns[name], qualifiers
        self.beside = {other: columns[other] for other in qualifiers.names}
        self.type = self.cells.type

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def paths(self) -> list[str]:
        return [path for one in (self.cells, *self.beside.values()) for path in one.paths]

    def arrow(self, start: int, stop: int) -> pa.Array:
        cells, about = self.cells.arrow(start, stop), self.qualifiers
        beside = {name: column.arrow(start, stop) for name, column in self.beside.items()}
        signs = beside.get(about.relation or "", pa.repeat("", len(cells)))
        units = beside.get(about.unit or "", pa.repeat(about.named_unit, len(cells)))
        signs = reversed_signs(signs) if about.reversed else signs
        return with_qualifiers(cells, signs, units)
