"""A molecule's 2-D drawing in a few bytes, for the page to turn into SVG.

A drawing is the number of atoms; each atom's x, y, element, and hydrogens + 16 * (charge + 8);
and then triples, whose last byte is a `Mark`. A bond's triple begins with its two atoms. Any other
begins with an atom and a number. page/structures.js reads the same layout.

While a molecule is laid out, the place of an atom is a complex number, x + iy.
"""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import rdCoordGen, rdDepictor
from rdkit.Geometry import Point2D

MOST_ATOMS = 255

_GRID = 255  # a coordinate takes one byte
BOND_LENGTH = 1.5  # RDKit's

# Distances in a drawing, in bond lengths.
_TANGLED = 0.15
_CROWDED = 0.4
_COMFORTABLE = 0.6
_SPREADING_STEPS = 8


class Mark(IntEnum):
    """What a triple of a drawing stands for."""

    SINGLE = 1
    DOUBLE = 2
    TRIPLE = 3
    WEDGE = 4
    HASHED_WEDGE = 5
    CROSSED_DOUBLE = 6  # its geometry is not specified
    DATIVE = 7
    RADICAL = 8  # the number counts the unpaired electrons
    ISOTOPE = 9  # the number is the mass
    HEAVY_ISOTOPE = 10  # the number is the mass less 256
    AND_GROUP = 11  # the number is that of a group of stereocentres that are racemic
    OR_GROUP = 12  # or of a group whose configuration is only relative


_ORDERS = {
    Chem.BondType.SINGLE: Mark.SINGLE,
    Chem.BondType.DOUBLE: Mark.DOUBLE,
    Chem.BondType.TRIPLE: Mark.TRIPLE,
    Chem.BondType.DATIVE: Mark.DATIVE,
}
_WEDGES = {Chem.BondDir.BEGINWEDGE: Mark.WEDGE, Chem.BondDir.BEGINDASH: Mark.HASHED_WEDGE}
_GROUPS = {
    Chem.StereoGroupType.STEREO_AND: Mark.AND_GROUP,
    Chem.StereoGroupType.STEREO_OR: Mark.OR_GROUP,
}
_TETRAHEDRAL = (Chem.ChiralType.CHI_TETRAHEDRAL_CW, Chem.ChiralType.CHI_TETRAHEDRAL_CCW)
_CIS = (Chem.BondStereo.STEREOZ, Chem.BondStereo.STEREOCIS)
_TRANS = (Chem.BondStereo.STEREOE, Chem.BondStereo.STEREOTRANS)
_INNER_DOUBLE_BOND = Chem.MolFromSmarts("[!D1]=[!D1]")
_RING_JUNCTION = Chem.MolFromSmarts("[x3;h1]")


def depict(smiles: str, template: dict[int, complex] | None = None) -> bytes:
    """Return the drawing; nothing for a structure that is invalid or cannot be drawn truly.

    A `template` gives some atoms' places, in bond lengths. They are kept unless that crowds others.
    """
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles) if len(smiles) <= 12 * MOST_ATOMS else None
        if molecule is None:
            return b""
        if chiral := "@" in smiles:
            molecule = _with_junction_hydrogens(molecule)
        if not 0 < molecule.GetNumAtoms() <= MOST_ATOMS:
            return b""
        double_bonds = _inner_double_bonds(molecule)
        Chem.Kekulize(molecule, clearAromaticFlags=True)
        for drawn, places in _layouts(molecule, template):
            if chiral:
                Chem.WedgeMolBonds(drawn, drawn.GetConformer())
            true_wedges = not chiral or _wedges_read_back(drawn)
            if true_wedges and all(_keeps_geometry(bond, places) for bond in double_bonds):
                return _encode(drawn, places)
    return b""


def atom_places(drawing: bytes, molecule: Chem.Mol) -> np.ndarray:
    """Return the places of a molecule's atoms in its drawing, in bond lengths."""
    x, y = np.frombuffer(drawing, np.uint8, 4 * drawing[0], 1).reshape(-1, 4).T[:2]
    places = x + 1j * y
    begins, ends = np.triu(Chem.GetAdjacencyMatrix(molecule)).nonzero()
    return np.asarray(places / np.median(abs(places[begins] - places[ends])))


def _with_junction_hydrogens(molecule: Chem.Mol) -> Chem.Mol:
    """Give stereocentres between rings a hydrogen to wedge, as a wedged ring bond can mislead."""
    junctions = [atom for (atom,) in molecule.GetSubstructMatches(_RING_JUNCTION)]
    centers = [n for n in junctions if molecule.GetAtomWithIdx(n).GetChiralTag() in _TETRAHEDRAL]
    return Chem.AddHs(molecule, onlyOnAtoms=centers) if centers else molecule


