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
from salsa_dr.chemistry.allow_list import MAX_LENGTH
from salsa_dr.chemistry.matching import Settings, for_lacking

Answer = TypeVar("Answer")

# Unlike a fingerprint, these answers need no parent, so salts and ions are taken too.
_SPELLING = re.compile(
    r"""(?:
        [CNOSPFIBcnos1-9()]++ | (?<=C)l | (?<=B)r | %[1-9][0-9]
      | [-=\#/\\.] (?= [A-Za-z1-9%\[] )
      | \[ (?: (?:[CNOSPFIBcnos]|Cl|Br|Si) @{0,2} (?:H[234]?)? [-+]? | 2H | (?:Li|Na|K)\+ ) \]
    )++""",
    re.VERBOSE,
)


def ask(question: Callable[[chematic.Mol], Answer], smiles: str) -> Answer | None:
    """Return the answer for a structure that both toolkits read alike; else None."""
    if len(smiles) > MAX_LENGTH or not _SPELLING.fullmatch(smiles):
        return None
    try:
        if chematic.rdkit_detect_chemistry_problems(smiles):
            return None
        return question(chematic.from_smiles(smiles))
    except ValueError:
        return None


def _scaffold(molecule: chematic.Mol) -> str:
    scaffold = molecule.rdkit_murcko_scaffold()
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

    def _describe(self, molecule: chematic.Mol) -> list[float | str]:
        return [function(molecule) for function in self.functions]


class FastMatcher:
    """The twin of `matching.Matcher`."""

    def __init__(self, settings: Settings) -> None:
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
        return [ask(self._objection, one) for one in smiles]

    def _objection(self, molecule: chematic.Mol) -> tuple[str] | None:
        matched = self.patterns.get_matches(molecule)  # their numbers, in order
        for number, objection in enumerate(self.lacking):
            if number not in matched:
                return objection
        n_required = len(self.lacking)
        return self.having[matched[n_required] - n_required] if matched[n_required:] else ("",)
