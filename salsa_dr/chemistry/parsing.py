"""Reading SMILES as `Chem.MolFromSmiles` does, less the steps that a question does not need."""

import re

from rdkit import Chem

from salsa_dr.chemistry.fingerprinting import MAX_SMILES, Rejected

_SYNTAX_ONLY = Chem.SmilesParserParams()
_SYNTAX_ONLY.sanitize = False  # type: ignore[assignment]
_SYNTAX_ONLY.removeHs = False  # type: ignore[assignment]

# Stereochemistry decides which hydrogen atoms stay. Bonds to a dummy atom may change at will.
_HYDROGEN_OR_DUMMY = re.compile(r"\[\d*(?:H(?![a-z])|#)|\*")


def read_smiles(smiles: str) -> Chem.Mol:
    """Return the molecule that `Chem.MolFromSmiles` gives, or reject the text."""
    return _required(Chem.MolFromSmiles(_checked(smiles)))


def read_as_written(smiles: str) -> Chem.Mol:
    """Return the atoms and bonds, unchecked. Once sanitised, they lack only stereochemistry."""
    if _HYDROGEN_OR_DUMMY.search(smiles):
        return read_smiles(smiles)
    return _required(Chem.MolFromSmiles(_checked(smiles), _SYNTAX_ONLY))


def read_without_stereo(smiles: str) -> Chem.Mol:
    """Return a sanitised molecule whose stereochemistry, which is slow, may not be perceived."""
    mol = read_as_written(smiles)
    Chem.SanitizeMol(mol)
    return mol


def _checked(smiles: str) -> str:
    if len(smiles) > MAX_SMILES or not (smiles.isascii() and smiles.isprintable()):
        raise Rejected("not valid SMILES")
    return smiles


def _required(mol: Chem.Mol | None) -> Chem.Mol:
    if mol is None or not mol.GetNumAtoms():
        raise Rejected("not valid SMILES")
    return mol
