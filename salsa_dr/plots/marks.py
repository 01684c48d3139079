"""Drawing spots with Matplotlib: pies for classes, and mean colours for numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import Colormap, LogNorm, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.ticker import LogLocator, StrMethodFormatter

from salsa_dr.io.values.measurements import bound_kinds
from salsa_dr.plots.coloring import MISSING, Coloring
from salsa_dr.plots.figures import literal
from salsa_dr.plots.legend import legend_entry, open_ends
from salsa_dr.plots.spots import Spots, SpotSizes

SCALE = "viridis"
_MOST_VECTORS = 3000  # more markers than these are rasterized
_RARE = 0.2  # of the commonest class's rows
_VISIBLE_AREA = 3.4**2  # a squared diameter in points
_ENLARGED_INK = 0.12  # the most that enlarging may give one class, as a share of all spots' area
# The marker and the words for each kind of mean that `bound_kinds` tells apart.
_BOUNDS = {1: ("^", "at least"), -1: ("v", "at most"), 2: ("D", "bounds on both sides")}


@dataclass(frozen=True)
class Painter:
    """Draws the spots of all coloured layers on one scale, whose ends for numbers are `span`."""

    ax: Axes
    coloring: Coloring
    sizes: SpotSizes
    span: tuple[float, float]
    scale: Colormap

    def draw(self, spots: Spots, outlined: bool = False, **style: Any) -> None:
        """Rare classes go on top, larger spots underneath, and rows without a value under those."""
        paint: Callable[..., PathCollection] = partial(scatter, self.ax, **style)
        known = self.known_rows(spots)
        if (gaps := known < spots.counts).any():
            areas = self.sizes.areas(spots.counts[gaps])
            paint(spots.positions[gaps], areas, color=MISSING, label="missing")
        order = np.random.default_rng(0).permutation(np.flatnonzero(known))
        order = order[np.argsort(-known[order], kind="stable")]
        positions, tallies, known = spots.positions[order], spots.tallies[order], known[order]
        areas = self.sizes.areas(known)
        if outlined:
            paint(positions, (np.sqrt(areas) + 1.2) ** 2, color="black")
        paint = partial(paint, label="coloured")
        if not self.coloring.classes:
            means, kinds = self.in_data_units(means_of(tallies)), bounds_of(tallies)
            areas[np.abs(kinds) == 1] *= 2  # a triangle fills less of its square
            drawn = paint(positions, areas, c=means, cmap=self.scale, norm=self._norm())
            if kinds.any():
                drawn.set_paths([*map(_outline, kinds)])
            return
        spot, label = np.nonzero(tallies)
        shares = tallies[spot, label] / known[spot]
        ends = tallies.cumsum(axis=1)[spot, label] / known[spot]
        starts = ends - shares
        colors = to_rgba_array(self.coloring.colors)[label]
        totals, places, areas = tallies.sum(axis=0), positions[spot], areas[spot]
        least = _least_areas(totals, label, (areas * shares).sum())[label]
        # In three dimensions, a spot's classes stand side by side, each as large as its share.
        n_axes = positions.shape[1]
        is_dot = (areas * shares < least) | (n_axes == 3)
        angles = np.pi * (starts + ends)
        aside = np.column_stack([np.sin(angles), np.cos(angles), np.cos(angles)])[:, :n_axes]
        reach = (0.6 if n_axes == 3 else 0.3) * np.sqrt(areas) * (1 - shares) * is_dot
        places = places + aside * reach[:, None] / self.sizes.map_unit
        areas = np.where(is_dot, np.maximum(areas * shares, least), areas)
        starts, ends = np.where(is_dot, 0, starts), np.where(is_dot, 1, ends)
        order = np.argsort(np.where(least > 0, -totals[label], -np.inf), kind="stable")
        drawn = paint(places[order], areas[order], color=colors[order])
        if n_axes == 2:
            drawn.set_paths([*map(_wedge, starts[order].round(3), ends[order].round(3))])

    def known_rows(self, spots: Spots) -> np.ndarray:
        """Return how many of each spot's rows have a value."""
        return spots.tallies.sum(axis=1) if self.coloring.classes else spots.tallies[:, 0]

    def in_data_units(self, values: np.ndarray) -> np.ndarray:
        """Undo the logarithm that a log scale's values were averaged in."""
        return 10.0**values if self.coloring.log else values

    def _norm(self) -> Normalize:
        return (LogNorm if self.coloring.log else Normalize)(
            *self.in_data_units(np.array(self.span))
        )

    def color_bar(
        self, means: np.ndarray, stacked: bool
    ) -> tuple[ScalarMappable, dict[str, object]]:
        """Return the colour scale and the options of its bar. `stacked` spots have many rows."""
        label = literal(self.coloring.label, 60)
        if stacked:
            label += ",\n" if len(label) > 12 else ", "
            label += "geometric mean" if self.coloring.log else "mean"
        options: dict[str, object] = {"label": label, "extend": open_ends(means, *self.span)}
        decades = self.span[1] - self.span[0]
        if self.coloring.log and decades < 2.5:
            options["ticks"] = LogLocator(subs=(1, 2, 5) if decades > 0.7 else "all")
            options["format"] = StrMethodFormatter("{x:g}")
        return ScalarMappable(self._norm(), self.scale), options


