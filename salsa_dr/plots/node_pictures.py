"""Pictures with a colour for each node: landscapes, magnification, and comparisons."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, StrMethodFormatter

from salsa_dr.analysis.comparison.compare import Comparison
from salsa_dr.analysis.landscapes.landscapes import Landscape
from salsa_dr.analysis.landscapes.nodes import magnification
from salsa_dr.analysis.maps.subjects import gtm_of, open_model
from salsa_dr.errors import InputError
from salsa_dr.parameters import require
from salsa_dr.plots.coloring import OTHER, PALETTE, checked_limits
from salsa_dr.plots.figures import literal, require_drawable, save_figure
from salsa_dr.plots.marks import mark_bounds

SOLID_ROWS = 10  # a node with fewer is faded
_FAINT = 0.2  # the opacity below which a node is hardly seen
_VIEWS = {
    "density": ("density",),
    "property": ("mean", "std", "density"),
    "class": ("probability", "classes", "density"),
}


@dataclass(frozen=True)
class _Field:
    """A value for each node, or the number of one of `classes`; and the rows behind it."""

    centres: np.ndarray
    shape: tuple[int, ...]
    title: str
    label: str
    values: np.ndarray
    scale: ScalarMappable | None = None
    support: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    unit: str = "node"
    ticks: tuple[str, ...] = ()  # words for the ends and the middle of the scale
    note: str = ""
    bounds: np.ndarray | None = None  # where a mean is only a bound, as `Landscape.bounds`

    def colours(self) -> np.ndarray:
        if self.scale is not None:
            colours = self.scale.to_rgba(np.ma.masked_invalid(self.values))
        else:
            palette = np.array([(*to_rgb(one), 1.0) for one in (*PALETTE, OTHER)])
            colours = palette[np.minimum(self.values, len(PALETTE))]
        if self.support is not None:
            colours[:, 3] *= _opacity(self.support)
        return np.asarray(colours)


def _opacity(rows: Any) -> Any:
    return np.minimum(np.log1p(rows) / np.log1p(SOLID_ROWS), 1)


def plot_landscape(
    subject: Any, of: Any = None, ax: Any = None, *, show: str | None = None, limits: Any = None
) -> Any:
    """Draw a landscape or a comparison, and return the Matplotlib axes. Thin nodes are faded.

    Parameters
    ----------
    subject : what `landscape` or `compare` returned; or a GTM, for its magnification
    of : optional
        The class whose probability is shown. By default the rarest; but of three or more, unless
        one has 80% of the rows, each node's commonest class is shown.
    ax : Matplotlib axes, optional
        For a 3-D map, axes with ``projection="3d"``.
    show : {"mean", "std", "probability", "classes", "density", "magnification"}, optional
    limits : (low, high), optional
        The ends of the colour scale. Either may be None.
    """
    field = _field(subject, of, show, limits)
    if ax is None:
        from matplotlib import pyplot

        ax = _axes(pyplot.figure(figsize=(7, 6), layout="compressed"), field)
    if (len(field.shape) == 3) != (ax.name == "3d"):
        raise InputError("A 3-D map, and no other, needs axes made with projection='3d'.")
    return _draw(ax, field)


def save_landscape(
    subject: Any, path: str, size: Any, dpi: int, *, overwrite: bool = False, **look: Any
) -> None:
    """Write what `plot_landscape` draws, in the format that `path` ends in."""
    require_drawable(size := size or (7, 6), dpi)
    field, figure = _field(subject, **look), Figure(figsize=size, layout="compressed")
    _draw(_axes(figure, field), field)
    save_figure(figure, path, dpi, overwrite)


def _axes(figure: Any, field: _Field) -> Any:
    return figure.add_subplot(projection="3d" if len(field.shape) == 3 else None)


def _field(subject: Any, of: Any = None, show: str | None = None, limits: Any = None) -> _Field:
    if isinstance(subject, Comparison):
        field = _difference(subject)
    elif isinstance(subject, Landscape) and show != "magnification":
        field = _of_landscape(subject, of, show)
    else:
        model = subject.model if isinstance(subject, Landscape) else open_model(subject)
        grid, factors = gtm_of(model, "Magnification").grid, magnification(model)
        scale = ScalarMappable(LogNorm(*_span(factors.clip(factors.max() * 1e-4))), "cividis")
        field = _Field(
            grid.nodes, grid.shape, "Magnification", "data per unit of the map", factors, scale
        )
    if limits is not None and field.scale is not None:
        limits = checked_limits(limits, isinstance(field.scale.norm, LogNorm))
        low, high = (
            old if new is None else new
            for old, new in zip(field.scale.get_clim(), limits, strict=True)
        )
        checked_limits((low, high), log=False)
        field.scale.set_clim(low, high)
    return field


def _span(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    return (low, high) if high > low else (low, low + max(abs(low), 1))


def _of_landscape(found: Landscape, of: Any, show: str | None) -> _Field:
    views, grid, name = _VIEWS[found.kind], found.model._model.grid, str(found.name)
    if show is None:
        mixed = found.kind == "class" and len(found.classes) > 2 and max(found.survey.overall) < 0.8
        show = "classes" if mixed and of is None else views[0]
    require(f"show, for a {found.kind} landscape,", show, Literal[(*views, "magnification")])
    if show == "density":
        scale = ScalarMappable(LogNorm(*_span(found.density.clip(0.5))), "YlGnBu")
        scale.cmap = scale.cmap.with_extremes(under="white")
        title = f"Density of {found.n_rows:,} rows"
        return _Field(grid.nodes, grid.shape, title, "rows at the node", found.density, scale)
    title, support = f"{name} of {found.n_rows - found.n_missing:,} rows", found.support
    if show == "classes":
        order = np.argsort(-found.survey.overall, kind="stable")
        names = tuple(str(found.classes[n]) for n in order)
        commonest = found.survey.sums[:, order].argmax(axis=1)
        return _Field(
            grid.nodes, grid.shape, title, "commonest class", commonest, None, support, names
        )
    if show == "probability":
        number = found.class_number(of)
        values, label = (
            found.probabilities[:, number],
            f"share with {name} = {found.classes[number]}",
        )
    else:
        values, label = (
            getattr(found, show),
            f"{'mean' if show == 'mean' else 'standard deviation'} of {name}",
        )
        label += f" ({found.unit})" if found.unit and found.unit not in name else ""
    # Nodes that are all but invisible must not stretch the scale.
    low, high = _span(values[support >= min(2.0, np.quantile(support[np.isfinite(values)], 0.5))])
    scale = ScalarMappable(
        Normalize(*((0, min(high, 1)) if show == "probability" else (low, high))), "viridis"
    )
    if found.n_censored:
        title += f" ({found.n_censored:,} censored)"
    bounds = found.bounds if show == "mean" else None
    return _Field(grid.nodes, grid.shape, title, label, values, scale, support, bounds=bounds)


def _difference(found: Comparison) -> _Field:
    (p, q), (a, b) = found.shares, found.names
    values = np.divide(p - q, p + q, out=np.full_like(p, np.nan), where=p + q > 0)
    title = "\n".join(
        f"{novelty.share:.1%} of {name} is new to {other}"
        for novelty, name, other in zip(found.novelty, (a, b), (b, a), strict=True)
        if novelty
    )
    note = "colours only show where rows lie; what is new is judged between the rows"
    label, ticks = (
        "difference in share, over the sum",
        (f"only\n{literal(b, 16)}", "equal", f"only\n{literal(a, 16)}"),
    )
    # Had the smaller library as large a share here, it would have so many rows to show.
    support = (p + q) * min(one.n_rows for one in found.tallies)
    scale = ScalarMappable(Normalize(-1, 1), colormaps["RdYlBu_r"])
    return _Field(
        found.centres,
        found.shape,
        title,
        label,
        values,
        scale,
        support,
        unit=found.unit,
        ticks=ticks,
        note=note,
    )


def _mark_bounds(ax: Any, field: _Field, kinds: np.ndarray) -> None:
    """Mark the nodes whose mean is a bound; on a 1-D map, at the top of their bars."""
    places = field.centres
    if len(field.shape) == 1:
        places = np.column_stack([places, field.values])
    if len(field.shape) == 3:
        ax.computed_zorder = False  # by depth, the nodes would hide some of the marks
    if keys := mark_bounds(ax, places, kinds):
        ax.legend(
            handles=keys, loc="upper left", bbox_to_anchor=(0, -0.09), frameon=False, fontsize=8
        )


def _draw(ax: Any, field: _Field) -> Any:
    colours, (low, high) = field.colours(), (field.centres.min(axis=0), field.centres.max(axis=0))
    half = (high - low) / (np.array(field.shape) - 1) / 2
    if len(field.shape) == 2:
        image = colours.reshape(*field.shape, 4).transpose(1, 0, 2)
        extent = tuple(np.column_stack([low - half, high + half]).ravel())
        ax.imshow(image, origin="lower", extent=extent, interpolation="nearest")
    elif len(field.shape) == 3:
        ax.scatter(
            *field.centres.T, c=colours, s=600 / max(field.shape), linewidths=0, depthshade=False
        )
    else:
        heights = field.support if field.classes else np.nan_to_num(field.values)
        ax.bar(field.centres[:, 0], heights, 2 * half[0], color=colours)
        ax.set_ylabel("rows at the node" if field.classes else "")
    if field.bounds is not None:
        _mark_bounds(ax, field, field.bounds * (colours[:, 3] > _FAINT))
    ax.set(**{f"{axis}label": axis for axis in "xyz"[: len(field.shape)]})
    ax.set_title(literal(field.title), fontsize=11, wrap=True)
    for axis in "xyz"[: len(field.shape)] if field.unit == "node" else "":
        ax.set(**{f"{axis}ticks": [-1, -0.5, 0, 0.5, 1]})

    if field.scale is not None:
        values, (least, most) = field.values[colours[:, 3] > _FAINT], field.scale.get_clim()
        beyond = int((values < least).any() and field.support is not None) + 2 * int(
            (values > most).any()
        )
        extend = ("neither", "min", "max", "both")[beyond]
        pad = 0.12 if len(field.shape) == 3 else 0.03
        bar = ax.figure.colorbar(
            field.scale, ax=ax, label=literal(field.label), shrink=0.75, extend=extend, pad=pad
        )
        if field.ticks:
            bar.set_ticks([-1, 0, 1], labels=field.ticks)
        elif isinstance(field.scale.norm, LogNorm):
            steps = (1, 2, 5) if most < 300 * least else (1,)
            bar.locator = LogLocator(subs=steps if most > 10 * least else "all")
            bar.formatter = StrMethodFormatter("{x:,g}")
            bar.minorticks_off()
    else:
        names = (*field.classes[: len(PALETTE)], *("other",) * (len(field.classes) > len(PALETTE)))
        keys = [
            Patch(color=c, label=f" {literal(n, 30)}")
            for n, c in zip(names, (*PALETTE, OTHER), strict=False)
        ]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": 8}
        ax.legend(handles=keys, title=field.label, **place)
    if field.support is not None:
        note = f"{field.unit}s with under {SOLID_ROWS} rows are faded\n{field.note}".strip()
        ax.annotate(
            note,
            (1, 0),
            (0, -34),
            "axes fraction",
            "offset points",
            ha="right",
            va="top",
            fontsize=8,
            color="#555555",
        )
    return ax
