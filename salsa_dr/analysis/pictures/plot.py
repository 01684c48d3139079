"""Static pictures of a map."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from salsa_dr.analysis.maps.placed import Placed
from salsa_dr.analysis.pictures import marks
from salsa_dr.analysis.pictures.colouring import MISSING, OTHER, Colouring, remarks
from salsa_dr.analysis.pictures.figures import literal, require_drawable, save_figure
from salsa_dr.analysis.pictures.scene import OVERLAY_COLOURS, Scene, has_column, open_scene
from salsa_dr.analysis.pictures.spots import Sizes, Spots, gather_spots
from salsa_dr.analysis.pictures.view import DENSITY_BINS, View, histogram
from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage.paths import PathLike

log = logging.getLogger(__name__)

MOST_POINTS = 30_000
MOST_LABELLED = 60
_FEWEST_FOR_DENSITY = 2000  # on a map without a grid
_MARKERS = "osD^vP"
DENSITY = LinearSegmentedColormap.from_list(
    "density", ["white", *colormaps["YlGnBu"](np.linspace(0.06, 1, 9))]
)
BACKDROP = LinearSegmentedColormap.from_list("backdrop", ["white", "#a0a0a0"])

# The pictures of how a fit went, in order of preference: what the model needs, and who draws it.
DIAGNOSTICS = {
    "residual-variance": ("residual_variance_", "diagnostics", "plot_residual_variance"),
    "u-matrix": ("u_matrix_", "u_matrix", "plot_u_matrix"),
    "shepard": ("shepard_", "diagnostics", "plot_shepard"),
    "cooling": ("history_", "diagnostics", "plot_cooling"),
}


def plot(
    model: Any,
    data: Any = None,
    color: Any = None,
    ax: Any = None,
    *,
    overlay: Any = None,
    annotate: Any = None,
    on: str | None = None,
    log: bool = False,
    limits: tuple[float | None, float | None] | None = None,
    axes: Any = None,
    size: tuple[float, float] = (7, 6),
    dpi: float | None = None,
) -> Any:
    """Draw a map, and return the Matplotlib axes.

    Every row counts, however many there are. Without `color`, a 2-D map shows their density under
    at most 30,000 points. With it, rows that would share a marker become one spot: larger for more
    rows, and coloured by their mean or cut into their classes' shares.

    Parameters
    ----------
    model
        A fitted estimator, or the path of a map or of placed rows. Or another tool's coordinates:
        an array, or a frame or file with columns such as x and y, or UMAP1 and UMAP2.
    data : optional
        Rows to place on the map, in any form that `transform` takes; by default, the fitted rows.
        For another tool's coordinates, the rows that they stand for.
    color : str or array-like, optional
        The name of a column, or a value for each row: numbers or classes. A value such as
        ``>10000`` counts at its bound. On an MDS map, "stress" is each fitted row's stress.
    ax : Matplotlib axes, optional
        For three axes of a map, axes with ``projection="3d"``.
    overlay : optional
        Libraries to draw over the map: one, a list, or a dict by name. Each is a store of placed
        rows, or anything that `transform` takes.
    annotate : table or list of tables, optional
        Files or frames whose columns are joined to the rows, by their column `on`.
    log : bool
        Colour on a log scale.
    limits : (low, high), optional
        The ends of the colour scale. Either may be None.
    axes : sequence, optional
        One to three of the map's axes, by name ("x", "x4") or by number from 1. By default all of
        them, or the first two of more than three.
    size, dpi : optional
        Of the figure that is made where `ax` is not given. The size is in inches.
    """

    def survey() -> _Picture:
        given = {"overlay": overlay, "annotate": annotate, "on": on, "log": log, "limits": limits}
        return _survey(open_scene(model, data, color, axes=axes, **given))

    with current_executor(data) as executor:
        picture = executor.lead(survey)
    if ax is None:
        from matplotlib import pyplot

        ax = picture.add_axes(pyplot.figure(figsize=size, dpi=dpi, layout="compressed"), 111)
    picture.draw(ax)
    return ax


def save_picture(
    scene: Scene,
    path: PathLike,
    show: str = "both",
    size: tuple[float, float] | None = None,
    dpi: float = 150,
) -> None:
    """Write a picture in the format that `path` ends in. Call it as the driver.

    `show` is "map", one of `DIAGNOSTICS`, or "both": the map beside the first of those it has.
    """
    model = scene.layers[0].model
    if show == "both":
        beside = next((name for name in DIAGNOSTICS if _offers(model, name)), None)
    elif (beside := None if show == "map" else show) and not _offers(model, beside):
        choices = ", ".join(["map", *(name for name in DIAGNOSTICS if _offers(model, name))])
        raise InputError(f"This map has no {beside} picture. --show may be: {choices}.")
    mapped = show in ("map", "both")
    widths = [7.0] * mapped + [4.8] * bool(beside)
    require_drawable(size := size or (sum(widths), 6 if mapped else 4), dpi)
    figure = Figure(figsize=size, layout="compressed")
    places = figure.add_gridspec(1, len(widths), width_ratios=widths)
    if mapped:
        picture = _survey(scene)
        ax = picture.add_axes(figure, places[0])
    if beside:
        _, module, name = DIAGNOSTICS[beside]
        getattr(import_module(f"{__package__}.{module}"), name)(
            model, figure.add_subplot(places[-1])
        )
    if mapped:
        picture.draw(ax)
    save_figure(figure, path, dpi)


def _offers(model: Any, diagnostic: str) -> bool:
    if diagnostic == "cooling" and not any(
        hasattr(model, n) for n in ("stress_", "noise_variance_")
    ):
        return False
    if diagnostic == "u-matrix" and getattr(model, "n_components_", 0) > 2:
        return False
    return hasattr(model, DIAGNOSTICS[diagnostic][0])


@dataclass
class _Layer:
    """A set of rows as spots, or else as a histogram of all and a sample of points."""

    name: str
    n_rows: int
    coloured: bool = False
    spots: Spots | None = None
    counts: np.ndarray | None = None
    points: np.ndarray | None = None


@dataclass
class _Picture:
    """All that is to be drawn, which is small whatever the rows."""

    title: str
    names: list[str]
    view: View
    colouring: Colouring | None
    layers: list[_Layer]
    labels: dict[tuple[float, ...], str] = field(default_factory=dict)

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
        sizes, keys = self._sizes(unit), _Keys()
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
            keys.add("rows in a spot", marks.key(f"{count:,}", "#999999", diameter))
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

    def _draw_density(self, ax: Any, counts: np.ndarray, keys: "_Keys") -> None:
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

    def _draw_plain(self, ax: Any, number: int, spots: Spots, sizes: Sizes, keys: "_Keys") -> None:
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
            keys.add(
                "overlay", marks.key(f"{layer.name[:20]} ({layer.n_rows:,})", colour, **hollow)
            )
        elif len(self.layers) > 1:
            marks.scatter(ax, positions, color="#b4b4b4", alpha=0.6, **style)
        elif positions.shape[1] == 3:
            marks.scatter(ax, positions, c=positions[:, 2], cmap=marks.SCALE, **style)
        else:
            marks.scatter(ax, positions, color="#225ea8", alpha=0.8, **style)

    def _draw_coloured(
        self, ax: Any, colouring: Colouring, sizes: Sizes, unit: float, keys: "_Keys"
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
                keys.add(
                    "overlay", marks.key(f"{layer.name[:20]} ({layer.n_rows:,})", "#999999", **ring)
                )
        heading = colouring.name[:32]
        if colouring.classes:
            names, totals = (*colouring.classes, "other"), tallies.sum(axis=0)
            for name, colour, total in zip(names, colouring.colours, totals, strict=True):
                if total:
                    keys.add(heading, marks.key(f"{name[:18]} ({total:,.0f})", colour))
        else:
            keys.bar = painter.scale(means, stacked=measured[:, 0].max(initial=0) > 1)
        gaps = sum((s.counts - marks.known_rows(s, colouring)).sum() for s in layers.values())
        if gaps:
            keys.add(heading, marks.key(f"missing ({gaps:,.0f})", MISSING))
        if said := remarks(colouring, sum((spots.notes for spots in layers.values()), Counter())):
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
        ax.set(ylabel=literal(colouring.name[:60]), yscale="log" if colouring.log else "linear")
        ax.margins(y=0.08 * len(self.layers))


class _Keys:
    """What stands beside the map: a colour bar, and the legend's entries under their headings."""

    def __init__(self) -> None:
        self.groups: dict[str, list[Any]] = {}
        self.bar: tuple[Any, dict[str, Any]] | None = None

    def add(self, heading: str, entry: Any) -> None:
        self.groups.setdefault(heading, []).append(entry)

    def draw(self, ax: Any) -> None:
        handles: list[Any] = []
        headings = []
        for heading, entries in self.groups.items():
            headings.append(len(handles))
            handles += [marks.key(heading, "none"), *entries]
        stacked = len(handles) <= 10  # the legend above the bar, or else to its right
        if self.bar:
            reach = (0, 0.54) if handles and stacked else (0.15, 0.7)
            marks.colour_bar(ax, self.bar[0], reach, **self.bar[1])
        if not handles:
            return
        corner = marks.beside(ax) - 0.02, 1
        aside = 1.05 if self.bar and not stacked else 0  # inches
        moved = ax.transAxes + ScaledTranslation(aside, 0, ax.figure.dpi_scale_trans)
        place = {"loc": "upper left", "bbox_to_anchor": corner, "bbox_transform": moved}
        spacing = {"handletextpad": 0.2, "labelspacing": 0.3 if len(handles) > 18 else 0.55}
        legend = ax.legend(handles=handles, frameon=False, fontsize=8.5, **place, **spacing)
        for number in headings:
            legend.get_texts()[number].set_fontweight("bold")