def _inner_double_bonds(molecule: Chem.Mol) -> list[Chem.Bond]:
    """Return the double bonds that may have a geometry, marking those where it is unspecified."""
    if matches := molecule.GetSubstructMatches(_INNER_DOUBLE_BOND):
        for found in Chem.FindPotentialStereo(molecule):
            unspecified = found.specified != Chem.StereoSpecified.Specified
            if unspecified and found.type == Chem.StereoType.Bond_Double:
                molecule.GetBondWithIdx(found.centeredOn).SetStereo(Chem.BondStereo.STEREOANY)
    return [molecule.GetBondBetweenAtoms(*ends) for ends in matches]


def _keeps_geometry(bond: Chem.Bond, places: np.ndarray) -> bool:
    if bond.GetStereo() not in (*_CIS, *_TRANS):
        return True
    ends = places[[bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()]]
    sides = ((places[list(bond.GetStereoAtoms())] - ends) / (ends[1] - ends[0])).imag
    return bool(sides.prod() > 0 if bond.GetStereo() in _CIS else sides.prod() < 0)


def _wedges_read_back(drawn: Chem.Mol) -> bool:
    read = Chem.Mol(drawn)
    centers = {}
    for atom in map(read.GetAtomWithIdx, range(read.GetNumAtoms())):
        if (tag := atom.GetChiralTag()) in _TETRAHEDRAL:
            centers[atom.GetIdx()] = tag
            atom.SetChiralTag(Chem.ChiralType.CHI_UNSPECIFIED)
    Chem.AssignChiralTypesFromBondDirs(read)
    return all(read.GetAtomWithIdx(n).GetChiralTag() == tag for n, tag in centers.items())


def _encode(drawn: Chem.Mol, places: np.ndarray) -> bytes:
    atoms = list(map(drawn.GetAtomWithIdx, range(drawn.GetNumAtoms())))
    drawing = [len(atoms)]
    for place, atom in zip(places.tolist(), atoms, strict=True):
        state = atom.GetTotalNumHs() + 16 * (atom.GetFormalCharge() + 8)
        drawing += (int(place.real), int(place.imag), atom.GetAtomicNum(), state)
    for bond in map(drawn.GetBondWithIdx, range(drawn.GetNumBonds())):
        if (mark := _bond_mark(bond)) is None:
            return b""
        drawing += (bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), mark)
    for triple in _atom_marks(drawn, atoms):
        drawing += triple
    return bytes(drawing)


def _bond_mark(bond: Chem.Bond) -> Mark | None:
    mark = _ORDERS.get(bond.GetBondType())
    if mark == Mark.DOUBLE:
        return Mark.CROSSED_DOUBLE if bond.GetStereo() == Chem.BondStereo.STEREOANY else mark
    return _WEDGES.get(bond.GetBondDir(), mark)


def _atom_marks(drawn: Chem.Mol, atoms: list[Chem.Atom]) -> Iterator[tuple[int, int, Mark]]:
    for index, atom in enumerate(atoms):
        if electrons := atom.GetNumRadicalElectrons():
            yield index, electrons, Mark.RADICAL
        if (mass := atom.GetIsotope()) >= 256:
            yield index, mass - 256, Mark.HEAVY_ISOTOPE
        elif mass:
            yield index, mass, Mark.ISOTOPE
    groups: list[Chem.StereoGroup] = list(drawn.GetStereoGroups())
    for number, group in enumerate(groups, start=1):
        if mark := _GROUPS.get(group.GetGroupType()):
            yield from ((atom.GetIdx(), number, mark) for atom in group.GetAtoms())


def _layouts(
    molecule: Chem.Mol, template: dict[int, complex] | None
) -> Iterator[tuple[Chem.Mol, np.ndarray]]:
    """Yield copies of the molecule in which no atoms are crowded, and their places on the grid."""
    for drawn, places in _candidates(molecule, template):
        on_grid, step = _on_grid(_turned(places, template))
        rounded = on_grid * step
        if abs(_gaps(rounded)).min() >= _CROWDED:
            # Wedges must suit the places as they are drawn, after rounding.
            xyz = np.column_stack([rounded.real, rounded.imag, np.zeros(len(rounded))])
            drawn.GetConformer().SetPositions(BOND_LENGTH * xyz)
            yield drawn, on_grid


