"""From a SMILES to its properties, with RDKit. Runs only in supervised subprocesses."""

from collections.abc import Callable

from rdkit import Chem, rdBase
from rdkit.Chem import QED, Descriptors, rdMolDescriptors
from rdkit.Chem.Scaffolds import MurckoScaffold

from salsa_dr.chemistry.parsing import read_smiles


def _log_p(mol: Chem.Mol) -> float:
    return float(rdMolDescriptors.CalcCrippenDescriptors(mol)[0])


def _scaffold(mol: Chem.Mol) -> str:
    return str(MurckoScaffold.MurckoScaffoldSmiles(mol=mol))


_FUNCTIONS: dict[str, Callable[[Chem.Mol], float | str]] = {
    "MW": Descriptors.MolWt,  # type: ignore[attr-defined]
    "logP": _log_p,
    "TPSA": rdMolDescriptors.CalcTPSA,
    "HBD": rdMolDescriptors.CalcNumHBD,
    "HBA": rdMolDescriptors.CalcNumHBA,
    "RotB": rdMolDescriptors.CalcNumRotatableBonds,
    "HeavyAtoms": rdMolDescriptors.CalcNumHeavyAtoms,
    "Fsp3": rdMolDescriptors.CalcFractionCSP3,
    "QED": QED.qed,
    "scaffold": _scaffold,
}


class Describer:
    """Gives the properties with some `names`, reading each structure once."""

    def __init__(self, names: list[str]) -> None:
        rdBase.DisableLog("rdApp.*")
        self.functions = [_FUNCTIONS[name] for name in names]

    def __call__(self, smiles: str) -> list[float | str]:
        mol = read_smiles(smiles)
        return [function(mol) for function in self.functions]
