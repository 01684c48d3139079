"""What a column's name or its first cells say about it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from salsa_dr.errors import InputError, some_of

# Each list is in order of preference. The SMILES names are spellings of one and the same molecule.
SMILES_NAMES = """smiles isomericsmiles isosmiles pubchemsmiles pubchemopeneyeisosmiles
    canonicalsmiles pubchemopeneyecansmiles connectivitysmiles pubchemconnectivitysmiles
    smi""".split()  # noqa: SIM905
ID_NAMES = """id cid compoundcid pubchemcid pubchemcompoundcid moleculechemblid chemblid
    cmpdchemblid compoundid moleculeid molid chemid zincid sampleid idnumber identifier sid
    pubchemsid pubchemsubstanceid""".split()  # noqa: SIM905
TITLE_NAMES = """name title compound molecule compoundname moleculename sample patient subject
    index idx indexlevel0 unnamed0 row rownames num no nr""".split()  # noqa: SIM905
DASK_INDEX = "__null_dask_index__"  # starts again in each partition
SOURCE_ROW = "source_row"  # in a selection, this and the columns after it are not features
STRUCTURE_NAMES = ("mol", "molecule", "structure", "compound")
_LABEL_WORDS = {"label", "labels", "class", "classes", "target", "category", "cluster", "species"}
_LABEL_NAMES = {"group", "outcome", "split", "fold", "activity", "active", "digit", "type"}
_HEADINGS = {*SMILES_NAMES, *ID_NAMES, *STRUCTURE_NAMES, "name", "index", *_LABEL_WORDS}
DATAWARRIOR = (
    "its structures are DataWarrior's idcodes, which only DataWarrior reads. Export an SDF there, "
    "or add a column of SMILES and export a text file."
)

_ATOM = r"Cl|Br|[BCNOPSFIbcnops*]|\[[^\]\s]+\]"
_SMILES = re.compile(rf"(?:{_ATOM})(?:{_ATOM}|[-=#$:/\\.()%\d<>])*( \|.*\|)?")


class AmbiguousColumn(InputError):
    """Several columns, sheets or arrays could serve, and the user must choose."""


@lru_cache(2**17)  # the names of the widest table, each of which is asked for often
def key(name: str) -> str:
    """Reduce a name to its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name).lower()


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def is_id(name: str) -> bool:
    if "id" not in key(name):  # a quick answer for most of a wide table's names
        return False
    return key(name) in ID_NAMES or bool({"id", "ids", "cid"} & set(_words(name)))


def is_row_counter(name: str) -> bool:
    """Whether the name is one that a frame's index gets when it has none."""
    return name in ("index", "__index_level_0__", DASK_INDEX)


def is_plainly_no_feature(name: str) -> bool:
    """Whether the name alone makes a column an id or a label, whatever it holds."""
    return key(name) in ("id", "name", "index") or key(name) in _LABEL_WORDS


def is_row_name(name: str) -> bool:
    """Whether the name is one that ids, titles or row numbers go by. NO is nitric oxide."""
    return name != "NO" and (not name or key(name) in TITLE_NAMES or is_id(name))


def is_label(name: str, names: Collection[str]) -> bool:
    """Whether the name is one that ids or labels go by."""
    if key(name) == "y":
        return not {"x", "z"} & {key(other) for other in names}
    last_word = "".join(_words(name)[-1:])
    return is_row_name(name) or key(name) in _LABEL_NAMES or last_word in _LABEL_WORDS


def is_heading(cell: str) -> bool:
    """Whether a cell is one of the names that only a header holds."""
    return key(cell) in _HEADINGS or key(cell).endswith("smiles")


def smiles_atoms(cell: str) -> int:
    """Count the atoms of what is spelt like a SMILES with its rings closed; else return 0."""
    if not _SMILES.fullmatch(cell):
        return 0
    bonds, atoms = re.subn(_ATOM, "", cell.split()[0])
    digits = Counter(filter(str.isdigit, bonds))
    return 0 if any(count % 2 for count in digits.values()) else atoms


def preferred(names: Sequence[str], order: Sequence[str]) -> str | None:
    """Return the name that comes first in `order`, if any is in it."""
    found = {key(name): name for name in reversed(names)}
    return next((found[name] for name in order if name in found), None)


def unclaimed(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Return the names that none of those `taken` equals, whatever its case and punctuation."""
    keys = {*map(key, taken)}
    return [name for name in names if key(name) not in keys]


def find(wanted: str, names: Collection[str], option: str) -> str:
    """Return the name that the user means, whatever its case and punctuation."""
    if wanted in names:
        return wanted
    matches = [name for name in names if key(name) == key(wanted)]
    if len(matches) != 1:
        raise InputError(f"there is no {wanted!r} ({option}). It has: {some_of([*names], 50)}.")
    return matches[0]


def only(candidates: Sequence[str], what: str, option: str) -> str | None:
    """Return the one candidate, or None; ask the user to choose among several."""
    if len(candidates) > 1:
        raise AmbiguousColumn(f"{what} could be {some_of([*candidates])}. Name one with {option}.")
    return candidates[0] if candidates else None
