"""Pictures with a colour for each node: landscapes, magnification, and comparisons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, StrMethodFormatter

from salsa_dr.analysis.arguments import MapLike
from salsa_dr.analysis.comparison.compare import Comparison
from salsa_dr.analysis.landscapes.landscapes import Landscape
from salsa_dr.analysis.landscapes.nodes import magnification
from salsa_dr.analysis.maps.models import gtm_of, open_model
from salsa_dr.parameters import require
from salsa_dr.plots.coloring import OTHER, PALETTE, Limits, checked_limits
from salsa_dr.plots.figures import (
    Size,
    figure_to_save,
    literal,
    new_axes,
    projection,
    require_projection,
    save_figure,
)
from salsa_dr.plots.legend import open_ends
from salsa_dr.plots.marks import SCALE, bound_entries, mark_bounds, scatter

Subject: TypeAlias = Landscape | Comparison | MapLike
SOLID_ROWS = 10  # a node with fewer is faded
_FAINT = 0.2  # the opacity below which a node is hardly seen
_CLASS_COLORS = (*PALETTE, OTHER)
_VIEWS = {
    "density": ("density",),
    "property": ("mean", "std", "density"),
    "class": ("probability", "classes", "density"),
}


def plot_landscape(
    subject: Subject,
    of: object = None,
    ax: Axes | None = None,
    *,
    show: str | None = None,
    limits: Limits | None = None,
) -> Axes:
    """Draw a landscape or a comparison. Nodes with few rows are faded.

    Parameters
    ----------
    subject : Landscape, Comparison, GTM or path
        What `landscape` or `compare` returned; or a GTM, for its magnification.
    of : class, default=None
        The class whose probability is shown. By default the rarest; but of three or more, unless
        one has 80% of the rows, each node's commonest class is shown.
    ax : Axes, default=None
        The axes to draw on, which for a 3-D map have ``projection="3d"``. By default, those of a
        new figure.
    show : {"mean", "std", "probability", "classes", "density", "magnification"}, default=None
        What the colours stand for. By default, what suits the kind of landscape.
    limits : (low, high), default=None
        The ends of the colour scale. Either may be None.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> from salsa_dr import GTM, landscape
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> plot_landscape(landscape(GTM(grid_size=8).fit(X), X)).get_title()
    'Density of 300 rows'
    """
    picture = _picture_of(subject, of, show, limits)
    ax = ax or new_axes((7, 6), len(picture.shape))
    require_projection(ax, len(picture.shape))
    picture.draw(ax)
    return ax


def save_landscape(
    subject: Subject, path: str, size: Size | None, dpi: int, *, overwrite: bool, **look: Any
) -> None:
    """Write what `plot_landscape` draws with the options `look`, in the format of `path`."""
    figure, picture = figure_to_save(size or (7, 6), dpi), _picture_of(subject, **look)
    picture.draw(figure.add_subplot(projection=projection(len(picture.shape))))
    save_figure(figure, path, dpi, overwrite)


@dataclass
class _NodePicture:
    """A grid with a value at each node: on a `scale`, or else the number of one of `classes`."""

    centers: np.ndarray
    shape: tuple[int, ...]
    title: str
    label: str
    values: np.ndarray
    scale: ScalarMappable | None = None
    support: np.ndarray | None = None  # the rows behind each value
    classes: tuple[str, ...] = ()
    unit: str = "node"
    ticks: tuple[str, ...] = ()  # words for the ends and the middle of the scale
    note: str = ""
    bounds: np.ndarray | None = None  # where a mean is only a bound, as `Landscape.bounds`

    def draw(self, ax: Axes) -> None:
        if self.scale is None:
            colors = to_rgba_array(_CLASS_COLORS)[np.minimum(self.values, len(PALETTE))]
        else:
            colors = np.asarray(self.scale.to_rgba(np.ma.masked_invalid(self.values)))
        if self.support is not None:
            colors[:, 3] *= np.minimum(np.log1p(self.support) / np.log1p(SOLID_ROWS), 1)
            note = f"{self.unit}s with under {SOLID_ROWS} rows are faded\n{self.note}".strip()
            annotate = partial(ax.annotate, xycoords="axes fraction", textcoords="offset points")
            annotate(note, (1, 0), (0, -34), ha="right", va="top", fontsize=8, color="#555555")
        self._draw_nodes(ax, colors)
        visible = colors[:, 3] > _FAINT
        if self.bounds is not None:
            self._mark_bounds(ax, self.bounds * visible)
        for axis in "xyz"[: len(self.shape)]:
            ax.set(**{f"{axis}label": axis})
            if self.unit == "node":
                ax.set(**{f"{axis}ticks": [-1, -0.5, 0, 0.5, 1]})
        ax.set_title(literal(self.title), fontsize=11, wrap=True)
        if self.scale is None:
            self._list_classes(ax)
        else:
            self._draw_color_bar(ax, self.scale, self.values[visible])

    def _draw_nodes(self, ax: Axes, colors: np.ndarray) -> None:
        low, high = self.centers.min(axis=0), self.centers.max(axis=0)
        steps = (high - low) / (np.array(self.shape) - 1)
        if len(self.shape) == 2:
            image = colors.reshape(*self.shape, 4).transpose(1, 0, 2)
            extent = tuple(np.column_stack([low - steps / 2, high + steps / 2]).ravel())
            ax.imshow(image, origin="lower", extent=extent, interpolation="nearest")
        elif len(self.shape) == 3:
            scatter(ax, self.centers, 600 / max(self.shape), c=colors)
        elif self.classes and self.support is not None:
            ax.bar(self.centers[:, 0], self.support, steps[0], color=colors)
            ax.set_ylabel("rows at the node")
        else:
            ax.bar(self.centers[:, 0], np.nan_to_num(self.values), steps[0], color=colors)

    def _mark_bounds(self, ax: Axes, kinds: np.ndarray) -> None:
        """Mark the nodes whose mean is a bound; on a 1-D map, at the top of their bars."""
        places = self.centers
        if len(self.shape) == 1:
            places = np.column_stack([places, self.values])
        if hasattr(ax, "computed_zorder"):
            ax.computed_zorder = False  # by depth, the nodes would hide some of the marks
        mark_bounds(ax, places, kinds)
        if entries := bound_entries(kinds):
            _legend(ax, entries, corner=(0, -0.09))

    def _list_classes(self, ax: Axes) -> None:
        names = [*self.classes[: len(PALETTE)], "other"][: len(self.classes)]
        pairs = zip(names, _CLASS_COLORS, strict=False)
        entries = [Patch(color=color, label=f" {literal(name, 30)}") for name, color in pairs]
        _legend(ax, entries, corner=(1, 1), title=self.label)

    def _draw_color_bar(self, ax: Axes, scale: ScalarMappable, values: np.ndarray) -> None:
        low, high = scale.get_clim()
        extend = open_ends(values, -np.inf if self.support is None else low, high)
        pad = 0.12 if len(self.shape) == 3 else 0.03
        label = literal(self.label)
        bar = ax.figure.colorbar(scale, ax=ax, label=label, shrink=0.75, extend=extend, pad=pad)
        if self.ticks:
            bar.set_ticks([-1, 0, 1], labels=self.ticks)
        elif isinstance(scale.norm, LogNorm):
            steps = (1, 2, 5) if high < 300 * low else (1,)
            bar.locator = LogLocator(subs=steps if high > 10 * low else "all")
            bar.formatter = StrMethodFormatter("{x:,g}")
            bar.minorticks_off()


def _legend(
    ax: Axes, entries: Sequence[Artist], corner: tuple[float, float], title: str = ""
) -> None:
    ax.legend(
        handles=entries,
        title=title,
        loc="upper left",
        bbox_to_anchor=corner,
        frameon=False,
        fontsize=8,
    )


def _picture_of(
    subject: Subject, of: object = None, show: str | None = None, limits: Limits | None = None
) -> _NodePicture:
    if isinstance(subject, Comparison):
        picture = _of_comparison(subject)
    elif isinstance(subject, Landscape) and show != "magnification":
        picture = _of_landscape(subject, of, show)
    else:
        model = subject.model if isinstance(subject, Landscape) else open_model(subject)
        factors = magnification(model)
        scale = ScalarMappable(LogNorm(*_span(factors.clip(factors.max() * 1e-4))), "cividis")
        picture = _on_nodes(model)("Magnification", "data per unit of the map", factors, scale)
    if limits is not None and picture.scale is not None:
        picture.scale.set_clim(*checked_limits(limits, isinstance(picture.scale.norm, LogNorm)))
        checked_limits(picture.scale.get_clim(), log=False)
    return picture


def _on_nodes(model: object) -> Callable[..., _NodePicture]:
    """Return what makes a picture on a GTM's grid."""
    grid = gtm_of(model, "A landscape").grid
    return partial(_NodePicture, grid.nodes, grid.shape)


