"""From a structure to its fingerprint, with RDKit. Runs only in supervised subprocesses."""

from collections.abc import Callable
from functools import cache
from typing import Any

from rdkit import Chem, DataStructs, RDLogger
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from salsa_dr.storage.kinds import Kind

# PubChem's compounds have fewer than 1,000 atoms.
MAX_ATOMS = 5_000
MAX_SMILES = 50_000

# Every rule of the standardiser needs a charge, a sulfoxide, or P, As or Sb with two double bonds.
# It leaves a nitro group alone.
_MAY_CHANGE = Chem.MolFromSmarts(
    "[!+0&!$([O-][N+](=O)[#6])&!$([N+]([O-])(=O)[#6]),SX3,P&X3&v5,As,Sb]"
)
_BONDED_METAL = Chem.MolFromSmarts("[!#6;!#7;!#8;!#16;!F;!Cl;!Br;!I;!#15;!#1;!#5;!#14;!D0]")


class Rejected(Exception):
    """The reason why a structure gives no fingerprint."""


class Featuriser:
    """Makes one kind of fingerprint."""

    def __init__(self, kind: Kind) -> None:
        RDLogger.DisableLog("rdApp.*")  # type: ignore[attr-defined]
        self.to_parent = kind["structures"] == "parent"
        self.syntax: Any = Chem.SmilesParserParams()
        self.syntax.sanitize = self.syntax.removeHs = self.syntax.parseName = False
        self.fingerprint: Callable[[Chem.Mol], Any] = rdMolDescriptors.GetMACCSKeysFingerprint
        size = kind["n_features"]
        if kind["fingerprint"] == "morgan":
            generator = rdFingerprintGenerator.GetMorganGenerator(kind["radius"], fpSize=size)
            self.fingerprint = generator.GetFingerprint
        elif kind["fingerprint"] == "rdkit":
            self.fingerprint = rdFingerprintGenerator.GetRDKitFPGenerator(
                fpSize=size
            ).GetFingerprint

    def __call__(self, text: str, molblock: bool) -> tuple[bytes, bool, str]:
        """Return RDKit's bytes, whether the parent differs, and a mol block's SMILES."""
        if molblock:
            mol = _from_molblock(text)
            smiles = Chem.MolToSmiles(mol)
        else:
            mol, smiles = self._from_smiles(text), text
        changed = False
        if self.to_parent:
            original, mol = mol, parent(mol, several="." in smiles, bracketed="[" in smiles)
            changed = mol is not original and _differ(mol, original)
        bits = DataStructs.BitVectToBinaryText(self.fingerprint(mol))
        return bits, changed, smiles if molblock else ""

    def _from_smiles(self, text: str) -> Chem.Mol:
        if len(text) > MAX_SMILES:
            raise Rejected(f"SMILES longer than the limit of {MAX_SMILES:,} characters")
        # RDKit would silently stop at a line break, and drop other alphabets from either end.
        readable = text.isascii() and text.isprintable()
        mol = Chem.MolFromSmiles(text, self.syntax) if readable else None
        _check(mol, "not valid SMILES")
        # No fingerprint here looks at stereochemistry, and perceiving it is a quarter of parsing.
        # It only decides which hydrogen atoms stay.
        return Chem.MolFromSmiles(text) if "[H" in text else mol


def _from_molblock(text: str) -> Chem.Mol:
    mol = Chem.MolFromMolBlock(text) if text.count("\n") <= MAX_ATOMS else None
    if mol is None or not mol.GetNumAtoms():  # find the reason, or check the size first
        _check(Chem.MolFromMolBlock(text, sanitize=False), "not a valid mol block")
        mol = Chem.MolFromMolBlock(text)
    return mol


def _check(mol: Chem.Mol | None, unreadable: str) -> None:
    """Sanitise a molecule, or reject it."""
    if mol is None:
        raise Rejected(unreadable)
    if not (n_atoms := mol.GetNumAtoms()):
        raise Rejected("empty structure")
    if n_atoms > MAX_ATOMS:
        raise Rejected(f"more atoms than the limit of {MAX_ATOMS:,}")
    Chem.SanitizeMol(mol)


@cache
def _standardiser() -> tuple[Any, ...]:
    """Build the steps once: `ChargeParent` spends half its time building them for each call."""
    return (
        rdMolStandardize.MetalDisconnector(),
        rdMolStandardize.LargestFragmentChooser(preferOrganic=True),
        rdMolStandardize.Normalizer(),
        rdMolStandardize.Reionizer(),
        rdMolStandardize.Uncharger(),
    )


def parent(mol: Chem.Mol, several: bool, bracketed: bool) -> Chem.Mol:
    """Return the largest organic fragment, normalised and neutral, as `ChargeParent` does.

    Each step is skipped where it cannot change the molecule; if all are, `mol` itself is returned.
    `several` says that it has more than one fragment, and `bracketed` that it may have a metal.
    """
    metals, fragments, normalizer, reionizer, uncharger = _standardiser()
    if bracketed and mol.HasSubstructMatch(_BONDED_METAL):
        mol, several = metals.Disconnect(mol), True
        Chem.SanitizeMol(mol)
    if several:
        mol = fragments.choose(mol)
        Chem.SanitizeMol(mol)
    if mol.HasSubstructMatch(_MAY_CHANGE):
        mol = uncharger.uncharge(reionizer.reionize(normalizer.normalize(mol)))
        if mol.HasSubstructMatch(_MAY_CHANGE):
            mol = reionizer.reionize(normalizer.normalize(mol))
        Chem.SanitizeMol(mol)
    return mol


def _differ(first: Chem.Mol, second: Chem.Mol) -> bool:
    if first.GetNumAtoms() != second.GetNumAtoms():
        return True
    return Chem.MolToSmiles(first, False) != Chem.MolToSmiles(second, False)
