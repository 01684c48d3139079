"""Features by name. A fingerprint's bit is named with the substructure that sets it."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from salsa_dr.storage.feature_specs import parent_rule
from salsa_dr.storage.types import FeatureSpec

if TYPE_CHECKING:
    from rdkit import Chem

_LONGEST_SMILES = 500  # longer ones may take RDKit long, and nothing supervises it here


def feature_names(
    kind: FeatureSpec, columns: Sequence[int], smiles: Sequence[str] = ()
) -> list[str]:
    """Name some columns. What a hashed bit means is looked up in the molecules `smiles`."""
    if kind.get("fingerprint") == "maccs":
        from rdkit.Chem.MACCSkeys import smartsPatts

        return [f"MACCS {n + 1}{_maccs_pattern(*smartsPatts[n + 1])}" for n in columns]
    if kind.get("kind") != "fingerprint":
        names = kind.get("columns")
        return [names[n] if names else f"column {n}" for n in columns]
    fragments: dict[int, str] = {}
    for text in smiles if kind["fingerprint"] == "morgan" else ():
        if (wanted := set(columns) - set(fragments)) and len(text) <= _LONGEST_SMILES:
            fragments |= _morgan_fragments(kind, text, wanted)
    return [f"bit {n}: {fragments[n]}" if n in fragments else f"bit {n}" for n in columns]


def _maccs_pattern(smarts: str, more_than: int) -> str:
    if smarts == "?":
        return ""
    return f": {smarts} more than {more_than} times" if more_than else f": {smarts}"


def _morgan_fragments(kind: FeatureSpec, smiles: str, bits: set[int]) -> dict[int, str]:
    """Return the atom environments that set `bits`, as SMILES that begin at their middle atom."""
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdFingerprintGenerator

    from salsa_dr.chemistry.fingerprinting import morgan_generator, parent

    with rdBase.BlockLogs():
        if (mol := Chem.MolFromSmiles(smiles)) is None:
            return {}
        if rule := parent_rule(kind):
            mol = parent(mol, several="." in smiles, rule=rule)
    output = rdFingerprintGenerator.AdditionalOutput()
    output.AllocateBitInfoMap()
    morgan_generator(kind).GetFingerprint(mol, additionalOutput=output)
    places = output.GetBitInfoMap()
    return {bit: _environment(mol, *places[bit][0]) for bit in bits & set(places)}


def _environment(mol: "Chem.Mol", atom: int, radius: int) -> str:
    from rdkit import Chem

    bonds = list(Chem.FindAtomEnvironmentOfRadiusN(mol, radius, atom)) if radius else []
    ends = (mol.GetBondWithIdx(bond) for bond in bonds)
    atoms = {atom, *(n for bond in ends for n in (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()))}
    write = partial(Chem.MolFragmentToSmiles, isomericSmiles=False, allHsExplicit=not bonds)
    return write(mol, sorted(atoms), bonds or None, rootedAtAtom=atom)
