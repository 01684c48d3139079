"""Static pictures of a map."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from salsa_dr.analysis.colouring import Colouring, colouring
from salsa_dr.analysis.diagnostics import plot_cooling, plot_shepard
from salsa_dr.errors import InputError
from salsa_dr.storage import paths
from salsa_dr.storage.maps import PIECE_ROWS

MOST_POINTS = 30_000
MOST_LABELLED = 60
_FEWEST_FOR_DENSITY = 2000  # on a map without a grid
_BINS = 400
_DENSITY = LinearSegmentedColormap.from_list(
    "density", ["white", *colormaps["YlGnBu"](np.linspace(0.06, 1, 9))]
)


def plot(model: Any, data: Any = None, color: Any = None, ax: Any = None) -> Any:
    """Draw a map, and return the Matplotlib axes.

    Without `color`, a 2-D map shows the density of all rows under the points. At most 30,000
    points are drawn, evenly spaced through the rows, and the title says so. Up to 60 rows are
    labelled with their ids. Of more than three dimensions, the first two are drawn.

    Parameters
    ----------
    model : a fitted estimator
    data : optional
        Rows to place on the map, in any form that `transform` takes. By default, the fitted rows.
    color : str or array-like, optional
        The name of a column of the data, or a value for each row: numbers or classes. On an MDS
        map, "stress" is each fitted row's stress.
    ax : Matplotlib axes, optional
        For a 3-D map, axes with ``projection="3d"``.
    """
    coordinates = _coordinates(model, data)
    n_rows, n_axes = len(coordinates), _drawn_axes(model)
    shown = np.unique(np.linspace(0, n_rows - 1, min(n_rows, MOST_POINTS)).astype(np.int64))
    colours = None if color is None else colouring(color, model, data, shown, n_rows)
    if ax is None:
        from matplotlib import pyplot

        ax = _map_axes(pyplot.figure(figsize=(7, 6), layout="constrained"), 111, n_axes)
    if (n_axes == 3) != (ax.name == "3d"):
        raise InputError("A 3-D map, and no other, needs axes made with projection='3d'.")

    gridded = hasattr(model, "latent_nodes_")
    view = _View.of_grid(model.latent_nodes_) if gridded else _View.around(coordinates, n_axes)
    counts, points = view.scan(coordinates, shown)
    if n_axes == 1:
        _draw_line(ax, view, counts, points, colours)
    else:
        if n_axes == 2 and colours is None and (gridded or n_rows >= _FEWEST_FOR_DENSITY):
            _draw_density(ax, view, counts)
        _draw_points(ax, points, colours)
        if data is None and n_rows <= MOST_LABELLED and not gridded:
            _draw_labels(ax, points, model.row_labels() or [])
    for axis, low, high in zip("xyz", view.low, view.high, strict=False):
        ax.set(**{f"{axis}lim": (low, high), f"{axis}label": axis})
        ax.set(**{f"{axis}ticks": [-1, 0, 1]} if gridded else {})
    if n_axes > 1:
        ax.set_aspect("equal")
    sampled = len(shown) < n_rows and (n_axes > 1 or colours)
    note = f" ({len(shown):,} drawn as points)" if sampled else ""
    ax.set_title(f"{type(model).__name__} of {n_rows:,} rows{note}")
    return ax


def save_picture(model: Any, path: str, show: str = "both", color: str | None = None) -> None:
    """Write a picture in the format that `path` ends in.

    `show` is "map", "cooling", "shepard", or "both": the map beside its Shepard diagram if it has
    one, and else beside its cooling curve.
    """
    from io import BytesIO

    suffix = path.rpartition(".")[2].lower()
    widths, mapped = {"map": [7.0], "both": [7.0, 4.5]}.get(show, [5.0]), show in ("map", "both")
    figure = Figure(figsize=(sum(widths), 6 if mapped else 4), layout="constrained")
    places = figure.add_gridspec(1, len(widths), width_ratios=widths)
    if mapped:
        plot(model, color=color, ax=_map_axes(figure, places[0], _drawn_axes(model)))
    if show != "map":
        shepard = show == "shepard" or (show == "both" and hasattr(model, "shepard_"))
        (plot_shepard if shepard else plot_cooling)(model, figure.add_subplot(places[-1]))
    figure.savefig(image := BytesIO(), format=suffix, dpi=150)
    paths.write_bytes(path, image.getbuffer())


def _drawn_axes(model: Any) -> int:
    return int(model.n_components) if model.n_components <= 3 else 2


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

    low: np.ndarray
    high: np.ndarray
    blurs: np.ndarray
    label: str

    @classmethod
    def around(cls, coordinates: Any, n_axes: int) -> "_View":
        """Fit all the rows in, with a margin; a flat axis still gets some room."""
        ends = np.array([(one.min(axis=0), one.max(axis=0)) for _, one in _pieces(coordinates)])
        low, high = ends[:, 0, :n_axes].min(axis=0), ends[:, 1, :n_axes].max(axis=0)
        span = (high - low).max() or 1.0
        margin = np.maximum(0.07 * span, (0.4 * span - (high - low)) / 2)
        blurs = np.full(n_axes, span * max(0.004, 0.13 * len(coordinates) ** -0.25))
        cell = f"{blurs[0] / 0.6:.2g}"
        return cls(low - margin, high + margin, blurs, f"rows per {' x '.join([cell] * n_axes)}")

    @classmethod
    def of_grid(cls, nodes: np.ndarray) -> "_View":
        """Rows gather at a grid's nodes, so density is blurred over about one node's cell."""
        spacings = np.array([2 / (len(np.unique(axis)) - 1) for axis in nodes.T])
        half = 1 + np.minimum(spacings, 0.1)
        return cls(-half, half, 0.6 * spacings, "rows per node")

    def scan(self, coordinates: Any, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a histogram of all rows over the first two axes, and the `shown` rows."""
        n_axes = min(2, len(self.low))
        counts, points = np.zeros(_BINS**n_axes, np.int64), []
        for start, piece in _pieces(coordinates):
            cells = np.zeros(len(piece), np.int64)
            for values, low, high in zip(piece.T[:n_axes], self.low, self.high, strict=False):
                cells = cells * _BINS + ((values - low) * (_BINS / (high - low))).astype(np.int64)
            counts += np.bincount(cells, minlength=len(counts))
            inside = shown[slice(*np.searchsorted(shown, [start, start + len(piece)]))]
            points.append(piece[inside - start, : len(self.low)])
        return counts.reshape([_BINS] * n_axes), np.concatenate(points)

    def smooth(self, counts: np.ndarray) -> np.ndarray:
        """Return the rows in a cell, around each bin."""
        blurs = (self.blurs * _BINS / (self.high - self.low))[: counts.ndim]
        return np.asarray(gaussian_filter(counts.astype(float), blurs) * np.prod(blurs / 0.6))


