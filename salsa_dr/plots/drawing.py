"""Reducing a scene's rows to spots or a density, and drawing those on Matplotlib axes."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from salsa_dr.analysis.maps.columns import JoinedColumn
from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.errors import InputError
from salsa_dr.io.values.measurements import Census
from salsa_dr.plots import marks
from salsa_dr.plots.cards import FAINT, MOST_CARDS, Card, draw_cards, drawings_of
from salsa_dr.plots.coloring import MISSING, OTHER, Coloring
from salsa_dr.plots.figures import BLUE, literal, require_projection
from salsa_dr.plots.finding_marks import draw_findings
from salsa_dr.plots.findings import Findings, Request, places_of
from salsa_dr.plots.highlights import highlighted_rows
from salsa_dr.plots.labels import LabelLayout, row_labels
from salsa_dr.plots.legend import Legend, legend_entry
from salsa_dr.plots.look import Look
from salsa_dr.plots.scene import OVERLAY_COLORS, Scene, evenly_spread
from salsa_dr.plots.spots import Spots, SpotSizes, gather_spots
from salsa_dr.plots.view import DENSITY_BINS, View
from salsa_dr.storage.records import Column

log = logging.getLogger(__name__)

MOST_POINTS = 30_000
GRAY = "#b4b4b4"
_MOST_GRAY_POINTS = 200_000
_FEWEST_FOR_DENSITY = 2000  # on a map without a grid
_OVERLAY_MARKERS = "osD^vP"
_BLUES = colormaps["YlGnBu"](np.linspace(0.06, 1, 9))
_DENSITY = LinearSegmentedColormap.from_list("density", ["white", *_BLUES])
_BACKDROP = LinearSegmentedColormap.from_list(
    "backdrop", ["white", "#d0d0d0", "#b4b4b4", "#a0a0a0", "#909090"]
)


class Picture:
    """All that is to be drawn of a scene, which is small however many rows there are.

    Making one reads the rows, so do that as the driver. Layers are numbered as in the scene: 0 is
    the map's own rows, and the others are overlays.

    Attributes
    ----------
    plain, colored : dict of Spots
        The layers that lack the colour's column, and those that have it.
    highlighted : dict of Spots
        The rows that meet the condition, in layers that lack the colour's column. In the other
        layers only such rows are `colored`. All the rows of both are `plain` too.
    histogram, points : ndarray or None
        The density of the map's own rows and a sample of them, where spots do not stand for them.
    """

    def __init__(self, scene: Scene, look: Look, request: Request) -> None:
        base = scene.layers[0]
        self.look, self.coloring = look, look.applied_to(scene.coloring)
        self.axis_names = [base.axes[axis] for axis in scene.axes]
        self.n_axes = len(scene.axes)
        self.layer_names = [layer.name for layer in scene.layers]
        self.has_overlays = len(scene.layers) > 1
        chosen = highlighted_rows(scene, look.conditions) if look.conditions else {}
        self.findings = Findings.of(scene, request)
        self.view = _view(scene, look, self.findings, chosen)
        self.cards = _shown_cards(self.findings, self.view)
        self.drawings = drawings_of(self.cards)
        self.labels = row_labels(base, self.view)
        # The map's own rows are grey where something else is to be seen on them.
        self.is_backdrop = self.has_overlays or bool(chosen) or not request.is_empty
        self.plain: dict[int, Spots] = {}
        self.colored: dict[int, Spots] = {}
        self.highlighted: dict[int, Spots] = {}
        self.histogram: np.ndarray | None = None
        self.points: np.ndarray | None = None
        counts = [self._gather(n, one, chosen.get(n)) for n, one in enumerate(scene.layers)]
        if not any(counts):
            raise InputError("No row lies within the crop. Draw the whole map to see its axes.")
        self.n_rows, self.title = counts[0], scene.title
        if self.n_rows < len(base):
            self.title += f", {self.n_rows:,} in view"
        self.census = sum((spots.census for spots in self.colored.values()), Census())
        if self.coloring:
            self.census.require_one_scale(self.coloring.name)

    def _gather(self, number: int, layer: MapRows, chosen: Column | None) -> int:
        """Reduce a layer's rows, of which some may be `chosen`. Return how many are in view."""

        def gathered(into: dict[int, Spots], coloring: Coloring | None, only: Column | None) -> int:
            spots = gather_spots(layer, self.view, coloring, only)
            if len(spots.counts):
                into[number] = spots
            return int(spots.counts.sum())

        if self.coloring and layer.has_column(self.coloring.name):
            count = gathered(self.colored, self.coloring, chosen)
            if chosen is None:
                return count
        elif chosen is not None:
            gathered(self.highlighted, None, chosen)
        if number or self.n_axes == 3:
            return gathered(self.plain, None, None)
        shown = evenly_spread(len(layer), _MOST_GRAY_POINTS if self.is_backdrop else MOST_POINTS)
        (histogram,), points = self.view.scan(layer, [range(self.n_axes)], shown)
        count, has_grid = int(histogram.sum()), self.view.spacings is not None
        if not count or (self.n_axes == 2 and not has_grid and count < _FEWEST_FOR_DENSITY):
            return gathered(self.plain, None, None)
        self.histogram = histogram
        # Without a grid the density shows single rows, and a sample of points would only blur it.
        self.points = points if has_grid or len(points) == count else None
        return count

    def draw(self, ax: Axes) -> None:
        require_projection(ax, self.n_axes)
        title, legend = self.title, Legend()
        self._draw_axes(ax)
        if self.cards:
            draw_cards(ax, self.view, self.cards, self.drawings)
        sizes = self._sizes(ax)
        if self.histogram is not None:
            self._draw_density(ax, self.histogram, legend)
            if self.is_backdrop and not self.look.conditions:
                legend.entries["map"].append(legend_entry(self.layer_names[0], GRAY, self.n_rows))
        if self.points is not None and self.n_axes == 2 and not self.is_backdrop:
            area = np.clip(8000 / max(1, len(self.points)), 0.3, 12)
            marks.scatter(ax, self.points, area, color="#111111", alpha=0.5)
            if len(self.points) < self.n_rows:
                title += f" ({len(self.points):,} drawn as points)"
        for number in self.plain:
            self._draw_plain(ax, number, sizes, legend)
        if self.coloring and self.colored:
            self._draw_colored(ax, self.coloring, sizes, legend)
        if self.look.conditions:
            self._draw_highlighted(ax, sizes, legend)
        draw_findings(ax, self.findings, self.view, legend)
        only_bars = self.n_axes == 1 and not (self.has_overlays or self.highlighted)
        if not only_bars or (self.coloring and not self.coloring.classes):
            for count in sizes.examples():
                entry = legend_entry(
                    f"{count:,}", "#999999", markersize=np.sqrt(sizes.areas(count))
                )
                legend.entries["rows in a spot"].append(entry)
        if self.labels:
            ax.add_artist(LabelLayout(ax, self.view, self.labels))
        title = title if self.look.title is None else self.look.title
        ax.set_title(literal(title), wrap=True, fontsize="x-large" if self.cards else "large")
        legend.draw(ax)

    def _draw_axes(self, ax: Axes) -> None:
        for axis, name, *ends in zip(
            "xyz", self.axis_names, self.view.low, self.view.high, strict=False
        ):
            ax.set(**{f"{axis}lim": ends, f"{axis}label": name})
            getattr(ax, f"{axis}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if self.n_axes > 1:
            ax.set_aspect("equal")
        if self.n_axes == 3 and self.look.conditions:  # or the grey rows would hide the others
            ax.computed_zorder = False  # type: ignore[attr-defined]
        ax.spines[:].set_color(FAINT)
        ax.tick_params(color=FAINT, labelcolor=OTHER, labelsize=9)

    def _sizes(self, ax: Axes) -> SpotSizes:
        """Choose the spots' diameters, so that they fill the axes and hardly overlap."""
        view = self.view
        layers = [*self.plain.values(), *self.colored.values(), *self.highlighted.values()]
        if not layers:
            return SpotSizes(1, 1, 1, 1)
        width, height = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        room = {1: width, 2: [0.9 * width, 1.05 * height], 3: 0.6 * min(width, height)}[self.n_axes]
        extent = view.high - view.low
        if self.cards:
            extent = np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1)
        unit = (room / extent).min()
        n_spots = sum(len(spots.counts) for spots in layers)
        if self.histogram is not None:  # many large spots would cover the density beneath them
            n_spots *= 5
        least = np.clip(0.4 * unit * view.span / np.sqrt(n_spots), 1.5, 7 if n_spots < 200 else 5.5)
        side = unit * max(spots.side for spots in layers)
        most = 14.0 if n_spots < 2000 else max(1.4 * side, 2 * least, 14 * (2000 / n_spots) ** 0.5)
        if view.spacings is not None and self.n_axes > 1:
            most = min(1.15 * unit * view.spacings.min(), 18 if self.n_axes == 2 else 16)
        largest = max(spots.counts.max() for spots in layers)
        if largest > 1:
            least = min(least, most / min(3.5, largest**0.3))
        return SpotSizes(least, most, largest, unit)

    @property
    def _headroom(self) -> float:
        """The share of a 1-D map's height that is left free for the overlays' lines."""
        return 0.08 * (len(self.layer_names) + bool(self.highlighted))

    def _draw_density(self, ax: Axes, histogram: np.ndarray, legend: Legend) -> None:
        view = self.view
        density, label = view.density(histogram, range(self.n_axes))
        if self.n_axes == 1:
            along = np.linspace(view.low[0], view.high[0], DENSITY_BINS)
            ax.fill_between(along, density, color=MISSING if self.is_backdrop else BLUE, lw=0)
            ax.set(ylabel=label, ylim=(0, density.max() * (1 + self._headroom)))
            return
        if self.is_backdrop and view.spacings is None and self.points is not None:
            area = np.clip(80_000 / len(self.points), 0.8, 9)
            marks.scatter(ax, self.points, area, color=GRAY, alpha=0.5, zorder=0)
            return
        norm = Normalize(0, np.quantile(density[density > 0], 0.999))
        extent = tuple(np.column_stack([view.low, view.high]).ravel())
        scale = _BACKDROP if self.is_backdrop else self.look.scale(_DENSITY)
        image = ax.imshow(density.T, scale, norm, origin="lower", extent=extent)
        if not self.is_backdrop:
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
        areas = sizes.areas(spots.counts[order])
        if number:  # a few rows must not vanish among the small spots of a large map
            areas = np.maximum(areas, min(30, 10_000 / max(1, len(areas))))
        scatter = partial(marks.scatter, ax, spots.positions[order], areas, **style)
        if number:  # an overlay is hollow, so that what lies under it shows
            name = self.layer_names[number]
            color, marker = OVERLAY_COLORS[number - 1], _OVERLAY_MARKERS[number - 1]
            scatter(marker=marker, label=name, fc="none", ec=color, linewidths=0.9, zorder=3)
            entry = legend_entry(name, color, spots.counts.sum(), marker=marker, mew=1, mfc="none")
            legend.entries["overlay"].append(entry)
        elif self.is_backdrop:
            scatter(color=GRAY, alpha=0.6)
        elif self.n_axes == 3:
            scatter(c=spots.positions[order, 2], cmap=self.look.scale())
        else:
            scatter(color=BLUE, alpha=0.8)

    def _draw_highlighted(self, ax: Axes, sizes: SpotSizes, legend: Legend) -> None:
        """Draw the highlighted rows that have no colour of their own, and name the condition."""
        for number, spots in self.highlighted.items():
            spots, style = self._on_own_line(ax, number or len(self.layer_names), spots)
            order = np.argsort(-spots.counts, kind="stable")
            look = {"color": self.look.accent, "ec": "white", "linewidths": 0.3, "zorder": 3.2}
            areas = sizes.areas(spots.counts[order])
            marks.scatter(ax, spots.positions[order], areas, label="highlighted", **look, **style)
        layers = [*self.highlighted.values(), *self.colored.values()]
        count = sum(spots.counts.sum() for spots in layers)
        color = self.look.accent if self.highlighted else OTHER
        legend.entries[" and ".join(self.look.conditions)] = [
            legend_entry("in colour" if self.colored else "highlighted", color, count),
            legend_entry("all rows", GRAY, self.n_rows),
        ]

    def _draw_colored(self, ax: Axes, coloring: Coloring, sizes: SpotSizes, legend: Legend) -> None:
        layers = self.colored.values()
        tallies = np.concatenate([spots.tallies for spots in layers])
        measured = tallies[tallies[:, 0] > 0]
        means = np.empty(0) if coloring.classes else marks.means_of(measured)
        painter = marks.Painter(ax, coloring, sizes, coloring.span(means), self.look.scale())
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


def _view(scene: Scene, look: Look, findings: Findings, chosen: dict[int, JoinedColumn]) -> View:
    """Return the whole map, the crop that was given, or one around all that is marked."""
    if not (look.crop is None or (isinstance(look.crop, str) and look.crop == "marked")):
        return View.within(look.crop, scene.axes)
    whole = View.around(scene.layers, scene.axes)
    if look.crop is None:
        return whole
    places = [places_of(scene, scene.layers[n], column.rows) for n, column in chosen.items()]
    places += [findings.places] if len(findings.places) else []
    if not sum(map(len, places)):
        raise InputError(
            "Nothing is marked, so there is nothing to crop to. Give the crop as numbers, or mark "
            "rows with --highlight, --label, --neighbors-of, --series or --cliffs."
        )
    return whole.closing_in(np.vstack(places))


def _shown_cards(findings: Findings, view: View) -> list[Card]:
    cards = [card for card in findings.cards if view.shows(card.place)]
    if n_outside := len(findings.cards) - len(cards):
        log.info("The places of %s of the cards lie outside the crop.", n_outside)
    if len(cards) > MOST_CARDS:
        log.info("There is room for the first %s of the %s cards.", MOST_CARDS, len(cards))
    return cards[:MOST_CARDS]
