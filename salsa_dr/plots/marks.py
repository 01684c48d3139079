"""Drawing spots with Matplotlib: pies for classes, and mean colours for numbers."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.ticker import LogLocator, StrMethodFormatter

from salsa_dr.analysis.values.measurements import bound_kinds
from salsa_dr.plots.coloring import MISSING, Colouring
from salsa_dr.plots.figures import literal
from salsa_dr.plots.keys import key
from salsa_dr.plots.spots import Sizes, Spots

SCALE = "viridis"
_MOST_VECTORS = 3000
# The marker and the words for each kind of mean that `bound_kinds` tells apart.
_BOUNDS = {1: ("^", "at least"), -1: ("v", "at most"), 2: ("D", "bounds on both sides")}


@dataclass(frozen=True)
class Painter:
    """Draws the spots of all coloured layers on one scale. `span` is its ends, for numbers."""

    ax: Any
    colouring: Colouring
    sizes: Sizes
    span: tuple[float, float]
    unit: float  # points in one unit of the map

    def draw(self, spots: Spots, outlined: bool, **style: Any) -> None:
        """Larger spots go underneath, and rows without a value under those."""
        known = known_rows(spots, self.colouring)
        if (gaps := known < spots.counts).any():
            areas = self.sizes.areas(spots.counts[gaps])
            self._scatter(spots.positions[gaps], areas, color=MISSING, label="missing", **style)
        order = np.random.default_rng(0).permutation(np.flatnonzero(known))
        order = order[np.argsort(-known[order], kind="stable")]
        positions, areas = spots.positions[order], self.sizes.areas(known[order])
        if outlined:
            self._scatter(positions, (np.sqrt(areas) + 1.2) ** 2, color="black", **style)
        tallies, style["label"] = spots.tallies[order], "coloured"
        if not self.colouring.classes:
            means = self._in_units(tallies[:, 1] / tallies[:, 0])
            kinds = kinds_of(tallies)
            areas = np.where(
                np.abs(kinds) == 1, 2 * areas, areas
            )  # a triangle fills less of its square
            drawn = self._scatter(positions, areas, c=means, cmap=SCALE, norm=self._norm(), **style)
            if kinds.any():
                drawn.set_paths([*map(_outline, kinds)])
            return
        spot, kind = np.nonzero(tallies)
        ends = (tallies.cumsum(axis=1) / known[order, None])[spot, kind]
        starts = ends - tallies[spot, kind] / known[order][spot]
        style["color"] = to_rgba_array(self.colouring.colours)[kind]
        if positions.shape[1] == 2:
            drawn = self._scatter(positions[spot], areas[spot], **style)
            drawn.set_paths([*map(_wedge, starts.round(6), ends.round(6))])
            return
        # In depth, a stack's classes stand side by side, each as large as its share.
        angles, shares = np.pi * (starts + ends), ends - starts
        reach = np.sqrt(areas[spot]) / self.unit * (1 - shares)
        aside = np.column_stack([np.sin(angles), np.cos(angles), np.cos(angles)]) * 0.6
        self._scatter(positions[spot] + aside * reach[:, None], areas[spot] * shares, **style)

    def _scatter(self, positions: np.ndarray, areas: np.ndarray, **style: Any) -> Any:
        return scatter(self.ax, positions, s=areas, **style)

    def _in_units(self, values: Any) -> Any:
        return 10.0 ** np.asarray(values) if self.colouring.log else values

    def _norm(self) -> Normalize:
        return (LogNorm if self.colouring.log else Normalize)(*self._in_units(self.span))

    def scale(self, means: np.ndarray, stacked: bool) -> tuple[Any, dict[str, Any]]:
        """Return the colour scale, and the options of its bar."""
        below, above = (means < self.span[0]).any(), (means > self.span[1]).any()
        mean = "geometric mean" if self.colouring.log else "mean"
        name = literal(self.colouring.label, 60)
        options: dict[str, Any] = {
            "label": name + ("\n" if len(name) > 12 else " ") + f"({mean})" if stacked else name,
            "extend": ("neither", "min", "max", "both")[below + 2 * int(above)],
        }
        if self.colouring.log and (decades := self.span[1] - self.span[0]) < 2.5:
            ticks = LogLocator(subs=(1, 2, 5) if decades > 0.7 else "all")
            options |= {"ticks": ticks, "format": StrMethodFormatter("{x:g}")}
        return ScalarMappable(self._norm(), colormaps[SCALE]), options


def scatter(ax: Any, positions: np.ndarray, **style: Any) -> Any:
    style = {"linewidths": 0, "rasterized": len(positions) > _MOST_VECTORS} | style
    return ax.scatter(*positions.T, **style, **({"depthshade": False} if ax.name == "3d" else {}))


def known_rows(spots: Spots, colouring: Colouring) -> np.ndarray:
    """Return how many of each spot's rows have a value."""
    return spots.tallies.sum(axis=1) if colouring.classes else spots.tallies[:, 0]


def kinds_of(tallies: np.ndarray) -> np.ndarray:
    """Return which spots' means are bounds, as `bound_kinds` numbers them."""
    return bound_kinds(tallies[:, 2] > 0, tallies[:, 3] > 0)


def bound_keys(kinds: np.ndarray) -> list[Line2D]:
    """Return a legend's entries for the kinds of bound that occur."""
    present = (look for kind, look in _BOUNDS.items() if kind in kinds)
    return [key(words, "#555555", marker=marker) for marker, words in present]


def mark_bounds(ax: Any, positions: np.ndarray, kinds: np.ndarray) -> list[Line2D]:
    """Mark the places whose mean is a bound, and return the legend's entries."""
    look = {"s": 14, "color": "#555555", "edgecolors": "white", "linewidths": 0.5}
    for kind in _BOUNDS.keys() & set(kinds.tolist()):
        scatter(ax, positions[kinds == kind], marker=_BOUNDS[kind][0], **look)
    return bound_keys(kinds)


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
