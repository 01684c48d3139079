"""Which structures have some substructures and lack others, as RDKit matches them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.chemistry import refereed, supervisor
from salsa_dr.errors import InputError

# RDKit's alert catalogues, by the names that users give and those that RDKit has.
CATALOGS = {
    "PAINS": "PAINS",
    "PAINS_A": "PAINS_A",
    "PAINS_B": "PAINS_B",
    "PAINS_C": "PAINS_C",
    "Brenk": "BRENK",
    "NIH": "NIH",
    "ZINC": "ZINC",
    "Glaxo": "CHEMBL_Glaxo",
    "Dundee": "CHEMBL_Dundee",
    "BMS": "CHEMBL_BMS",
    "SureChEMBL": "CHEMBL_SureChEMBL",
    "MLSMR": "CHEMBL_MLSMR",
    "Inpharmatica": "CHEMBL_Inpharmatica",
    "LINT": "CHEMBL_LINT",
}
MOST_SMARTS_CHARACTERS = 10_000
UNREADABLE = "a structure that RDKit cannot read or search"

_BY_RDKIT = "salsa_dr.chemistry.matching:Matcher"
_BY_CHEMATIC = "salsa_dr.chemistry.fast_answers:FastMatcher"


@dataclass(frozen=True)
class SubstructureFilter:
    """Passes structures with every one of `smarts`, none of `not_smarts` and no alert.

    `catalogs` are RDKit's names. `all_readable` says that RDKit is known to accept every one.
    """

    smarts: tuple[str, ...] = ()
    not_smarts: tuple[str, ...] = ()
    catalogs: tuple[str, ...] = ()
    all_readable: bool = False

    def objections(self, smiles: list[str]) -> pa.Array:
        """Return why each structure fails, in a few words; "" for one that passes."""
        results = refereed.answers(_BY_RDKIT, _BY_CHEMATIC, asdict(self), smiles)
        words = [UNREADABLE if isinstance(result, str) else result[0] for result in results]
        return pa.array(words, pa.string())


def contains(smiles: list[str], smarts: str) -> np.ndarray:
    """Return which structures have a substructure. One that RDKit cannot read has none."""
    require_smarts([smarts])
    objections = SubstructureFilter((smarts,)).objections(smiles)
    return np.asarray(pc.equal(objections, ""))


def require_smarts(patterns: Sequence[object]) -> list[str]:
    """Refuse what is no SMARTS, and return remarks on patterns that may not mean what they seem."""
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise InputError(f"A SMARTS is text, such as 'C(=O)N', not {type(pattern).__name__}.")
        if len(pattern) > MOST_SMARTS_CHARACTERS:
            raise InputError(
                f"A SMARTS may have {MOST_SMARTS_CHARACTERS:,} characters, and this has "
                f"{len(pattern):,}. Give its parts as several patterns."
            )
    reviews = supervisor.each("salsa_dr.chemistry.matching:review", None, list(patterns))
    for pattern, review in zip(patterns, reviews, strict=True):
        if isinstance(review, str):
            raise InputError(f"Cannot read the SMARTS {pattern!r:.200}: {review}")
    return [remark for review in reviews for remark in review]


def catalogs_named(names: Sequence[str]) -> tuple[str, ...]:
    """Return RDKit's names of some alert catalogues. A name may list several, with commas."""
    known = {name.lower(): theirs for ours, theirs in CATALOGS.items() for name in (ours, theirs)}
    wanted = [name.strip() for listed in names for name in str(listed).split(",")]
    for name in wanted:
        if name.lower() not in known:
            raise InputError(
                f"There is no alert catalogue {name!r}. Choose from: {', '.join(CATALOGS)}."
            )
    return tuple(dict.fromkeys(known[name.lower()] for name in wanted))