def _least_areas(totals: np.ndarray, labels: np.ndarray, ink: float) -> np.ndarray:
    """Return the area to which each class's slices are enlarged, which is 0 unless it is rare.

    A rare class that is found in many spots is enlarged less, or it would seem to fill the map.
    """
    n_slices = np.bincount(labels, minlength=len(totals)).clip(min=1)
    is_rare = totals < _RARE * totals.max(initial=0)
    return is_rare * np.minimum(_VISIBLE_AREA, _ENLARGED_INK * ink / n_slices)


def scatter(
    ax: Axes, positions: np.ndarray, areas: np.ndarray | float, **style: Any
) -> PathCollection:
    """Draw markers without edges or shading, in two or three dimensions."""
    style = {"linewidths": 0, "rasterized": len(positions) > _MOST_VECTORS} | style
    if ax.name == "3d":
        style["depthshade"] = False
    return ax.scatter(*positions.T, s=areas, **style)  # type: ignore[misc]


def means_of(tallies: np.ndarray) -> np.ndarray:
    """Return the mean value of spots that have any."""
    return tallies[:, 1] / tallies[:, 0]


def bounds_of(tallies: np.ndarray) -> np.ndarray:
    """Return which spots' means are bounds, as `bound_kinds` numbers them."""
    return bound_kinds(tallies[:, 2] > 0, tallies[:, 3] > 0)


def bound_entries(kinds: np.ndarray) -> list[Line2D]:
    """Return a legend's entries for the kinds of bound that occur."""
    present = (look for kind, look in _BOUNDS.items() if kind in kinds)
    return [legend_entry(words, "#555555", marker=marker) for marker, words in present]


def mark_bounds(ax: Axes, positions: np.ndarray, kinds: np.ndarray) -> None:
    """Mark the places whose mean is a bound."""
    look = {"color": "#555555", "edgecolors": "white", "linewidths": 0.5}
    for kind in _BOUNDS.keys() & set(kinds.tolist()):
        scatter(ax, positions[kinds == kind], 14, marker=_BOUNDS[kind][0], **look)


@lru_cache
def _outline(kind: int) -> Path:
    marker = MarkerStyle(_BOUNDS[kind][0] if kind else "o")
    return marker.get_path().transformed(marker.get_transform())


@lru_cache(4096)
def _wedge(start: float, end: float) -> Path:
    """Return a slice of a marker of diameter 1, clockwise from the top, given shares of a turn."""
    whole = end - start > 1 - 1e-6
    angles = 2 * np.pi * np.linspace(start, end, 2 + int(36 * (end - start)))
    rim = np.column_stack([np.sin(angles), np.cos(angles)]) / 2
    return Path(rim if whole else np.vstack([[0, 0], rim, [0, 0]]), closed=True)
