"""The part of a map that a picture shows, and the lattices that its rows are counted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from salsa_dr.analysis.maps.map_rows import MapRows, Piece
from salsa_dr.errors import InputError

DENSITY_BINS = 400
_CELLS_ACROSS = {1: 120, 2: 240, 3: 48}
_CELL_IN_BLURS = 1 / 0.6


@dataclass(frozen=True)
class Bins:
    """Boxes of the sides `steps`, `shape` of them along the axes, from the corner `low`."""

    low: np.ndarray
    steps: np.ndarray
    shape: tuple[int, ...]

    def places(self, columns: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each row's box along each axis."""
        along = zip(columns, self.low, self.steps, self.shape, strict=True)
        return [
            ((values - low) * (1 / step)).astype(np.int32).clip(0, size - 1)
            for values, low, step, size in along
        ]

    def numbers(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's box as one number."""
        numbers, *others = self.places(columns)
        for places, size in zip(others, self.shape[1:], strict=True):
            numbers = numbers * size + places
        return numbers


@dataclass(frozen=True)
class View:
    """The extent along each of the map's chosen `axes`, and the spacing of its nodes if any.

    A view that is `cropped` leaves out the rows beyond it.
    """

    axes: tuple[int, ...]
    low: np.ndarray
    high: np.ndarray
    spacings: np.ndarray | None = None
    n_grid_axes: int = 0
    cropped: bool = False

    @classmethod
    def around(cls, layers: Sequence[MapRows], axes: tuple[int, ...]) -> "View":
        """Fit a grid of nodes in; or else all the rows, with a margin."""
        if view := cls.of_nodes(layers[0], axes):
            return view
        ends = [
            one for layer in layers for one in layer.map(partial(_ends, axes), title="Measuring")
        ]
        return cls.between(np.min(ends, axis=0)[0], np.max(ends, axis=0)[1], axes)

    @classmethod
    def of_nodes(cls, placed: MapRows, axes: tuple[int, ...]) -> "View | None":
        """Return the view of a map's grid of nodes, if it has one."""
        nodes = getattr(placed.model, "latent_nodes_", None)
        if nodes is None or nodes.shape[1] != len(placed.axes):
            return None
        nodes = nodes[:, axes]
        gaps = [np.diff(np.unique(axis.round(9))) for axis in nodes.T]
        if not all(map(len, gaps)):
            return None
        steps = np.array([gap.min() for gap in gaps])
        low, high = nodes.min(axis=0) - steps, nodes.max(axis=0) + steps
        return cls(axes, low, high, steps, len(placed.axes))

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray, axes: tuple[int, ...]) -> "View":
        """Return the view of rows that reach from `low` to `high`, with a margin."""
        span = (high - low).max() or 1.0
        margins = np.maximum(0.05 * span, (0.4 * span - (high - low)) / 2)  # for a flat axis too
        return cls(axes, low - margins, high + margins)

    @classmethod
    def within(cls, box: Sequence[float], axes: tuple[int, ...]) -> "View":
        """Crop the map to a low and a high end for each axis in turn."""
        try:
            low, high = np.array(box, float).reshape(len(axes), 2).T
        except (TypeError, ValueError):
            low = high = np.zeros(1)
        if not (np.isfinite([low, high]).all() and (low < high).all()):
            example = ",".join(["0,1"] * len(axes))
            raise InputError(
                f"The crop is a low and a high end for each axis in turn, such as {example}, or "
                f"the word marked; not {box!r}."
            )
        return cls(axes, low, high, cropped=True)

    def closing_in(self, places: np.ndarray) -> "View":
        """Crop this view to a square around some places, with room for their surroundings."""
        low, high = places.min(axis=0), places.max(axis=0)
        half = max(0.65 * (high - low).max(), 0.02 * self.span)
        return View(self.axes, (low + high) / 2 - half, (low + high) / 2 + half, cropped=True)

    def shows(self, places: np.ndarray) -> np.ndarray:
        """Tell which places, whose last axis has the view's coordinates, lie in it."""
        return np.asarray(((places >= self.low) & (places <= self.high)).all(axis=-1))

    @property
    def span(self) -> float:
        return float((self.high - self.low).max())

    def columns(self, coordinates: np.ndarray) -> list[np.ndarray]:
        return [coordinates[:, axis].astype(np.float64) for axis in self.axes]

    def cells(self) -> tuple[Bins, tuple[int, ...]]:
        """Return boxes smaller than a marker, and how many of them may be merged along an axis.

        On a grid, a node stands in the middle of its box however they are merged.
        """
        finest = self.span / _CELLS_ACROSS[len(self.axes)]
        if self.spacings is None:
            low, steps, factors = self.low, np.full(len(self.axes), finest), (1, 2, 3, 4)
        else:
            parts = 3 ** int(max(0, np.log(self.spacings.min() / finest) / np.log(3)))
            low, steps = self.low + self.spacings / 2, self.spacings / parts
            factors = (1, 3, 9, 27)
        return Bins(low, steps, tuple(np.ceil((self.high - low) / steps).astype(int))), factors

    def scan(
        self, placed: MapRows, planes: Sequence[Sequence[int]], rows: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return a histogram of all rows over each plane, and the coordinates of the sorted `rows`.

        A plane is one or two of the view's axes. It takes one pass.
        """
        histograms = [np.zeros([DENSITY_BINS] * len(plane), np.int64) for plane in planes]
        points = []
        for parts, some_points in placed.map(partial(self._scan_piece, planes, rows)):
            histograms = [*map(np.add, histograms, parts)]
            points.append(some_points)
        return histograms, np.concatenate(points, dtype=np.float64)

    def _scan_piece(
        self, planes: Sequence[Sequence[int]], rows: np.ndarray, piece: Piece
    ) -> tuple[list[np.ndarray], np.ndarray]:
        first_row, coordinates, _ = piece
        start, stop = np.searchsorted(rows, [first_row, first_row + len(coordinates)])
        bins = Bins(
            self.low, (self.high - self.low) / DENSITY_BINS, (DENSITY_BINS,) * len(self.axes)
        )
        points = coordinates[rows[start:stop] - first_row][:, self.axes]
        if self.cropped:
            coordinates = coordinates[self.shows(coordinates[:, self.axes])]
            points = points[self.shows(points)]
        places = bins.places(self.columns(coordinates)) if planes else []
        histograms = [_histogram([places[axis] for axis in plane]) for plane in planes]
        return histograms, points

    def density(self, counts: np.ndarray, along: Sequence[int]) -> tuple[np.ndarray, str]:
        """Blur a histogram over some of the view's axes. Returns it, and what its unit is.

        Rows gather at a grid's nodes, so there it is blurred over about one node's cell.
        """
        along = list(along)
        if self.spacings is None:
            # On a plane, islands of analogues would run together under the blur that suits a line.
            blur = (0.2 if len(along) == 1 else 0.08) * counts.sum() ** -0.25
            side = float(f"{self.span * max(0.003, blur):.1g}")
            sides, unit = np.full(len(along), side), " x ".join([f"{side:g}"] * len(along))
        else:
            sides = self.spacings[along]
            unit = "node" if len(along) == self.n_grid_axes else "stack of nodes"
        sides = sides * DENSITY_BINS / (self.high - self.low)[along]
        smooth = gaussian_filter(counts.astype(float), sides / _CELL_IN_BLURS)
        return smooth * sides.prod(), f"rows per {unit}"


def _ends(axes: tuple[int, ...], piece: Piece) -> np.ndarray:
    chosen = [piece.coordinates[:, axis] for axis in axes]
    return np.array([[one.min() for one in chosen], [one.max() for one in chosen]], float)


def _histogram(places: Sequence[np.ndarray]) -> np.ndarray:
    """Count rows, given their bins along one axis or two."""
    numbers = places[0] if len(places) == 1 else places[0] * DENSITY_BINS + places[1]
    counts = np.bincount(numbers, minlength=DENSITY_BINS ** len(places)).astype(np.int32)
    return counts.reshape([DENSITY_BINS] * len(places))
