"""Reducing a scene's rows to spots or a density, and drawing those on Matplotlib axes."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.io.values.measurements import Census
from salsa_dr.plots import marks
from salsa_dr.plots.coloring import MISSING, OTHER, Coloring
from salsa_dr.plots.figures import BLUE, literal, require_projection
from salsa_dr.plots.legend import Legend, legend_entry
from salsa_dr.plots.scene import OVERLAY_COLORS, Scene, evenly_spread
from salsa_dr.plots.spots import Spots, SpotSizes, gather_spots
from salsa_dr.plots.view import DENSITY_BINS, View

log = logging.getLogger(__name__)

MOST_POINTS = 30_000
MOST_LABELED = 60
_FEWEST_FOR_DENSITY = 2000  # on a map without a grid
_OVERLAY_MARKERS = "osD^vP"
_BLUES = colormaps["YlGnBu"](np.linspace(0.06, 1, 9))
_DENSITY = LinearSegmentedColormap.from_list("density", ["white", *_BLUES])
_BACKDROP = LinearSegmentedColormap.from_list("backdrop", ["white", "#a0a0a0"])


class Picture:
    """All that is to be drawn of a scene, which is small however many rows there are.

    Making one reads the rows, so do that as the driver. Layers are numbered as in the scene: 0 is
    the map's own rows, and the others are overlays.

    Attributes
    ----------
    plain, colored : dict of Spots
        The layers that lack the colour's column, and those that have it.
    histogram, points : ndarray or None
        The density of the map's own rows and a sample of them, where spots do not stand for them.
    """

    def __init__(self, scene: Scene) -> None:
        base = scene.layers[0]
        self.title, self.coloring = scene.title, scene.coloring
        self.view = View.around(scene.layers, scene.axes)
        self.axis_names = [base.axes[axis] for axis in scene.axes]
        self.n_rows, self.n_axes = len(base), len(scene.axes)
        self.layer_names = [layer.name for layer in scene.layers]
        self.has_overlays = len(scene.layers) > 1
        self.labels = _row_labels(base, self.view)
        self.plain: dict[int, Spots] = {}
        self.colored: dict[int, Spots] = {}
        self.histogram = self.points = None
        crowded = self.view.spacings is not None or len(base) >= _FEWEST_FOR_DENSITY
        shows_density = self.n_axes == 1 or (self.n_axes == 2 and crowded)
        for number, layer in enumerate(scene.layers):
            if self.coloring and layer.has_column(self.coloring.name):
                self.colored[number] = gather_spots(layer, self.view, self.coloring)
            elif number or not shows_density:
                self.plain[number] = gather_spots(layer, self.view, None)
            else:
                shown = evenly_spread(len(layer), MOST_POINTS)
                (self.histogram,), self.points = self.view.scan(layer, [range(self.n_axes)], shown)
        self.census = sum((spots.census for spots in self.colored.values()), Census())
        if self.coloring:
            self.census.require_one_scale(self.coloring.name)

    def draw(self, ax: Axes) -> None:
        require_projection(ax, self.n_axes)
        ax.set_title(literal(self.title))
        sizes, legend = self._sizes(ax), Legend()
        if self.histogram is not None:
            self._draw_density(ax, self.histogram, legend)
        if self.points is not None and self.n_axes == 2 and not self.has_overlays:
            area = np.clip(20_000 / len(self.points), 0.75, 12)
            marks.scatter(ax, self.points, area, color="#111111", alpha=0.5)
            if len(self.points) < self.n_rows:
                ax.set_title(f"{ax.get_title()} ({len(self.points):,} drawn as points)")
        for number in self.plain:
            self._draw_plain(ax, number, sizes, legend)
        if self.coloring:
            self._draw_colored(ax, self.coloring, sizes, legend)
        only_bars = self.n_axes == 1 and not self.has_overlays
        if not only_bars or (self.coloring and not self.coloring.classes):
            for count in sizes.examples():
                entry = legend_entry(
                    f"{count:,}", "#999999", markersize=np.sqrt(sizes.areas(count))
                )
                legend.entries["rows in a spot"].append(entry)
        for position, label in self.labels.items():
            ax.text(*position, f" {label}", fontsize=8, va="bottom", parse_math=False)  # type: ignore[call-arg, arg-type]
        for axis, name, *ends in zip(
            "xyz", self.axis_names, self.view.low, self.view.high, strict=False
        ):
            ax.set(**{f"{axis}lim": ends, f"{axis}label": name})
            getattr(ax, f"{axis}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if self.n_axes > 1:
            ax.set_aspect("equal")
        legend.draw(ax)

    def _sizes(self, ax: Axes) -> SpotSizes:
        """Choose the spots' diameters, so that they fill the axes and hardly overlap."""
        view, layers = self.view, [*self.plain.values(), *self.colored.values()]
        if not layers:
            return SpotSizes(1, 1, 1, 1)
        width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        room = {1: width, 2: [0.9 * width, 1.05 * height], 3: 0.6 * min(width, height)}[self.n_axes]
        unit = (room / (view.high - view.low)).min()
        n_spots = sum(len(spots.counts) for spots in layers)
        least = np.clip(0.5 * unit * view.span / np.sqrt(n_spots), 1.5, 5.5)
        side = unit * max(spots.side for spots in layers)
        most = 14.0 if n_spots < 2000 else max(1.4 * side, 2 * least)
        if view.spacings is not None and self.n_axes > 1:
            most = min(1.15 * unit * view.spacings.min(), 18 if self.n_axes == 2 else 16)
        largest = max(spots.counts.max() for spots in layers)
        if largest > 1:
            least = min(least, most / min(3.5, largest**0.3))
        return SpotSizes(least, most, largest, unit)

    @property
    def _headroom(self) -> float:
        """The share of a 1-D map's height that is left free for the overlays' lines."""
        return 0.08 * len(self.layer_names)

    def _draw_density(self, ax: Axes, histogram: np.ndarray, legend: Legend) -> None:
        view = self.view
        density, label = view.density(histogram, range(self.n_axes))
        if self.n_axes == 1:
            along = np.linspace(view.low[0], view.high[0], DENSITY_BINS)
            ax.fill_between(along, density, color=MISSING if self.has_overlays else BLUE, lw=0)
            ax.set(ylabel=label, ylim=(0, density.max() * (1 + self._headroom)))
            return
        norm = Normalize(0, np.quantile(density[density > 0], 0.999))
        extent = tuple(np.column_stack([view.low, view.high]).ravel())
        scale = _BACKDROP if self.has_overlays else _DENSITY
        image = ax.imshow(density.T, scale, norm, origin="lower", extent=extent)
        legend.bar = image, {"label": label, "extend": "max"}

    def _on_own_line(self, ax: Axes, number: int, spots: Spots) -> tuple[Spots, dict[str, Any]]:
        """Give an overlay of a 1-D map a line at the top. Returns its spots, and their style."""
        if self.n_axes > 1:
            return spots, {}
        positions = np.insert(spots.positions, 1, 1.02 - 0.06 * number, axis=1)
        return replace(spots, positions=positions), {"transform": ax.get_xaxis_transform()}

    def _draw_plain(self, ax: Axes, number: int, sizes: SpotSizes, legend: Legend) -> None:
        spots, style = self._on_own_line(ax, number, self.plain[number])
        order = np.argsort(-spots.counts, kind="stable")
        scatter = partial(
            marks.scatter, ax, spots.positions[order], sizes.areas(spots.counts[order]), **style
        )
        if number:  # an overlay is hollow, so that what lies under it shows
            name = self.layer_names[number]
            color, marker = OVERLAY_COLORS[number - 1], _OVERLAY_MARKERS[number - 1]
            scatter(marker=marker, label=name, fc="none", ec=color, linewidths=0.9, zorder=3)
            entry = legend_entry(name, color, spots.counts.sum(), marker=marker, mew=1, mfc="none")
            legend.entries["overlay"].append(entry)
        elif self.has_overlays:
            scatter(color="#b4b4b4", alpha=0.6)
        elif self.n_axes == 3:
            scatter(c=spots.positions[order, 2], cmap=marks.SCALE)
        else:
            scatter(color=BLUE, alpha=0.8)

    def _draw_colored(self, ax: Axes, coloring: Coloring, sizes: SpotSizes, legend: Legend) -> None:
        layers = self.colored.values()
        tallies = np.concatenate([spots.tallies for spots in layers])
        measured = tallies[tallies[:, 0] > 0]
        means = np.empty(0) if coloring.classes else marks.means_of(measured)
        painter = marks.Painter(ax, coloring, sizes, coloring.span(means))
        for number, spots in self.colored.items():
            if self.n_axes == 1 and not number:
                self._draw_along_axis(painter, spots)
                continue
            spots, style = self._on_own_line(ax, number, spots)
            outlined = number > 0 and 0 in self.colored
            painter.draw(spots, outlined, **style)
            if number:
                name, n_rows = self.layer_names[number], spots.counts.sum()
                entry = legend_entry(name, "#999999", n_rows, mew=float(outlined), mec="black")
                legend.entries["overlay"].append(entry)
        entries = legend.entries[coloring.name]
        if coloring.classes:
            names, totals = (*coloring.classes, "other"), tallies.sum(axis=0)
            for name, color, total in zip(names, coloring.colors, totals, strict=True):
                if total:
                    entries.append(legend_entry(name, color, total))
        else:
            legend.bar = painter.color_bar(means, stacked=measured[:, 0].max(initial=0) > 1)
            entries += marks.bound_entries(marks.bounds_of(measured))
        if n_missing := sum((spots.counts - painter.known_rows(spots)).sum() for spots in layers):
            entries.append(legend_entry("missing", MISSING, n_missing))
        if remarks := coloring.remarks(self.census):
            log.info("%s", remarks)
            style = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top", "ha": "center"}
            ax.annotate(literal(remarks), (0.5, -0.5), fontsize=7.5, color=OTHER, **style)

    def _draw_along_axis(self, painter: marks.Painter, spots: Spots) -> None:
        """Draw a 1-D map: its classes as stacked bars, or its mean value against the position."""
        ax, coloring, known = painter.ax, painter.coloring, painter.known_rows(spots)
        if coloring.classes:
            start = self.view.cells()[0].low[0]
            places = start + spots.side * ((spots.positions[:, 0] - start) // spots.side + 0.5)
            heights = np.column_stack([spots.tallies, spots.counts - known]).T
            bottoms = heights.cumsum(axis=0) - heights
            for color, height, bottom in zip(
                (*coloring.colors, MISSING), heights, bottoms, strict=True
            ):
                shown = height > 0
                ax.bar(places[shown], height[shown], spots.side, bottom[shown], color=color)
            ax.set(ylabel="rows", ylim=(0, spots.counts.max() * (1 + self._headroom)))
            return
        tallies = spots.tallies[known > 0]
        means = painter.in_data_units(marks.means_of(tallies))
        positions = np.column_stack([spots.positions[known > 0], means])
        painter.draw(replace(spots, positions=positions, counts=tallies[:, 0], tallies=tallies))
        ax.set(ylabel=literal(coloring.label, 60), yscale="log" if coloring.log else "linear")
        ax.margins(y=self._headroom)


def _row_labels(placed: MapRows, view: View) -> dict[tuple[float, ...], str]:
    """Name the rows of a small map, by their position. Those at one place share a label."""
    labeled = len(placed) <= MOST_LABELED and placed.ids.type == "text"
    if not labeled or view.spacings is not None or len(view.axes) == 1:
        return {}
    stacks = defaultdict(list)
    for position, name in zip(placed.coordinates[:][:, view.axes], placed.ids, strict=True):
        stacks[tuple(position)].append(str(name)[:24])
    return {
        at: ", ".join(names if len(names) < 3 else [*names[:2], "…"])
        for at, names in stacks.items()
    }
