"""Static pictures of a map, and of the cooling that led to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter
from scipy.ndimage import gaussian_filter

from salsa_dr.analysis.colouring import Colouring, colouring
from salsa_dr.errors import InputError
from salsa_dr.storage import paths
from salsa_dr.storage.maps import PIECE_ROWS

MOST_POINTS = 30_000
FORMATS = ("png", "svg", "pdf", "jpg")
_BINS = 400
_DENSITY = LinearSegmentedColormap.from_list(
    "density", ["white", *colormaps["YlGnBu"](np.linspace(0.06, 1, 9))]
)


def plot(model: Any, data: Any = None, color: Any = None, ax: Any = None) -> Any:
    """Draw a map, and return the Matplotlib axes.

    Without `color`, a 2-D map shows the density of all rows under the points. At most 30,000
    points are drawn, evenly spaced through the rows, and the title says so.

    Parameters
    ----------
    model : a fitted estimator
    data : optional
        Rows to place on the map, in any form that `transform` takes. By default, the fitted rows.
    color : str or array-like, optional
        The name of a column of the data, or a value for each row: numbers or classes.
    ax : Matplotlib axes, optional
        For a 3-D map, axes with ``projection="3d"``.
    """
    coordinates = _coordinates(model, data)
    n_rows, n_axes = coordinates.shape
    shown = np.unique(np.linspace(0, n_rows - 1, min(n_rows, MOST_POINTS)).astype(np.int64))
    colours = None if color is None else colouring(color, model, data, shown, n_rows)
    if ax is None:
        from matplotlib import pyplot

        ax = _map_axes(pyplot.figure(figsize=(7, 6), layout="constrained"), 111, n_axes)
    if (n_axes == 3) != (ax.name == "3d"):
        raise InputError("A 3-D map, and no other, needs axes made with projection='3d'.")

    view = _View.of(model)
    counts, points = view.scan(coordinates, shown)
    if n_axes == 1:
        _draw_line(ax, view, counts, points, colours)
    else:
        if n_axes == 2 and colours is None:
            _draw_density(ax, view, counts)
        _draw_points(ax, points, colours)
    for axis, half in zip("xyz", view.half_widths, strict=False):
        ax.set(**{f"{axis}lim": (-half, half), f"{axis}label": axis, f"{axis}ticks": [-1, 0, 1]})
    if n_axes > 1:
        ax.set_aspect("equal")
    sampled = len(shown) < n_rows and (n_axes > 1 or colours)
    note = f" ({len(shown):,} drawn as points)" if sampled else ""
    ax.set_title(f"{type(model).__name__} of {n_rows:,} rows{note}")
    return ax


def plot_cooling(model: Any, ax: Any = None) -> Any:
    """Draw the free energy at each temperature of a fit, and return the Matplotlib axes."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(5, 4), layout="constrained").add_subplot()
    history = model.history_
    styles = {
        "anneal": {"fmt": "o-", "color": "#225ea8", "label": "annealing"},
        "em": {"fmt": "s", "color": "#666666", "label": "plain EM"},
        "polish": {"fmt": "D", "color": "#d55e00", "label": "polishing on more rows"},
    }
    for stage, style in styles.items():
        if len(steps := history[history["stage"] == stage]):
            ax.errorbar(steps["temperature"], steps["free_energy"], markersize=4, **style)
    ax.axvline(model.critical_temperature_, color="0.5", ls=":", label="first critical temperature")
    ax.set(xscale="log", xlabel="temperature", ylabel="free energy per row")
    low, high = ax.get_xlim()
    ticks = [t for t in np.outer(10.0 ** np.arange(6), [1, 2, 5]).ravel() if low <= t <= high]
    ax.set_xticks(ticks)
    ax.set_xlim(high, low)
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.set_title(f"Cooling: {model.n_iter_:,} passes")
    ax.legend(frameon=False)
    return ax


def save_picture(model: Any, path: str, show: str = "both", color: str | None = None) -> None:
    """Write the "map", the "cooling" curve or "both" in the format that `path` ends in."""
    from io import BytesIO

    if (suffix := path.rpartition(".")[2].lower()) not in FORMATS:
        raise InputError(f"Cannot draw {path}. End its name in .{', .'.join(FORMATS)}.")
    widths = {"map": [7.0], "cooling": [5.0], "both": [7.0, 4.5]}[show]
    figure = Figure(figsize=(sum(widths), 4 if show == "cooling" else 6), layout="constrained")
    places = figure.add_gridspec(1, len(widths), width_ratios=widths)
    if show != "cooling":
        plot(model, color=color, ax=_map_axes(figure, places[0], model.n_components))
    if show != "map":
        plot_cooling(model, figure.add_subplot(places[-1]))
    figure.savefig(image := BytesIO(), format=suffix, dpi=150)
    paths.write_bytes(path, image.getbuffer())


