"""From a structure to its fingerprint, with RDKit. Runs only in supervised subprocesses."""

from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from rdkit import Chem, DataStructs, RDLogger
from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
from rdkit.Chem.MolStandardize import rdMolStandardize

from salsa_dr.chemistry.salts import without_salts
from salsa_dr.storage.feature_specs import FeatureSpec, parent_rule

# PubChem's compounds have fewer than 1,000 atoms.
MAX_ATOMS = 5_000
MAX_SMILES = 50_000

# Every rule of the standardiser needs a metal, a charge, a sulfoxide, or P, As or Sb with two
# double bonds; it leaves a nitro group alone. The first pattern is a quick test for them all.
_METAL = "!#6&!#7&!#8&!#16&!F&!Cl&!Br&!I&!#15&!#1&!#5&!#14"
_NOT_NITRO = "!$([O-][N+](=O)[#6])&!$([N+]([O-])(=O)[#6])"
_UNUSUAL = Chem.MolFromSmarts(f"[!+0,SX3,P&X3&v5,{_METAL}]")
_BONDED_METAL = Chem.MolFromSmarts(f"[{_METAL}&!D0]")
_MAY_CHANGE = Chem.MolFromSmarts(f"[!+0&{_NOT_NITRO},SX3,P&X3&v5,As,Sb]")
_CHARGED = Chem.MolFromSmarts(f"[!+0&{_NOT_NITRO}]")
_CARBON = Chem.MolFromSmarts("[#6]")
_ANION = Chem.MolFromSmarts("[-,--,---;!$(*~[+])]")

# Without chirality, no fingerprint here looks at stereochemistry, hybridisation or conjugation, and
# perceiving them is a third of the cost of parsing.
_FLAGS = Chem.SanitizeFlags
_SANITIZE = _FLAGS.SANITIZE_ALL ^ (
    _FLAGS.SANITIZE_SETCONJUGATION
    | _FLAGS.SANITIZE_SETHYBRIDIZATION
    | _FLAGS.SANITIZE_CLEANUPCHIRALITY
    | _FLAGS.SANITIZE_CLEANUPATROPISOMERS
)
_SYNTAX = Chem.SmilesParserParams()
for _step in ("sanitize", "removeHs", "parseName"):
    setattr(_SYNTAX, _step, False)


class Rejected(Exception):
    """The reason why a structure gives no fingerprint."""


class Featurizer:
    """Makes one kind of fingerprint from SMILES."""

    def __init__(self, spec: FeatureSpec) -> None:
        RDLogger.DisableLog("rdApp.*")  # type: ignore[attr-defined]
        self.parent_rule = parent_rule(spec)
        self.chirality = spec.get("chirality", False)
        self.is_maccs = spec["fingerprint"] == "maccs"
        self.fingerprint: Callable[[Chem.Mol], DataStructs.ExplicitBitVect]
        self.fingerprint = rdMolDescriptors.GetMACCSKeysFingerprint
        size = spec["n_features"]
        if spec["fingerprint"] == "morgan":
            self.fingerprint = morgan_generator(spec).GetFingerprint
        elif spec["fingerprint"] == "rdkit":
            generator = rdFingerprintGenerator.GetRDKitFPGenerator(fpSize=size)
            self.fingerprint = generator.GetFingerprint

    def __call__(self, text: str) -> tuple[bytes, bool, str]:
        """Return the bits, lowest first, whether the parent differs, and a mol block's SMILES."""
        return *self._of_parent(from_smiles(text, stereo=self.chirality), text), ""

    def _of_parent(self, mol: Chem.Mol, smiles: str) -> tuple[bytes, bool]:
        changed = False
        if self.parent_rule:
            original, mol = mol, parent(mol, several="." in smiles, rule=self.parent_rule)
            changed = mol is not original and _differ(mol, original)
            if self.chirality and mol is not original:
                mol = _with_stereo_perceived(mol)
        bits = DataStructs.BitVectToBinaryText(self.fingerprint(mol))
        if self.is_maccs:  # RDKit leaves bit 0 unused
            bits = (int.from_bytes(bits, "little") >> 1).to_bytes(len(bits), "little")
        return bits, changed


class MolBlockFeaturizer(Featurizer):
    """Makes one kind of fingerprint from mol blocks, and spells their SMILES."""

    def __call__(self, text: str) -> tuple[bytes, bool, str]:
        mol = _from_molblock(text)
        smiles = Chem.MolToSmiles(mol)
        return *self._of_parent(mol, smiles), smiles


class Substructures(Featurizer):
    """Gives each atom's identifiers from radius 0 up, as 32-bit numbers (Jaeger et al., Mol2vec).

    Atoms are taken in the order of the canonical SMILES, so every spelling gives one sentence.
    """

    def __init__(self, spec: FeatureSpec) -> None:
        super().__init__(spec | {"n_features": 0})
        self.generator = rdFingerprintGenerator.GetMorganGenerator(
            spec["radius"], includeRedundantEnvironments=True
        )

    def __call__(self, text: str) -> tuple[bytes, bool, str]:
        mol = from_smiles(text)
        if self.parent_rule:
            mol = parent(mol, several="." in text, rule=self.parent_rule)
        Chem.MolToSmiles(mol, isomericSmiles=False)  # for the order of its atoms
        order = mol.GetProp("_smilesAtomOutputOrder").strip("[,]").split(",")
        places = {int(atom): place for place, atom in enumerate(order)}
        found = rdFingerprintGenerator.AdditionalOutput()
        found.AllocateBitInfoMap()
        self.generator.GetSparseCountFingerprint(mol, additionalOutput=found)
        sites = found.GetBitInfoMap().items()
        words = sorted((places[atom], radius, word) for word, at in sites for atom, radius in at)
        return array("I", [word for _, _, word in words]).tobytes(), False, ""


