"""Where a molecule's atoms go in its drawing. A place is a complex number, x + iy."""

from collections.abc import Iterator

import numpy as np
from rdkit import Chem
from rdkit.Chem import rdCoordGen, rdDepictor

_GRID = 255  # a coordinate takes one byte
_BOND_LENGTH = 1.5  # RDKit's

# Distances between atoms, in bond lengths.
_CROWDED = 0.4
_COMFORTABLE = 0.6
_SPREADING_STEPS = 8


def layouts(molecule: Chem.Mol) -> Iterator[tuple[Chem.Mol, np.ndarray]]:
    """Yield copies of the molecule in which no atoms are crowded, and their places on the grid.

    The quickest comes first: CoordGen untangles more, but takes five times as long.
    """
    bonds = Chem.GetAdjacencyMatrix(molecule).nonzero()
    for lay_out, spread in (
        (rdDepictor.Compute2DCoords, False),
        (rdCoordGen.AddCoords, True),
        (rdDepictor.Compute2DCoords, True),
    ):
        lay_out(drawn := Chem.Mol(molecule))
        conformer = drawn.GetConformer()
        x, y, _ = conformer.GetPositions().T
        places = (x + 1j * y) / _usual_length(x + 1j * y, bonds)
        on_grid, step = _on_grid(_spread(places) if spread else places)
        places = on_grid * step
        if abs(_gaps(places)).min() >= _CROWDED:
            # Wedges must suit the places as they are drawn, after rounding.
            xyz = np.column_stack([places.real, places.imag, np.zeros(len(places))])
            conformer.SetPositions(_BOND_LENGTH * xyz)
            yield drawn, on_grid


def _usual_length(places: np.ndarray, bonds: tuple[np.ndarray, ...]) -> float:
    lengths = np.sort(abs(places[bonds[0]] - places[bonds[1]]))
    return float(lengths[len(lengths) // 2]) if len(lengths) else 1.0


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
    places = places - (places.real.min() + 1j * places.imag.min())
    step = max(places.real.max(), places.imag.max(), 2) / _GRID
    return np.round(places / step), step
