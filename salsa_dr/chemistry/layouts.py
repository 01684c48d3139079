"""Where a molecule's atoms go in its drawing. A place is a complex number, x + iy."""

from collections.abc import Callable, Iterator

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdCoordGen, rdDepictor

_GRID = 255  # a coordinate takes one byte
_BOND_LENGTH = 1.5  # RDKit's

# Distances in a drawing, in bond lengths.
_TANGLED = 0.15
_CROWDED = 0.4
_COMFORTABLE = 0.6
_SPREADING_STEPS = 8


def layouts(molecule: Chem.Mol) -> Iterator[tuple[Chem.Mol, np.ndarray]]:
    """Yield copies of the molecule in which no atoms are crowded, and their places on the grid."""
    for drawn, places in _candidates(molecule):
        on_grid, step = _on_grid(places)
        rounded = on_grid * step
        if abs(_gaps(rounded)).min() >= _CROWDED:
            # Wedges must suit the places as they are drawn, after rounding.
            xyz = np.column_stack([rounded.real, rounded.imag, np.zeros(len(rounded))])
            drawn.GetConformer().SetPositions(_BOND_LENGTH * xyz)
            yield drawn, on_grid


def _candidates(molecule: Chem.Mol) -> Iterator[tuple[Chem.Mol, np.ndarray]]:
    """Yield RDKit's layout if it is clean. CoordGen takes five times as long, so it waits."""
    bonds = np.triu(Chem.GetAdjacencyMatrix(molecule)).nonzero()

    def laid_out(method: Callable[[Chem.Mol], object]) -> tuple[Chem.Mol, np.ndarray]:
        drawn = Chem.Mol(molecule)
        method(drawn)
        places = drawn.GetConformer().GetPositions() @ (1, 1j, 0)
        lengths = np.sort(abs(places[bonds[0]] - places[bonds[1]]))
        return drawn, places / (lengths[len(lengths) // 2] if len(lengths) else _BOND_LENGTH)

    def distances(places: np.ndarray) -> np.ndarray:
        """Count the middles of bonds too, since a bond that lies on another can hide a ring."""
        middles = (places[bonds[0]] + places[bonds[1]]) / 2
        return abs(_gaps(np.concatenate([places, middles])))

    def clutter(layout: tuple[Chem.Mol, np.ndarray]) -> float:
        return float((_CROWDED - distances(layout[1])).clip(min=0).sum())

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


def _on_grid(places: np.ndarray) -> tuple[np.ndarray, float]:
    """Return places as whole numbers that fill the grid, and the length of the grid's step."""
    if np.ptp(places.imag) > np.ptp(places.real):
        places = places * 1j  # a quarter turn, since the page's cards are wide
    places = places - (places.real.min() + 1j * places.imag.min())
    step = max(places.real.max(), places.imag.max(), 2) / _GRID
    return np.round(places / step), step
