"""A scene's rows, reduced to what a figure draws: spots, or a histogram and a sample."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.plots.scene import Scene
from salsa_dr.plots.spots import Spots, gather_spots
from salsa_dr.plots.view import DENSITY_BINS, View, histogram

MOST_POINTS = 30_000
MOST_LABELLED = 60
_FEWEST_FOR_DENSITY = 2000  # on a map without a grid


@dataclass
class Layer:
    """A set of rows as spots, or else as a histogram of all and a sample of points."""

    name: str
    n_rows: int
    coloured: bool = False
    spots: Spots | None = None
    counts: np.ndarray | None = None
    points: np.ndarray | None = None


def read_layers(scene: Scene, view: View) -> list[Layer]:
    """Make one pass over each layer's rows."""
    colouring, layers = scene.colouring, []
    for number, placed in enumerate(scene.layers):
        coloured = colouring is not None and placed.has_column(colouring.name)
        layers.append(layer := Layer(placed.name, len(placed), coloured))
        crowded = view.spacings is not None or len(placed) >= _FEWEST_FOR_DENSITY
        if number or coloured or not {1: True, 2: crowded, 3: False}[len(view.axes)]:
            layer.spots = gather_spots(placed, view, colouring if coloured else None)
        else:
            layer.counts, layer.points = _density_and_points(placed, view)
    return layers


def _density_and_points(placed: MapRows, view: View) -> tuple[np.ndarray, np.ndarray]:
    shown = np.linspace(0, len(placed) - 1, min(len(placed), MOST_POINTS)).round().astype(np.int64)
    counts, points = np.zeros([DENSITY_BINS] * len(view.axes), np.int64), []
    for part, some in placed.map(partial(_count_piece, view, shown)):
        counts += part
        points.append(some)
    return counts, np.concatenate(points)


def _count_piece(
    view: View, shown: np.ndarray, first_row: int, coordinates: np.ndarray, _: Any
) -> tuple[np.ndarray, np.ndarray]:
    inside = shown[slice(*np.searchsorted(shown, [first_row, first_row + len(coordinates)]))]
    counts = histogram(view.bins().places(view.columns(coordinates)))
    return counts, coordinates[inside - first_row][:, view.axes]


def labels_of(placed: MapRows, view: View) -> dict[tuple[float, ...], str]:
    """Name the rows of a small map. Those at one place share a label."""
    labelled = len(placed) <= MOST_LABELLED and placed.ids.type == "text"
    if not labelled or view.spacings is not None or len(view.axes) == 1:
        return {}
    stacks: dict[tuple[float, ...], list[str]] = {}
    for position, name in zip(placed.coordinates[:][:, view.axes], placed.ids, strict=True):
        stacks.setdefault(tuple(position), []).append(name[:24])
    return {at: ", ".join(names[:2]) + ", …" * (len(names) > 2) for at, names in stacks.items()}
