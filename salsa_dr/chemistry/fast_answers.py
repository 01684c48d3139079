"""Properties and matches by chematic, for ordinary SMILES. Runs only in supervised subprocesses.

Each class takes the settings of its twin in `descriptors` or `matching`. It answers for a list of
SMILES, with None for those that it leaves to RDKit. `benchmarks/buying.py agreement` compares them.
"""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import TypeVar

import chematic
from rdkit import Chem

from salsa_dr.chemistry import alerts
from salsa_dr.chemistry.allow_list import (
    DOUBLE_BOND_AT_DIVALENT,
    LOWER_CASE,
    MAX_LENGTH,
    has_doubtful_ring,
)
from salsa_dr.chemistry.matching import Settings, for_lacking

Answer = TypeVar("Answer")

# Unlike a fingerprint, these answers need no parent, so salts and ions are taken too.
_SPELLING = re.compile(
    r"""(?!\.) (?:
        [CNOSPFIBcnos1-9()]++ | (?<=C)l | (?<=B)r | %[1-9][0-9]
      | [-=/\\.] (?= [A-Za-z1-9%\[] ) | (?<![cnos]) \# (?= [CN\[] )
      | \[ (?: (?:[CNOSPFIBcnos]|Cl|Br|Si) @{0,2} (?:H[234]?)? [-+]? | 2H | (?:Li|Na|K)\+ ) \]
    )++""",
    re.VERBOSE,
)

# chematic accepts odd sulfur atoms and triple bonds in rings where RDKit does not, and gives
# another logP to an oxygen beside a triple bond, or beside a double bond to boron.
_MAY_HIDE_ODD_ATOMS = re.compile(r"[s#]|B(?!r)")
_ODD_ATOM = chematic.SmartsQuery(
    "[#16&+0&D3&!$(*=[#7,#8]),#16&D2&$(*=*),#6&X2&R,#6&X2&$(*-[#8]),#5&$(*=*)]"
)

# chematic's quick reader takes a SMILES at its word, and its slower one perceives it as RDKit does.
# They may differ on phosphorus, an aromatic ion, and an aromatic nitrogen with a double bond.
_MAY_BE_REWRITTEN = re.compile(r"P|\[[cnos](?!H\])|n[\d%]*\(?=|=n")


def ask(question: Callable[[str], Answer], smiles: str, readable: bool = False) -> Answer | None:
    """Return the answer for a structure that both toolkits take alike; else None.

    Checking it takes as long as matching it, which is spared if it is known to be `readable`.
    """
    if len(smiles) > MAX_LENGTH or not _SPELLING.fullmatch(smiles):
        return None
    try:
        return question(smiles) if readable or _is_ordinary(smiles) else None
    except ValueError:
        return None


def _is_ordinary(smiles: str) -> bool:
    if DOUBLE_BOND_AT_DIVALENT.search(smiles):
        return False
    if _MAY_HIDE_ODD_ATOMS.search(smiles) and _ODD_ATOM.matches(chematic.from_smiles(smiles)):
        return False
    return not chematic.rdkit_detect_chemistry_problems(smiles)


def _read_to_describe(smiles: str) -> chematic.Mol:
    """TPSA also differs where aromatic rings are written partly in lower case."""
    in_doubt = _MAY_BE_REWRITTEN.search(smiles) or LOWER_CASE.search(smiles)
    return chematic.from_smiles_rdkit(smiles) if in_doubt else chematic.from_smiles(smiles)


def _read_to_match(smiles: str) -> chematic.Mol:
    molecule = chematic.from_smiles(smiles)
    in_doubt = _MAY_BE_REWRITTEN.search(smiles) or has_doubtful_ring(smiles, molecule)
    return chematic.from_smiles_rdkit(smiles) if in_doubt else molecule


def _scaffold(molecule: chematic.Mol) -> str:
    scaffold = molecule.rdkit_murcko_scaffold()  # type: ignore[attr-defined]
    if not any(mark in scaffold for mark in ("@", "/", "\\", "[2H]")):
        return scaffold
    return chematic.from_smiles(scaffold).rdkit_smiles_with(isomeric=False)


_FUNCTIONS: dict[str, Callable[[chematic.Mol], float | str]] = {
    "MW": attrgetter("rdkit_mw"),
    "logP": attrgetter("logp"),
    "TPSA": attrgetter("rdkit_tpsa"),
    "HBD": attrgetter("hbd"),
    "HBA": attrgetter("rdkit_hba"),
    "RotB": attrgetter("rotatable_bonds"),
    "HeavyAtoms": attrgetter("heavy_atoms"),
    "Fsp3": attrgetter("fsp3"),
    "QED": attrgetter("qed"),
    "scaffold": _scaffold,
}


class FastDescriber:
    """The twin of `descriptors.Describer`."""

    def __init__(self, names: list[str]) -> None:
        self.functions = [_FUNCTIONS[name] for name in names]

    def __call__(self, smiles: list[str]) -> list[list[float | str] | None]:
        return [ask(self._describe, one) for one in smiles]

    def _describe(self, smiles: str) -> list[float | str]:
        molecule = _read_to_describe(smiles)
        return [function(molecule) for function in self.functions]


class FastMatcher:
    """The twin of `matching.Matcher`."""

    def __init__(self, settings: Settings) -> None:
        self.all_readable = settings["all_readable"]
        self.lacking = [(for_lacking(one),) for one in settings["smarts"]]
        queries = [*map(Chem.MolFromSmarts, settings["smarts"] + settings["not_smarts"])]
        # The objection to each further query. RDKit counts the matches where one is not enough.
        self.having: list[tuple[str] | None] = [(one,) for one in settings["not_smarts"]]
        catalog = alerts.catalog_of(settings["catalogs"])
        for entry in map(catalog.GetEntry, range(catalog.GetNumEntries())):
            query, once_is_enough = alerts.pattern_of(entry)
            queries.append(query)
            self.having.append((alerts.name_of(entry),) if once_is_enough else None)
        # In RDKit's own spelling, nothing is left that the two might read differently.
        spelled = [Chem.MolToSmarts(query) for query in queries]
        self.patterns = chematic.SmartsSet(spelled, use_chirality=False)

    def __call__(self, smiles: list[str]) -> list[tuple[str] | None]:
        return [ask(self._objection, one, self.all_readable) for one in smiles]

    def matches(self, smiles: str) -> list[int]:
        """Return the numbers of the queries that a structure has, in order."""
        return self.patterns.get_matches(_read_to_match(smiles))

    def _objection(self, smiles: str) -> tuple[str] | None:
        matched = self.matches(smiles)
        for number, objection in enumerate(self.lacking):
            if number not in matched:
                return objection
        n_required = len(self.lacking)
        return self.having[matched[n_required] - n_required] if matched[n_required:] else ("",)
