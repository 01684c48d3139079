"""A molecule as a sentence of Morgan substructures. Runs only in supervised subprocesses."""

from array import array

from rdkit.Chem import rdFingerprintGenerator, rdmolfiles

from salsa_dr.chemistry.fingerprinting import Featuriser, parent
from salsa_dr.storage.feature_specs import FeatureSpec


class Substructures(Featuriser):
    """Gives each atom's identifiers from radius 0 up, as 32-bit numbers (Jaeger et al., Mol2vec).

    Atoms are taken in the order of the canonical SMILES, so every spelling gives one sentence.
    """

    def __init__(self, kind: FeatureSpec) -> None:
        super().__init__(kind | {"n_features": 0})
        self.generator = rdFingerprintGenerator.GetMorganGenerator(
            kind["radius"], includeRedundantEnvironments=True
        )

    def __call__(self, text: str, molblock: bool) -> tuple[bytes, bool, str]:
        mol = self._from_smiles(text)
        if self.parent_rule:
            mol = parent(mol, several="." in text, rule=self.parent_rule)
        rdmolfiles.MolToSmiles(mol, False)
        order = mol.GetProp("_smilesAtomOutputOrder").strip("[,]").split(",")
        places = {int(atom): place for place, atom in enumerate(order)}
        (found := rdFingerprintGenerator.AdditionalOutput()).AllocateBitInfoMap()
        self.generator.GetSparseCountFingerprint(mol, additionalOutput=found)
        sites = found.GetBitInfoMap().items()
        words = sorted((places[atom], radius, word) for word, at in sites for atom, radius in at)
        return array("I", [word for _, _, word in words]).tobytes(), False, ""
