"""All of a map's rows as a few thousand spots, so that no row hides another.

Rows that would share a marker become one spot, which knows their number and their classes' shares
or their mean value. On a GTM of fingerprints, nearly all rows are stacked on its nodes.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.io.values.measurements import Census
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.view import Bins, View
from salsa_dr.storage.records import Column

_STACKED = 0.75  # the share of rows on nodes above which each node gets one spot
_MOST_SPOTS = {1: 400, 2: 6000, 3: 4000}
_MOST_WITHOUT_GRID = 60_000  # in two dimensions, where fewer would hide the shapes of islands
_CHOSEN = "\0chosen"  # what the column of the chosen rows is called, beside that of the colour


@dataclass(frozen=True)
class Spots:
    """Groups of rows, each within a box of the side `side`.

    Attributes
    ----------
    positions : (n_spots, n_axes), the mean of their rows'
    counts : their rows
    tallies : the rows of each class; or for numbers, the rows that have one, their sum, and the
        rows whose truth lies above and below their number
    census : what the cells held
    """

    positions: np.ndarray
    counts: np.ndarray
    tallies: np.ndarray
    side: float
    census: Census


def gather_spots(
    placed: MapRows, view: View, coloring: Coloring | None, chosen: Column | None = None
) -> Spots:
    """Make one pass over the rows; or over those that have a cell in the column `chosen`."""
    lattice, factors = view.cells()
    n_axes = len(view.axes)
    columns, n_tallies = {}, 0
    if coloring:
        columns = {coloring.name: placed.qualified(coloring.name)}
        n_tallies = len(coloring.colors) if coloring.classes else 4
    if chosen is not None:
        columns[_CHOSEN] = chosen
    # Each box has its number of rows, the sums of their coordinates, and their tallies.
    sums, census = np.zeros((np.prod(lattice.shape), 1 + n_axes + n_tallies)), Census()
    for boxes, part, counted in placed.map(partial(_sum_piece, view, lattice, coloring), columns):
        sums[boxes] += part
        census += counted
    filled = np.flatnonzero(sums[:, 0])
    most = _MOST_WITHOUT_GRID if n_axes == 2 and view.spacings is None else _MOST_SPOTS[n_axes]
    sums, places = sums[filled], np.array(np.unravel_index(filled, lattice.shape))
    if view.spacings is not None:  # a few strays beside the nodes would cover the stacks on them
        parts = round(view.spacings[0] / lattice.steps[0])
        on_nodes = (places % parts == parts // 2).all(axis=0)
        if sums[on_nodes, 0].sum() > _STACKED * sums[:, 0].sum():
            factors = (parts, 3 * parts)
    for factor in factors:
        boxes = np.ravel_multi_index(tuple(places // factor), lattice.shape)
        distinct, spots = np.unique(boxes, return_inverse=True)
        if len(distinct) <= most:
            break
    sums, side = _added(sums, spots), factor * lattice.steps.min()
    if n_axes > 1:
        sums = _added(sums, _partners(sums[:, 1 : 1 + n_axes] / sums[:, :1], 0.5 * side))
    counts, positions, tallies = np.split(sums, [1, 1 + n_axes], axis=1)
    return Spots(positions / counts, counts[:, 0], tallies, side, census)


def _added(sums: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in sums.T])


def _partners(positions: np.ndarray, reach: float) -> np.ndarray:
    """Group the spots that only the edge of a box has parted."""
    leaders = np.arange(len(positions))
    led: set[int] = set()
    for first, second in sorted(KDTree(positions).query_pairs(reach)):
        if not {first, second} & led:
            leaders[second] = first
            led.add(second)
    return np.unique(leaders, return_inverse=True)[1]


def _sum_piece(
    view: View, lattice: Bins, coloring: Coloring | None, piece: Piece
) -> tuple[np.ndarray, np.ndarray, Census]:
    """Return the boxes that a piece's rows lie in, their sums, and what the cells held."""
    coordinates, cells = piece.coordinates, piece.cells
    if view.cropped or _CHOSEN in cells:
        kept = view.shows(coordinates[:, view.axes])
        if _CHOSEN in cells:
            kept &= np.asarray(cells[_CHOSEN].is_valid())
        coordinates, cells = coordinates[kept], {n: one.filter(kept) for n, one in cells.items()}
    columns = view.columns(coordinates)
    boxes = lattice.numbers(columns)
    counts = np.bincount(boxes)
    taken, census = np.flatnonzero(counts), Census()
    spots = (np.cumsum(counts > 0) - 1)[boxes]
    sums = [counts[taken], *(np.bincount(spots, column) for column in columns)]
    if coloring:
        values, relations, census = coloring.encode(cells[coloring.name])
        known = ~np.isnan(values)
        spots, values = spots[known], values[known]
        if coloring.classes:
            pairs, width = values.astype(np.intp) * len(taken) + spots, len(coloring.colors)
            sums += [*np.bincount(pairs, minlength=width * len(taken)).reshape(width, len(taken))]
        else:
            sums += [np.bincount(spots, weights, len(taken)) for weights in (None, values)]
            sides = relations[known] > 0, relations[known] < 0
            sums += [np.bincount(spots[side], minlength=len(taken)) for side in sides]
    return taken, np.column_stack(sums), census


@dataclass(frozen=True)
class SpotSizes:
    """A spot's diameter, from `least` for one row to at most `most` for `largest` rows.

    Area is in proportion to the rows where that fits, and else to a power of them.
    """

    least: float
    most: float
    largest: float
    map_unit: float  # the points that one unit of the map is long

    def areas(self, counts: np.ndarray | int) -> np.ndarray:
        """Return squared diameters, as Matplotlib's `scatter` takes them."""
        power = min(1, 2 * np.log(self.most / self.least) / np.log(max(2, self.largest)))
        return self.least**2 * np.asarray(counts, float) ** power

    def examples(self) -> list[int]:
        """Return a few round counts for a legend; none if no rows are stacked."""
        if self.largest < 2:
            return []
        unit = 10 ** int(np.log10(self.largest))
        top = int(self.largest // unit * unit)
        middle = 10 ** round(np.log10(top) / 2)
        return sorted({1, middle, top})