def _survey(scene: Scene) -> _Picture:
    """Read the rows."""
    view, colouring, layers = View.around(scene.layers, scene.axes), scene.colouring, []
    for number, placed in enumerate(scene.layers):
        coloured = colouring is not None and has_column(placed, colouring.name)
        layers.append(layer := _Layer(placed.name, len(placed), coloured))
        crowded = view.spacings is not None or len(placed) >= _FEWEST_FOR_DENSITY
        if number or coloured or not {1: True, 2: crowded, 3: False}[len(view.axes)]:
            layer.spots = gather_spots(placed, view, colouring if coloured else None)
        else:
            layer.counts, layer.points = _density_and_points(placed, view)
    base = scene.layers[0]
    names = [base.axes[axis] for axis in scene.axes]
    return _Picture(scene.title, names, view, colouring, layers, _labels(base, view))


def _density_and_points(placed: Placed, view: View) -> tuple[np.ndarray, np.ndarray]:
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


def _labels(placed: Placed, view: View) -> dict[tuple[float, ...], str]:
    """Name the rows of a small map. Those at one place share a label."""
    labelled = len(placed) <= MOST_LABELLED and placed.ids.type == "text"
    if not labelled or view.spacings is not None or len(view.axes) == 1:
        return {}
    stacks: dict[tuple[float, ...], list[str]] = {}
    for position, name in zip(placed.coordinates[:][:, view.axes], placed.ids, strict=True):
        stacks.setdefault(tuple(position), []).append(name[:24])
    return {at: ", ".join(names[:2]) + ", …" * (len(names) > 2) for at, names in stacks.items()}
