"""RDKit's drawing of a structure, as the lines and shapes that it is made of.

It runs only in supervised subprocesses.
"""

from xml.etree import ElementTree

from rdkit import Chem, RDLogger
from rdkit.Chem import rdCoordGen
from rdkit.Chem.Draw import rdMolDraw2D

_SVG_PATH = "{http://www.w3.org/2000/svg}path"


class LineArt:
    """Draws on a canvas of a `width` and a `height`, with bonds of at most a `bond_length`."""

    def __init__(self, settings: dict[str, int]) -> None:
        RDLogger.DisableLog("rdApp.*")  # type: ignore[attr-defined]
        self.settings = settings

    def __call__(self, smiles: str) -> list[tuple[str, str, bool]]:
        """Return each part's SVG path, its colour, and whether it is filled. Letters are shapes."""
        mol = rdMolDraw2D.PrepareMolForDrawing(Chem.MolFromSmiles(smiles), wedgeBonds=False)
        rdCoordGen.AddCoords(mol)  # RDKit's own layout tangles bridged and large rings
        Chem.rdDepictor.NormalizeDepiction(mol)
        canvas = rdMolDraw2D.MolDraw2DSVG(self.settings["width"], self.settings["height"])
        options = canvas.drawOptions()
        options.clearBackground = False  # type: ignore[assignment]
        options.fixedBondLength = self.settings["bond_length"] / 1.5  # type: ignore[assignment]
        options.baseFontSize = 0.85  # type: ignore[assignment]
        options.padding = 0.02  # type: ignore[assignment]
        options.useAvalonAtomPalette()  # it has no yellow, which a projector loses
        canvas.DrawMolecule(mol)
        canvas.FinishDrawing()
        paths = ElementTree.fromstring(canvas.GetDrawingText()).iter(_SVG_PATH)
        return [_part(path.attrib) for path in paths]


def _part(attributes: dict[str, str]) -> tuple[str, str, bool]:
    style = dict(item.split(":") for item in attributes.get("style", "").split(";") if item)
    fill = attributes.get("fill") or style["fill"]
    is_filled = fill != "none"
    return attributes["d"], fill if is_filled else style["stroke"], is_filled
