"""A molecule's 2-D drawing in a few bytes, for the page to turn into SVG."""

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdDepictor

MOST_ATOMS = 255
_WEDGES = {Chem.BondDir.BEGINWEDGE: 4, Chem.BondDir.BEGINDASH: 5}


def depict(smiles: str, molblocks: bool = False) -> bytes:
    """Return the drawing; nothing for a structure that is invalid or too large.

    It is the number of atoms; each atom's x, y, element, and hydrogens + 16 * (charge + 8); then
    each bond's two atoms and its order, or 4 for a wedge and 5 for a hashed one.
    """
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles) if len(smiles) <= 12 * MOST_ATOMS else None
    if molecule is None or not 0 < (n_atoms := molecule.GetNumAtoms()) <= MOST_ATOMS:
        return b""
    rdDepictor.Compute2DCoords(molecule)
    Chem.Kekulize(molecule, clearAromaticFlags=True)
    conformer = molecule.GetConformer()
    if chiral := "@" in smiles:
        Chem.WedgeMolBonds(molecule, conformer)
    positions = conformer.GetPositions()[:, :2]
    positions -= positions.min(axis=0)
    places = (positions * (255 / max(positions.max(), 3)) + 0.5).astype(np.uint8).tolist()
    drawing = [n_atoms]
    for place, atom in zip(places, map(molecule.GetAtomWithIdx, range(n_atoms)), strict=True):
        state = atom.GetTotalNumHs() + 16 * (atom.GetFormalCharge() + 8)
        drawing += (*place, atom.GetAtomicNum(), state)
    orders = Chem.GetAdjacencyMatrix(molecule, useBO=True)  # far quicker than asking each bond
    orders = np.triu(np.maximum(orders, orders.T)).clip(0, 3)  # a dative bond counts one way only
    for bond in molecule.GetBonds() if chiral else ():
        if wedge := _WEDGES.get(bond.GetBondDir()):
            first, second = bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()
            orders[second, first], orders[first, second] = 0, wedge
    bonds = np.array([*(ends := orders.nonzero()), orders[ends]], np.uint8)
    return bytes(drawing) + bonds.T.tobytes()