def _span(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return (low, high) if high > low else (low, low + max(abs(low), 1))


def _of_landscape(found: Landscape, of: object, show: str | None) -> _NodePicture:
    views, picture = _VIEWS[found.kind], _on_nodes(found.model)
    statistics, support = found.statistics, found.support
    if show is None:
        mixed = len(statistics.classes) > 2 and max(statistics.overall) < 0.8
        show = "classes" if mixed and of is None else views[0]
    require(f"show, for a {found.kind} landscape,", show, Literal[(*views, "magnification")])
    if show == "density":
        scale = ScalarMappable(LogNorm(*_span(found.density.clip(0.5))), "YlGnBu")
        scale.cmap = scale.cmap.with_extremes(under="white")
        return picture(
            f"Density of {found.n_rows:,} rows", "rows at the node", found.density, scale
        )
    title = f"{found.name} of {found.n_rows - found.n_missing:,} rows"
    if show == "classes":
        order = np.argsort(-statistics.overall, kind="stable")
        names = tuple(str(found.classes[n]) for n in order)
        commonest = statistics.sums[:, order].argmax(axis=1)
        return picture(title, "commonest class", commonest, support=support, classes=names)
    if show == "probability":
        number = found.class_number(of)
        values = found.probabilities[:, number]
        label = f"share with {found.name} = {found.classes[number]}"
    else:
        values = getattr(found, show)
        label = f"{'mean' if show == 'mean' else 'standard deviation'} of {found.name}"
        if found.unit not in str(found.name):
            label += f" ({found.unit})"
    # Nodes that are all but invisible must not stretch the scale.
    low, high = _span(values[support >= min(2.0, np.median(support[np.isfinite(values)]))])
    norm = Normalize(0, min(high, 1)) if show == "probability" else Normalize(low, high)
    if found.n_censored:
        title += f" ({found.n_censored:,} censored)"
    bounds = found.bounds if show == "mean" else None
    return picture(
        title, label, values, ScalarMappable(norm, SCALE), support=support, bounds=bounds
    )


def _of_comparison(found: Comparison) -> _NodePicture:
    a, b = found.names
    difference, total = np.subtract(*found.shares), found.shares.sum(axis=0)
    title = "\n".join(
        f"{novelty.share:.1%} of {name} is new to {other}"
        for novelty, name, other in zip(found.novelty, (a, b), (b, a), strict=True)
        if novelty
    )
    return _NodePicture(
        found.centers,
        found.shape,
        title,
        label="difference in share, over the sum",
        values=difference / np.where(total > 0, total, np.nan),
        scale=ScalarMappable(Normalize(-1, 1), "RdYlBu_r"),
        # Had the smaller library as large a share here, it would have so many rows to show.
        support=total * min(one.n_rows for one in found.tallies),
        unit=found.unit,
        ticks=(f"only\n{literal(b, 16)}", "equal", f"only\n{literal(a, 16)}"),
        note="colours only show where rows lie; what is new is judged between the rows",
    )