def morgan_generator(spec: FeatureSpec) -> rdFingerprintGenerator.FingerprintGenerator64:
    """Return RDKit's generator of the Morgan fingerprint that `spec` describes."""
    return rdFingerprintGenerator.GetMorganGenerator(
        spec["radius"], fpSize=spec["n_features"], includeChirality=spec.get("chirality", False)
    )


def from_smiles(text: str, stereo: bool = False) -> Chem.Mol:
    """Read a SMILES, or raise an error that says why not. `stereo` perceives stereochemistry."""
    if len(text) > MAX_SMILES:
        raise Rejected(f"SMILES longer than the limit of {MAX_SMILES:,} characters")
    # RDKit would silently stop at a line break, and drop other alphabets from either end.
    readable = text.isascii() and text.isprintable()
    mol = _checked(Chem.MolFromSmiles(text, _SYNTAX) if readable else None, "not valid SMILES")
    # Stereochemistry does decide which explicit hydrogen atoms stay.
    return Chem.MolFromSmiles(text) if stereo or "[H" in text else mol


def _with_stereo_perceived(mol: Chem.Mol) -> Chem.Mol:
    """Read a parent afresh: losing a charge or a metal can remove a centre, or reorder it."""
    return Chem.MolFromSmiles(Chem.MolToSmiles(mol)) or mol


def _from_molblock(text: str) -> Chem.Mol:
    mol = Chem.MolFromMolBlock(text) if text.count("\n") <= MAX_ATOMS else None
    if mol is None or not mol.GetNumAtoms():  # find the reason, or check the size first
        _checked(Chem.MolFromMolBlock(text, sanitize=False), "not a valid mol block")
        mol = Chem.MolFromMolBlock(text)
    return mol


def has_bonded_metal(mol: Chem.Mol) -> bool:
    """Say whether disconnecting metals could break the molecule into more fragments."""
    return mol.HasSubstructMatch(_BONDED_METAL)


def _checked(mol: Chem.Mol | None, unreadable: str) -> Chem.Mol:
    """Sanitise a molecule, or reject it."""
    if mol is None:
        raise Rejected(unreadable)
    if not (n_atoms := mol.GetNumAtoms()):
        raise Rejected("empty structure")
    if n_atoms > MAX_ATOMS:
        raise Rejected(f"more atoms than the limit of {MAX_ATOMS:,}")
    return _sanitized(mol)


@cache
def _standardizer() -> tuple:
    """Build the steps once: `ChargeParent` spends half its time building them for each call."""
    return (
        rdMolStandardize.MetalDisconnector(),
        rdMolStandardize.LargestFragmentChooser(preferOrganic=True),
        rdMolStandardize.Normalizer(),
        rdMolStandardize.Reionizer(),
        rdMolStandardize.Uncharger(),
    )


def parent(mol: Chem.Mol, several: bool, rule: int) -> Chem.Mol:
    """Return the fragment that is the substance itself, normalised and neutral.

    Rule 1 takes the largest organic fragment, as `ChargeParent` does. Rule 2 first sets known
    counter-ions and solvents aside; it differs only for a structure written as several fragments.
    Each step is skipped where it cannot change the molecule; if all are, `mol` itself is returned.
    `several` says that it may have more than one fragment.
    """
    if not several and not mol.HasSubstructMatch(_UNUSUAL):
        return mol
    metals, fragments, normalizer, reionizer, uncharger = _standardizer()
    knows_salts = rule > 1 and several and len(Chem.GetMolFrags(mol)) > 1

    def cleaned(mol: Chem.Mol) -> Chem.Mol:
        mol = normalizer.normalize(mol)
        return reionizer.reionize(mol) if mol.HasSubstructMatch(_ANION) else mol

    with suppress(Chem.MolSanitizeException):  # it would protonate PF6-: keep the last sound step
        if has_bonded_metal(mol):
            mol, several = _sanitized(metals.Disconnect(mol)), True
        if knows_salts:
            mol = _sanitized(without_salts(mol))
        elif several:
            mol = _sanitized(_plainly_largest(mol) or fragments.choose(mol))
        if mol.HasSubstructMatch(_MAY_CHANGE):
            charged = cleaned(mol)
            neutral = uncharger.uncharge(charged)
            if neutral.HasSubstructMatch(_CHARGED) and _ions(neutral) != _ions(charged):
                neutral = cleaned(neutral)
            mol = _sanitized(neutral)
    return mol


def _plainly_largest(mol: Chem.Mol) -> Chem.Mol | None:
    """Return the organic fragment with most atoms, barring a tie. RDKit takes ten times as long."""
    parts = Chem.GetMolFrags(mol, asMols=True, sanitizeFrags=False)
    sizes = [
        (part.HasSubstructMatch(_CARBON), part.GetNumAtoms(onlyExplicit=False)) for part in parts
    ]
    return parts[sizes.index(max(sizes))] if sizes.count(max(sizes)) == 1 else None


def _ions(mol: Chem.Mol) -> tuple:
    return mol.GetSubstructMatches(_CHARGED)


def _sanitized(mol: Chem.Mol) -> Chem.Mol:
    Chem.SanitizeMol(mol, _SANITIZE)
    return mol


def _differ(first: Chem.Mol, second: Chem.Mol) -> bool:
    if first.GetNumAtoms() != second.GetNumAtoms():
        return True
    if len(_ions(first)) != len(_ions(second)):
        return True
    return Chem.MolToSmiles(first, False) != Chem.MolToSmiles(second, False)
