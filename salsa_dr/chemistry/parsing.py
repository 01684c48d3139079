"""Reading a SMILES whole, or not at all. Runs only in supervised subprocesses."""

from rdkit import Chem

from salsa_dr.chemistry.fingerprinting import MAX_SMILES, Rejected


def read_smiles(smiles: str) -> Chem.Mol:
    """Return the molecule that `Chem.MolFromSmiles` gives, or reject the text."""
    # RDKit would silently stop at a line break, and drop other alphabets from either end.
    readable = len(smiles) <= MAX_SMILES and smiles.isascii() and smiles.isprintable()
    mol = Chem.MolFromSmiles(smiles) if readable else None
    if mol is None or not mol.GetNumAtoms():
        raise Rejected("not valid SMILES")
    return mol