def _map_axes(figure: Figure, place: Any, n_axes: int) -> Any:
    return figure.add_subplot(place, projection="3d" if n_axes == 3 else None)


def _coordinates(model: Any, data: Any) -> Any:
    if data is not None:
        return model.transform(data)
    if not hasattr(model, "embedding_"):
        raise InputError("This model holds no rows. Fit it, or place some on it with transform.")
    return model.embedding_


@dataclass(frozen=True)
class _View:
    """The picture's extent, and how far to blur its density, along each axis."""

    half_widths: np.ndarray
    blurs: np.ndarray

    @classmethod
    def of(cls, model: Any) -> "_View":
        """Rows gather at a grid's nodes, so density is blurred over about one node's cell."""
        spacings = np.array([2 / (len(np.unique(axis)) - 1) for axis in model.latent_nodes_.T])
        return cls(1 + np.minimum(spacings, 0.1), 0.6 * spacings)

    def scan(self, coordinates: Any, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a histogram of all rows over the first two axes, and the `shown` rows."""
        half = self.half_widths[:2]
        counts, points = np.zeros(_BINS ** len(half), np.int64), []
        for start, piece in _pieces(coordinates):
            cells = np.zeros(len(piece), np.int64)
            for values, edge in zip(piece.T, half, strict=False):
                cells = cells * _BINS + ((values + edge) * (_BINS / 2 / edge)).astype(np.int64)
            counts += np.bincount(cells, minlength=len(counts))
            inside = shown[slice(*np.searchsorted(shown, [start, start + len(piece)]))]
            points.append(piece[inside - start])
        return counts.reshape([_BINS] * len(half)), np.concatenate(points)

    def smooth(self, counts: np.ndarray) -> np.ndarray:
        """Return the rows in a node's cell, around each bin."""
        blurs = (self.blurs * _BINS / 2 / self.half_widths)[: counts.ndim]
        return np.asarray(gaussian_filter(counts.astype(float), blurs) * np.prod(blurs / 0.6))


def _pieces(coordinates: Any) -> Iterator[tuple[int, np.ndarray]]:
    size = 8 * PIECE_ROWS
    return ((n, coordinates[n : n + size]) for n in range(0, len(coordinates), size))


def _draw_density(ax: Any, view: _View, counts: np.ndarray) -> None:
    density, (x, y) = view.smooth(counts).T, view.half_widths
    norm = Normalize(0, np.quantile(density, 0.999))
    image = ax.imshow(density, _DENSITY, norm, origin="lower", extent=(-x, x, -y, y))
    ax.figure.colorbar(image, ax=ax, label="rows per node", shrink=0.7, extend="max")


def _draw_points(ax: Any, points: np.ndarray, colours: Colouring | None) -> None:
    size = float(np.clip(40_000 / len(points), 1.5, 24))
    style = {"s": size, "linewidths": 0, "rasterized": len(points) > 2000}
    if colours is not None:
        colours.scatter(ax, points, style | {"s": max(size, 7.0)})
    elif points.shape[1] == 3:
        ax.scatter(*points.T, c=points[:, 2], cmap="viridis", **style | {"s": 2 * size})
    else:
        ax.scatter(*points.T, color="#111111", alpha=0.5, **style | {"s": size / 2})


def _draw_line(
    ax: Any, view: _View, counts: np.ndarray, points: np.ndarray, colours: Colouring | None
) -> None:
    """A 1-D map: its density along the line, or the colour column against it."""
    if colours is None:
        along = np.linspace(-view.half_widths[0], view.half_widths[0], _BINS)
        ax.fill_between(along, view.smooth(counts), color="#225ea8", linewidth=0)
        ax.set(ylabel="rows per node", ylim=(0, None))
    else:
        _draw_points(ax, np.column_stack([points[:, 0], colours.values]), colours)
        ax.set_ylabel(colours.label)
        if colours.classes:
            ax.set_yticks([])
