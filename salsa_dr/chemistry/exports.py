"""A structure as a mol block or a small picture. Runs only in supervised subprocesses."""

import re

from rdkit import Chem, rdBase
from rdkit.Chem import rdCoordGen, rdDepictor
from rdkit.Chem.Draw import rdMolDraw2D

from salsa_dr.chemistry.parsing import read_smiles

_STEREO = re.compile(r"[@/\\]")


def mol_block(smiles: str) -> tuple[str, bool]:
    """Return a mol block with a blank title, and whether its drawing has the stereochemistry."""
    with rdBase.BlockLogs():
        mol, is_true = _laid_out(smiles)
        if "@" in smiles and not mol.GetStereoGroups():  # else it would be read as racemic
            mol.SetIntProp("_MolFileChiralFlag", 1)
        return Chem.MolToMolBlock(mol), is_true


class Painter:
    """Draws structures as PNG, of a `size` in pixels: its width and its height."""

    def __init__(self, size: list[int]) -> None:
        self.width, self.height = size

    def __call__(self, smiles: str) -> bytes:
        with rdBase.BlockLogs():
            canvas = rdMolDraw2D.MolDraw2DCairo(self.width, self.height)
            options = canvas.drawOptions()
            options.includeMetadata = False  # type: ignore[assignment]
            options.minFontSize = self.height // 18  # type: ignore[assignment]
            # A small molecule is not blown up to fill the picture.
            options.fixedBondLength = self.height // 7  # type: ignore[assignment]
            rdMolDraw2D.PrepareAndDrawMolecule(canvas, _laid_out(smiles)[0])
            canvas.FinishDrawing()
            return bytes(canvas.GetDrawingText())


def _laid_out(smiles: str) -> tuple[Chem.Mol, bool]:
    """Return a molecule with coordinates, and whether they keep its stereochemistry."""
    mol = read_smiles(smiles)
    mol.SetProp("_Name", "")
    rdDepictor.Compute2DCoords(mol)
    if not _STEREO.search(smiles) or _reads_back(mol):
        return mol, True
    rdCoordGen.AddCoords(mol)  # slower, but better at large rings
    return mol, _reads_back(mol)


def _reads_back(mol: Chem.Mol) -> bool:
    read = Chem.MolFromMolBlock(Chem.MolToMolBlock(mol))
    return read is not None and Chem.MolToSmiles(read) == Chem.MolToSmiles(mol)
