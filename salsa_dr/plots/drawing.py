"""Drawing a map's layers on Matplotlib axes."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import MaxNLocator

from salsa_dr.analysis.values.measurements import Census
from salsa_dr.errors import InputError
from salsa_dr.plots import marks
from salsa_dr.plots.coloring import MISSING, OTHER, Colouring, remarks
from salsa_dr.plots.figures import literal
from salsa_dr.plots.keys import Keys, key
from salsa_dr.plots.layers import Layer, labels_of, read_layers
from salsa_dr.plots.scene import OVERLAY_COLOURS, Scene
from salsa_dr.plots.spots import Sizes, Spots
from salsa_dr.plots.view import DENSITY_BINS, View

log = logging.getLogger(__name__)

_MARKERS = "osD^vP"
DENSITY = LinearSegmentedColormap.from_list(
    "density", ["white", *colormaps["YlGnBu"](np.linspace(0.06, 1, 9))]
)
BACKDROP = LinearSegmentedColormap.from_list("backdrop", ["white", "#a0a0a0"])


def _census(layers: list[Layer]) -> Census:
    return sum((layer.spots.notes for layer in layers if layer.spots is not None), Census())


@dataclass
class Picture:
    """All that is to be drawn, which is small whatever the rows."""

    title: str
    names: list[str]
    view: View
    colouring: Colouring | None
    layers: list[Layer]
    labels: dict[tuple[float, ...], str]

    @classmethod
    def of(cls, scene: Scene) -> "Picture":
        """Read the rows. Call it as the driver."""
        base, view = scene.layers[0], View.around(scene.layers, scene.axes)
        names, layers = [base.axes[axis] for axis in scene.axes], read_layers(scene, view)
        if scene.colouring is not None:
            _census(layers).require_one_scale(scene.colouring.name)
        return cls(scene.title, names, view, scene.colouring, layers, labels_of(base, view))

    def add_axes(self, figure: Any, place: Any) -> Any:
        return figure.add_subplot(place, projection="3d" if len(self.names) == 3 else None)

    def draw(self, ax: Any) -> None:
        view, n_axes, base = self.view, len(self.names), self.layers[0]
        if (n_axes == 3) != (ax.name == "3d"):
            raise InputError("A 3-D map, and no other, needs axes made with projection='3d'.")
        width, height = ax.bbox.size * 72 / ax.figure.dpi
        room = np.array(
            [[width], [0.9 * width, 1.05 * height], [0.6 * min(width, height)] * 3][n_axes - 1]
        )
        unit = float((room / (view.high - view.low)).min())
        sizes, keys = self._sizes(unit), Keys()
        title = self.title
        if base.counts is not None:
            self._draw_density(ax, base.counts, keys)
            if n_axes == 2 and len(self.layers) == 1 and base.points is not None:
                area = float(np.clip(20_000 / len(base.points), 0.75, 12))
                marks.scatter(ax, base.points, s=area, color="#111111", alpha=0.5)
                if len(base.points) < base.n_rows:
                    title += f" ({len(base.points):,} drawn as points)"
        for number, layer in enumerate(self.layers):
            if layer.spots is not None and not layer.coloured:
                self._draw_plain(ax, number, layer.spots, sizes, keys)
        if self.colouring is not None:
            self._draw_coloured(ax, self.colouring, sizes, unit, keys)
        in_classes = self.colouring is not None and self.colouring.classes
        lined = n_axes == 1 and len(self.layers) == 1 and (not base.coloured or in_classes)
        for count in () if lined else sizes.examples():
            diameter = float(np.sqrt(sizes.areas(count)))
            keys.add("rows in a spot", key(f"{count:,}", "#999999", diameter=diameter))
        for position, label in self.labels.items():
            ax.text(*position, f" {label}", fontsize=8, va="bottom", parse_math=False)
        for axis, name, low, high in zip("xyz", self.names, view.low, view.high, strict=False):
            ax.set(**{f"{axis}lim": (low, high), f"{axis}label": name})
            getattr(ax, f"{axis}axis").set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if n_axes > 1:
            ax.set_aspect("equal")
        ax.set_title(literal(title))
        keys.draw(ax)

    def _sizes(self, unit: float) -> Sizes:
        spots = [layer.spots for layer in self.layers if layer.spots is not None]
        if not spots:
            return Sizes(1, 1, 1)
        n_spots, side = sum(len(one.counts) for one in spots), unit * max(one.side for one in spots)
        least = float(np.clip(0.5 * unit * self.view.span / np.sqrt(n_spots), 1.5, 5.5))
        most = 14.0 if n_spots < 2000 else max(1.4 * side, 2 * least)
        if self.view.spacings is not None and len(self.names) > 1:
            most = min(1.15 * unit * self.view.spacings.min(), 18 if len(self.names) == 2 else 16)
        largest = max(one.counts.max() for one in spots)
        return Sizes(
            min(least, most / min(3.5, largest**0.3)) if largest > 1 else least, most, largest
        )

    def _draw_density(self, ax: Any, counts: np.ndarray, keys: Keys) -> None:
        view, alone = self.view, len(self.layers) == 1
        density, label = view.density(counts, range(counts.ndim))
        if counts.ndim == 1:
            along = np.linspace(view.low[0], view.high[0], DENSITY_BINS)
            ax.fill_between(along, density, color="#225ea8" if alone else MISSING, linewidth=0)
            ax.set(ylabel=label, ylim=(0, density.max() * (1.0 + 0.08 * len(self.layers))))
            return
        norm = Normalize(0, np.quantile(density[density > 0], 0.999))
        extent = tuple(np.array([view.low, view.high]).T.ravel())
        scale = DENSITY if alone else BACKDROP
        image = ax.imshow(density.T, scale, norm, origin="lower", extent=extent)
        keys.bar = image, {"label": label, "extend": "max"}

    def _on_line(self, ax: Any, number: int, spots: Spots) -> tuple[Spots, dict[str, Any]]:
        """On a 1-D map, each overlay has a line of its own at the top."""
        if len(self.names) > 1:
            return spots, {}
        positions = np.column_stack(
            [spots.positions, np.full(len(spots.counts), 1.02 - 0.06 * number)]
        )
        return replace(spots, positions=positions), {"transform": ax.get_xaxis_transform()}

    def _draw_plain(self, ax: Any, number: int, spots: Spots, sizes: Sizes, keys: Keys) -> None:
        spots, style = self._on_line(ax, number, spots)
        order, layer = np.argsort(-spots.counts, kind="stable"), self.layers[number]
        positions, style["s"] = spots.positions[order], sizes.areas(spots.counts[order])
        if number:  # hollow, so that what lies under it shows
            colour, marker = OVERLAY_COLOURS[number - 1], _MARKERS[number - 1]
            look = {"facecolors": "none", "edgecolors": colour, "linewidths": 0.9, "zorder": 3}
            marks.scatter(ax, positions, marker=marker, label=layer.name, **style, **look)
            hollow: dict[str, Any] = {
                "marker": marker,
                "markeredgewidth": 1,
                "markerfacecolor": "none",
            }
            keys.add("overlay", key(layer.name, colour, layer.n_rows, **hollow))
        elif len(self.layers) > 1:
            marks.scatter(ax, positions, color="#b4b4b4", alpha=0.6, **style)
        elif positions.shape[1] == 3:
            marks.scatter(ax, positions, c=positions[:, 2], cmap=marks.SCALE, **style)
        else:
            marks.scatter(ax, positions, color="#225ea8", alpha=0.8, **style)

    def _draw_coloured(
        self, ax: Any, colouring: Colouring, sizes: Sizes, unit: float, keys: Keys
    ) -> None:
        layers = {n: one.spots for n, one in enumerate(self.layers) if one.coloured and one.spots}
        tallies = np.concatenate([spots.tallies for spots in layers.values()])
        measured = tallies[tallies[:, 0] > 0]
        means = np.empty(0) if colouring.classes else measured[:, 1] / measured[:, 0]
        painter = marks.Painter(ax, colouring, sizes, colouring.span(means), unit)
        for number, spots in layers.items():
            if len(self.names) == 1 and not number:
                self._draw_along(painter, spots)
                continue
            spots, style = self._on_line(ax, number, spots)
            painter.draw(spots, outlined := bool(number) and 0 in layers, **style)
            if number:
                ring: dict[str, Any] = {
                    "markeredgewidth": float(outlined),
                    "markeredgecolor": "black",
                }
                layer = self.layers[number]
                keys.add("overlay", key(layer.name, "#999999", layer.n_rows, **ring))
        heading = colouring.name
        if colouring.classes:
            names, totals = (*colouring.classes, "other"), tallies.sum(axis=0)
            for name, colour, total in zip(names, colouring.colours, totals, strict=True):
                if total:
                    keys.add(heading, key(name, colour, total))
        else:
            keys.bar = painter.scale(means, stacked=measured[:, 0].max(initial=0) > 1)
            for entry in marks.bound_keys(marks.kinds_of(measured)):
                keys.add(heading, entry)
        gaps = sum((s.counts - marks.known_rows(s, colouring)).sum() for s in layers.values())
        if gaps:
            keys.add(heading, key("missing", MISSING, gaps))
        if said := remarks(colouring, _census(self.layers)):
            log.info("%s", said)
            below = {"xycoords": ("axes fraction", ax.xaxis.label), "va": "top", "ha": "center"}
            ax.annotate(literal(said), (0.5, -0.5), fontsize=7.5, color=OTHER, **below)

    def _draw_along(self, painter: marks.Painter, spots: Spots) -> None:
        """A 1-D map: its classes as stacked bars, or its mean value against the position."""
        ax, colouring = painter.ax, painter.colouring
        if colouring.classes:
            start = self.view.cells()[0].low[0]
            places = start + spots.side * ((spots.positions[:, 0] - start) // spots.side + 0.5)
            heights = np.column_stack([spots.tallies, spots.counts - spots.tallies.sum(axis=1)]).T
            bottoms = heights.cumsum(axis=0) - heights
            for colour, *bars in zip((*colouring.colours, MISSING), heights, bottoms, strict=True):
                shown = bars[0] > 0
                ax.bar(places[shown], bars[0][shown], spots.side, bars[1][shown], color=colour)
            ax.set(ylabel="rows", ylim=(0, spots.counts.max() * (1.0 + 0.08 * len(self.layers))))
            return
        tallies = spots.tallies[known := spots.tallies[:, 0] > 0]
        means = tallies[:, 1] / tallies[:, 0]
        positions = np.column_stack([spots.positions[known], 10**means if colouring.log else means])
        painter.draw(
            replace(spots, positions=positions, counts=tallies[:, 0], tallies=tallies), False
        )
        ax.set(ylabel=literal(colouring.label, 60), yscale="log" if colouring.log else "linear")
        ax.margins(y=0.08 * len(self.layers))
