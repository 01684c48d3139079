"""Drawings by chematic, for ordinary molecules. Runs only in supervised subprocesses.

It lays a molecule out several times as fast as RDKit. Whatever is in doubt is left to RDKit, which
costs only time.
"""

import re

import chematic
import numpy as np

from salsa_dr.chemistry import depiction
from salsa_dr.chemistry.depiction import MOST_ATOMS, Mark

# No isotopes, hydrogen atoms, dative bonds, extensions, or stereocentres other than carbon.
_SPELLING = re.compile(
    r"""(?: [-=\#/\\.%()0-9CNOSPFIBlrcnos]
          | \[ (?: C@@?H? | (?!H)[A-Za-z][a-z]?H?\d?[-+]?\d? ) \]
    )+""",
    re.VERBOSE,
)

# The valences of an atom without unpaired electrons, by its symbol and charge.
_VALENCES = {
    **{(symbol, 0): (4,) for symbol in ("C", "Si")},
    **{(symbol, 0): (1,) for symbol in ("F", "Cl", "Br", "I")},
    **{(symbol, -1): (0,) for symbol in ("F", "Cl", "Br", "I")},
    **{(symbol, 1): (0,) for symbol in ("Li", "Na", "K")},
    ("B", 0): (3,),
    ("C", -1): (3,),
    ("N", 0): (3,),
    ("N", 1): (4,),
    ("N", -1): (2,),
    ("O", 0): (2,),
    ("O", 1): (3,),
    ("O", -1): (1,),
    ("P", 0): (3, 5),
    ("P", 1): (4,),
    ("S", 0): (2, 4, 6),
    ("S", 1): (3,),
    ("S", -1): (1,),
    ("Se", 0): (2,),
}

# A mol block's bond, by its columns for order and stereo, as a mark and what it adds to a valence.
# An aromatic bond starts as a single one.
_AROMATIC = "  4  0"
_BONDS = {
    "  1  0": (Mark.SINGLE, 1),
    "  1  1": (Mark.WEDGE, 1),
    "  1  6": (Mark.HASHED_WEDGE, 1),
    "  2  0": (Mark.DOUBLE, 2),
    "  2  3": (Mark.CROSSED_DOUBLE, 2),
    "  3  0": (Mark.TRIPLE, 3),
    _AROMATIC: (Mark.SINGLE, 1),
}
_HEADER_LINES = 4
_LARGE = 45  # atoms; RDKit takes long to untangle more, and seldom does better


def by_chematic(smiles: str) -> bytes | None:
    """Return a drawing as `depiction.depict` does, or None if it would be unusual or crowded."""
    if len(smiles) > 4 * MOST_ATOMS or not _SPELLING.fullmatch(smiles):
        return None
    try:
        molecule = chematic.from_smiles(smiles)
        lines = molecule.to_mol_block(strict=True).splitlines()[_HEADER_LINES:]
    except ValueError:  # which includes stereochemistry that the layout would lose
        return None
    atoms = molecule.atom_table  # type: ignore[attr-defined]
    if len(atoms) > MOST_ATOMS or not (bonds := _kekule_bonds(atoms, lines[len(atoms) :])):
        return None
    if "@" in smiles and _wedges_a_ring(molecule, bonds):
        return None
    places = np.array(
        [complex(float(line[:10]), float(line[10:20])) for line in lines[: len(atoms)]]
    )
    # Moving atoms could change what a drawing says of stereochemistry.
    nudge = len(atoms) > _LARGE and not re.search(r"[@/\\]", smiles)
    ends = np.array(bonds).T[:2]
    on_grid = depiction.uncrowded_on_grid(places / depiction.BOND_LENGTH, ends, nudge)
    if on_grid is None:
        return None
    drawing = [len(atoms)]
    for place, (_, element, charge, _, hydrogens, *_) in zip(on_grid.tolist(), atoms, strict=True):
        drawing += (int(place.real), int(place.imag), element, hydrogens + 16 * (charge + 8))
    for bond in bonds:
        drawing += bond
    return bytes(drawing)


def _wedges_a_ring(molecule: chematic.Mol, bonds: list[list[int]]) -> bool:
    """Say whether a ring's bond is wedged, which can mislead."""
    rings = [set(ring) for ring in molecule.sssr_atom_rings]  # type: ignore[attr-defined]
    wedged = [bond[:2] for bond in bonds if bond[2] in (Mark.WEDGE, Mark.HASHED_WEDGE)]
    return any(ring.issuperset(ends) for ends in wedged for ring in rings)


def _kekule_bonds(atoms: list[tuple], lines: list[str]) -> list[list[int]] | None:
    """Return each bond's atoms and mark, if that gives every atom one of its usual valences."""
    valences = [hydrogens for _, _, _, _, hydrogens, _, _ in atoms]
    bonds, aromatic = [], []
    for line in lines:
        if line.startswith("M"):
            break
        if line[6:] not in _BONDS:
            return None
        first, second = int(line[:3]) - 1, int(line[3:6]) - 1
        mark, order = _BONDS[line[6:]]
        valences[first] += order
        valences[second] += order
        bonds.append([first, second, int(mark)])
        if line[6:] == _AROMATIC:
            aromatic.append(bonds[-1])

    lacking: dict[int, list[list[int]]] = {}  # the atoms that lack a double bond, and its choices
    for number, (symbol, _, charge, *_) in enumerate(atoms):
        usual = _VALENCES.get((symbol, charge), ())
        if valences[number] not in usual:
            if valences[number] + 1 not in usual:
                return None
            lacking[number] = []
    for bond in aromatic:
        if bond[0] in lacking and bond[1] in lacking:
            lacking[bond[0]].append(bond)
            lacking[bond[1]].append(bond)
    return bonds if _pair_off(lacking) else None


def _pair_off(lacking: dict[int, list[list[int]]]) -> bool:
    """Make one bond of each atom double, starting with the atom that has the fewest choices."""
    while lacking:
        if not (choices := min(lacking.values(), key=len)):
            return False
        chosen = choices[0]
        chosen[2] = int(Mark.DOUBLE)
        for atom in chosen[:2]:
            for bond in lacking.pop(atom):
                if (other := bond[0] + bond[1] - atom) in lacking:
                    lacking[other].remove(bond)
    return True