def _pieces(coordinates: Any) -> Iterator[tuple[int, np.ndarray]]:
    size = 8 * PIECE_ROWS
    return ((n, coordinates[n : n + size]) for n in range(0, len(coordinates), size))


def _draw_density(ax: Any, view: _View, counts: np.ndarray) -> None:
    density, extent = view.smooth(counts).T, np.array([view.low, view.high]).T.ravel()
    norm = Normalize(0, np.quantile(density, 0.999))
    image = ax.imshow(density, _DENSITY, norm, origin="lower", extent=tuple(extent))
    ax.figure.colorbar(image, ax=ax, label=view.label, shrink=0.7, extend="max")


def _draw_points(ax: Any, points: np.ndarray, colours: Colouring | None) -> None:
    size = float(np.clip(40_000 / len(points), 1.5, 24))
    style = {"s": size, "linewidths": 0, "rasterized": len(points) > 2000}
    if colours is not None:
        colours.scatter(ax, points, style | {"s": max(size, 7.0)})
    elif points.shape[1] == 3:
        ax.scatter(*points.T, c=points[:, 2], cmap="viridis", **style | {"s": 2 * size})
    else:
        ax.scatter(*points.T, color="#111111", alpha=0.5, **style | {"s": size / 2})


def _draw_labels(ax: Any, points: np.ndarray, labels: list[str]) -> None:
    for point, label in zip(points, labels, strict=False):
        ax.text(*point, f" {label[:24]}", fontsize=8, va="bottom", parse_math=False)


def _draw_line(
    ax: Any, view: _View, counts: np.ndarray, points: np.ndarray, colours: Colouring | None
) -> None:
    """A 1-D map: its density along the line, or the colour column against it."""
    if colours is None:
        along = np.linspace(view.low[0], view.high[0], _BINS)
        ax.fill_between(along, view.smooth(counts), color="#225ea8", linewidth=0)
        ax.set(ylabel=view.label, ylim=(0, None))
    else:
        _draw_points(ax, np.column_stack([points[:, 0], colours.values]), colours)
        ax.set_ylabel(colours.label)
        if colours.classes:
            ax.set_yticks([])
