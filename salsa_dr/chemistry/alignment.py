"""Drawing an analogue as another structure is drawn. Runs only in supervised subprocesses."""

from rdkit import Chem, rdBase

from salsa_dr.chemistry.core_search import find_core
from salsa_dr.chemistry.depiction import atom_places, depict

_LEAST_ALIGNED_ATOMS = 3


def depict_like(structures: tuple[str, bytes, str]) -> tuple[bytes, list[int]]:
    """Draw an analogue, given a SMILES, its drawing, and the analogue's SMILES.

    The atoms of their common core stand as they do in that drawing, if the rest can be drawn
    around them. Also returns the numbers of the analogue's other atoms.
    """
    smiles, drawing, analog_smiles = structures
    with rdBase.BlockLogs():
        molecule, analog = map(Chem.MolFromSmiles, (smiles, analog_smiles))
        (core_smiles,) = find_core([smiles, analog_smiles])
        core = Chem.MolFromSmiles(core_smiles)
    own, theirs = molecule.GetSubstructMatch(core), analog.GetSubstructMatch(core)
    changed = sorted(set(range(analog.GetNumAtoms())) - set(theirs))
    if min(len(own), len(theirs)) < _LEAST_ALIGNED_ATOMS:
        return depict(analog_smiles), changed
    places = atom_places(drawing, molecule)
    template = {atom: complex(places[twin]) for atom, twin in zip(theirs, own, strict=True)}
    return depict(analog_smiles, template), changed
