"""Matching SMARTS with RDKit. Runs only in supervised subprocesses.

Sanitising a molecule takes three times as long as reading it. So a pattern's skeleton is first
looked for among the atoms as they are written, and only a molecule that has it is sanitised.
"""

import re
from typing import NamedTuple, TypedDict

from rdkit import Chem, rdBase

from salsa_dr.chemistry.alerts import Alerts
from salsa_dr.chemistry.fingerprinting import Rejected
from salsa_dr.chemistry.parsing import read_as_written
from salsa_dr.chemistry.skeletons import skeleton_of

_FLAGS = Chem.SanitizeFlags
_HYBRIDIZATION = _FLAGS.SANITIZE_SETCONJUGATION | _FLAGS.SANITIZE_SETHYBRIDIZATION
_STEREO = _FLAGS.SANITIZE_CLEANUPCHIRALITY | _FLAGS.SANITIZE_CLEANUPATROPISOMERS


class Settings(TypedDict):
    """The fields of a `substructures.SubstructureFilter`."""

    smarts: list[str]
    not_smarts: list[str]
    catalogs: list[str]
    all_readable: bool


class _Pattern(NamedTuple):
    query: Chem.Mol
    skeleton: Chem.Mol
    objection: tuple[str]


class Matcher:
    """Gives the first objection to a structure, or "", as a tuple of one."""

    def __init__(self, settings: Settings) -> None:
        rdBase.DisableLog("rdApp.*")
        self.required = [_pattern(one, f"no {one}") for one in settings["smarts"]]
        self.forbidden = [_pattern(one, one) for one in settings["not_smarts"]]
        self.alerts = Alerts(settings["catalogs"]) if settings["catalogs"] else None
        self.always_sanitizes = bool(self.required or self.alerts or not settings["all_readable"])
        self.steps = _FLAGS.SANITIZE_ALL ^ _STEREO
        if not self.alerts and "^" not in "".join(settings["smarts"] + settings["not_smarts"]):
            self.steps ^= _HYBRIDIZATION

    def __call__(self, smiles: str) -> tuple[str]:
        mol = read_as_written(smiles)
        for pattern in self.required:
            if not mol.HasSubstructMatch(pattern.skeleton):
                return pattern.objection
        suspected = [one for one in self.forbidden if mol.HasSubstructMatch(one.skeleton)]
        if suspected or self.always_sanitizes:
            Chem.SanitizeMol(mol, self.steps)
        for pattern in self.required:
            if not mol.HasSubstructMatch(pattern.query):
                return pattern.objection
        for pattern in suspected:
            if mol.HasSubstructMatch(pattern.query):
                return pattern.objection
        return (self.alerts.first_in(mol) if self.alerts else "",)


def review(smarts: str) -> list[str]:
    """Reject what is no SMARTS, and return remarks on one that may not find what it shows."""
    with rdBase.BlockLogs():
        # RDKit would take what follows a space for a name, and match the rest.
        if not re.fullmatch(r"[!-~]+", smarts) or (query := Chem.MolFromSmarts(smarts)) is None:
            raise Rejected("write one pattern without spaces, such as C(=O)N or [OH]c1ccccc1.")
        as_smiles = Chem.MolFromSmiles(smarts)
    remarks = []
    if as_smiles is not None and not as_smiles.HasSubstructMatch(query):
        remarks.append(
            f"The SMARTS {smarts} does not match the molecule that it spells. In a SMARTS, "
            "aromatic atoms are in lower case and hydrogens are counts, as in [OH]. "
            f"Try {Chem.MolToSmiles(as_smiles)}."
        )
    if re.search(r"[/\\]", smarts) or any(atom.GetChiralTag() for atom in query.GetAtoms()):
        remarks.append(f"Stereochemistry is not compared: {smarts} matches every stereoisomer.")
    return remarks


def _pattern(smarts: str, objection: str) -> _Pattern:
    query = Chem.MolFromSmarts(smarts)
    return _Pattern(query, skeleton_of(query), (objection,))
