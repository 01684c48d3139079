"""Matching SMARTS and alerts with RDKit. Runs only in supervised subprocesses."""

import re
from typing import TypedDict

from rdkit import Chem, rdBase

from salsa_dr.chemistry import alerts
from salsa_dr.chemistry.fingerprinting import Rejected
from salsa_dr.chemistry.parsing import read_smiles


class Settings(TypedDict):
    """The fields of a `substructures.SubstructureFilter`."""

    smarts: list[str]
    not_smarts: list[str]
    catalogs: list[str]
    all_readable: bool


class Matcher:
    """Gives the first objection to a structure, or "", as a tuple of one."""

    def __init__(self, settings: Settings) -> None:
        rdBase.DisableLog("rdApp.*")
        self.required = {one: Chem.MolFromSmarts(one) for one in settings["smarts"]}
        self.forbidden = {one: Chem.MolFromSmarts(one) for one in settings["not_smarts"]}
        self.catalog = alerts.catalog_of(settings["catalogs"])

    def __call__(self, smiles: str) -> tuple[str]:
        mol = read_smiles(smiles)
        for smarts, query in self.required.items():
            if not mol.HasSubstructMatch(query):
                return (for_lacking(smarts),)
        for smarts, query in self.forbidden.items():
            if mol.HasSubstructMatch(query):
                return (smarts,)
        alert = self.catalog.GetFirstMatch(mol)
        return (alerts.name_of(alert) if alert else "",)


def for_lacking(smarts: str) -> str:
    """Return the objection to a structure that lacks a substructure."""
    return f"no {smarts}"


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
