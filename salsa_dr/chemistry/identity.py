"""One spelling for each structure, by which its records are known to be duplicates.

It runs only in supervised subprocesses.
"""

from rdkit import Chem, RDLogger

from salsa_dr.chemistry.fingerprinting import parent


class CanonicalSmiles:
    """Spells a structure's parent by the salt rule `settings["rule"]`; for 0, the structure.

    Stereochemistry and isotopes are kept, and so are the groups that mark a racemate.
    """

    def __init__(self, settings: dict[str, int]) -> None:
        RDLogger.DisableLog("rdApp.*")  # type: ignore[attr-defined]
        self.rule = settings["rule"]

    def __call__(self, text: str) -> bytes:
        mol = Chem.MolFromSmiles(text)
        if self.rule:
            original, mol = mol, parent(mol, several="." in text, rule=self.rule)
            if mol is not original:  # without its charge, an atom may be no stereocentre
                mol = Chem.MolFromSmiles(_spelled(mol))
        return _spelled(mol).encode()


def _spelled(mol: Chem.Mol) -> str:
    return Chem.MolToCXSmiles(mol, Chem.SmilesWriteParams(), Chem.CXSmilesFields.CX_ENHANCEDSTEREO)