def _candidates(
    molecule: Chem.Mol, template: dict[int, complex] | None
) -> Iterator[tuple[Chem.Mol, np.ndarray]]:
    """Yield RDKit's layout if it is clean. CoordGen takes five times as long, so it waits."""
    bonds = np.triu(Chem.GetAdjacencyMatrix(molecule)).nonzero()

    def laid_out(method: Callable[[Chem.Mol], object]) -> tuple[Chem.Mol, np.ndarray]:
        drawn = Chem.Mol(molecule)
        method(drawn)
        places = drawn.GetConformer().GetPositions() @ (1, 1j, 0)
        lengths = np.sort(abs(places[bonds[0]] - places[bonds[1]]))
        return drawn, places / (lengths[len(lengths) // 2] if len(lengths) else BOND_LENGTH)

    def distances(places: np.ndarray) -> np.ndarray:
        """Count the middles of bonds too, since a bond that lies on another can hide a ring."""
        middles = (places[bonds[0]] + places[bonds[1]]) / 2
        return abs(_gaps(np.concatenate([places, middles])))

    def clutter(layout: tuple[Chem.Mol, np.ndarray]) -> float:
        return float((_CROWDED - distances(layout[1])).clip(min=0).sum())

    if template:
        fixed = {n: Point2D(one.real, one.imag) * BOND_LENGTH for n, one in template.items()}
        aligned = laid_out(partial(rdDepictor.Compute2DCoords, coordMap=fixed))
        if distances(aligned[1]).min() >= _TANGLED:
            yield aligned
    quick = laid_out(rdDepictor.Compute2DCoords)
    if distances(quick[1]).min() >= _TANGLED:
        yield Chem.Mol(quick[0]), quick[1]
    both = quick, laid_out(rdCoordGen.AddCoords)
    yield from sorted(((drawn, _spread(places)) for drawn, places in both), key=clutter)


def _gaps(places: np.ndarray) -> np.ndarray:
    """Return the step to each atom from each other. An atom counts as a bond from itself."""
    gaps = places[:, None] - places
    np.fill_diagonal(gaps, 1)
    return gaps


def _spread(places: np.ndarray) -> np.ndarray:
    """Nudge crowded atoms apart. Even CoordGen leaves some in bridged rings."""
    places = places + 1e-3 * np.exp(1j * np.arange(len(places)))  # to part those that coincide
    for _ in range(_SPREADING_STEPS):
        gaps = _gaps(places)
        distances = abs(gaps)
        shortfalls = (_COMFORTABLE - distances).clip(min=0)
        places = places + (gaps / distances * shortfalls / 2).sum(axis=1)
    return places


def _turned(places: np.ndarray, template: dict[int, complex] | None) -> np.ndarray:
    """Turn or flip a layout to lie like the template; without one, to be wide like a card."""
    if not template:
        return places * 1j if np.ptp(places.imag) > np.ptp(places.real) else places
    atoms, goals = list(template), np.array(list(template.values()))

    def agreement(layout: np.ndarray) -> complex:
        return complex(np.vdot(layout[atoms] - layout[atoms].mean(), goals))

    best = max(places, places.conj(), key=lambda layout: abs(agreement(layout)))
    return np.asarray(best * np.exp(1j * np.angle(agreement(best))))


def _on_grid(places: np.ndarray) -> tuple[np.ndarray, float]:
    """Return places as whole numbers that fill the grid, and the length of the grid's step."""
    places = places - (places.real.min() + 1j * places.imag.min())
    step = max(places.real.max(), places.imag.max(), 2) / _GRID
    return np.round(places / step), step


def uncrowded_on_grid(places: np.ndarray, bonds: np.ndarray, nudge: bool) -> np.ndarray | None:
    """Return another toolkit's layout on the grid, or None if its atoms or bonds are crowded.

    `places` are in bond lengths, and `bonds` is (2, n_bonds). With `nudge`, crowded atoms may move.
    """
    places = _turned(places, None)
    on_grid, step = _on_grid(places)
    middles = (on_grid[bonds[0]] + on_grid[bonds[1]]) / 2
    gaps = abs(_gaps(step * np.concatenate([on_grid, middles])))
    if gaps.min() >= _TANGLED and gaps[: len(places), : len(places)].min() >= _CROWDED:
        return on_grid
    if not nudge:
        return None
    on_grid, step = _on_grid(_spread(places))
    return on_grid if abs(_gaps(step * on_grid)).min() >= _CROWDED else None
