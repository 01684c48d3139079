"""Pictures of how a fit went: its cooling, its distances, its dimensions and its U-matrix."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from salsa_dr.errors import InputError
from salsa_dr.plots.figures import BLUE, new_axes

if TYPE_CHECKING:
    from salsa_dr.methods.gtm.gtm import GTM
    from salsa_dr.methods.isomap.isomap import Isomap
    from salsa_dr.methods.mds.mds import MDS
    from salsa_dr.methods.prototypes.som import SOM

# The line style, the colour and the label of each stage of a fit.
_STAGES = {
    "anneal": ("o-", BLUE, "annealing"),
    "descent": ("s", "#666666", "plain descent"),
    "em": ("s", "#666666", "plain EM"),
    "polish": ("D", "#d55e00", "polishing on more rows"),
    "ranks": ("^", "#009e73", "non-metric"),
}


def plot_cooling(model: "GTM | MDS", ax: Axes | None = None) -> Axes:
    """Draw the free energy or the stress at each temperature of a fit.

    Parameters
    ----------
    model : GTM or MDS
        A fitted estimator.
    ax : Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> from salsa_dr import GTM
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> plot_cooling(GTM(grid_size=6).fit(X)).get_ylabel()
    'free energy per row'
    """
    ax = _axes_for(model, has_cooling_curve(model), "cooling curve", ax)
    history = model.history_
    if hasattr(model, "stress_"):
        levels = history[["stage", "temperature", "rows"]]
        last_of_level = np.append(levels[1:] != levels[:-1], True)
        _draw_stages(ax, history[last_of_level], "stress")
        ax.set(xlabel="temperature (shift over the typical dissimilarity)", ylabel="stress")
        ax.invert_xaxis()
    else:
        _draw_stages(ax, history, "free_energy")
        critical = model.critical_temperature_
        ax.axvline(critical, color="0.5", ls=":", label="first critical temperature")
        ax.set(xscale="log", xlabel="temperature", ylabel="free energy per row")
        low, high = ax.get_xlim()
        ticks = np.outer(10.0 ** np.arange(6), [1, 2, 5]).ravel()
        ax.set_xticks(ticks[(low <= ticks) & (ticks <= high)])
        ax.set_xlim(high, low)
        ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.set_title(f"Cooling: {model.n_iter_:,} passes")
    ax.legend(frameon=False)
    return ax


def has_cooling_curve(model: object) -> bool:
    """Tell whether a fit recorded its stress or its free energy at each temperature."""
    has_cost = hasattr(model, "stress_") or hasattr(model, "noise_variance_")
    return has_cost and hasattr(model, "history_")


def _draw_stages(ax: Axes, history: np.ndarray, cost: str) -> None:
    for stage, (style, color, label) in _STAGES.items():
        if len(steps := history[history["stage"] == stage]):
            ax.plot(steps["temperature"], steps[cost], style, color=color, label=label, ms=4)


def plot_shepard(model: object, ax: Axes | None = None) -> Axes:
    """Draw distances on the map against dissimilarities.

    The pairs are those among up to 200 of the fitted rows. The line is where a perfect map would
    put them: the diagonal, or a non-metric fit's rising curve.

    Parameters
    ----------
    model : estimator
        A fitted one that has `shepard_`, such as `MDS`.
    ax : Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> from salsa_dr import MDS
    >>> X = np.random.default_rng(0).normal(size=(30, 3))
    >>> plot_shepard(MDS().fit(X)).get_xlabel()
    'dissimilarity'
    """
    pairs = getattr(model, "shepard_", None)
    ax = _axes_for(model, pairs is not None, "Shepard diagram", ax)
    given, drawn = np.asarray(pairs).T
    many = len(given) >= 2000
    area, alpha = (3, 0.2) if many else (14, 0.6)
    ax.scatter(given, drawn, area, color=BLUE, linewidths=0, alpha=alpha, rasterized=many)
    end = given.max(initial=0)
    if (curve := getattr(model, "disparities_", None)) is None:
        ax.plot([0, end], [0, end], color="#d55e00", label="distance = dissimilarity")
    else:
        ax.plot(*curve[curve[:, 0] <= end].T, color="#d55e00", label="monotone fit")
    ax.set(xlabel="dissimilarity", ylabel="distance on the map", xlim=(0, None), ylim=(0, None))
    stress = f"\nstress {model.stress_:.4g}" if hasattr(model, "stress_") else ""
    ax.set_title(f"Shepard diagram: {len(given):,} pairs{stress}")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_residual_variance(fitted: "Isomap", ax: Axes | None = None) -> Axes:
    """Draw an Isomap's residual variance against the number of its dimensions.

    The curve stops falling at the intrinsic dimension, so fit more components than you expect.

    Parameters
    ----------
    fitted : Isomap
        A fitted estimator.
    ax : Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> from salsa_dr import Isomap
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> plot_residual_variance(Isomap(n_components=3).fit(X)).get_xlabel()
    'dimensions'
    """
    ax = _axes_for(fitted, hasattr(fitted, "residual_variance_"), "residual variance", ax)
    values = fitted.residual_variance_
    ax.plot(np.arange(1, len(values) + 1), values, "o-", color=BLUE, clip_on=False)
    ax.set(xlabel="dimensions", ylabel="residual variance, $1 - r^2$", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_title("Geodesics against distances on the map")
    return ax


def plot_u_matrix(fitted: "SOM", ax: Axes | None = None) -> Axes:
    """Shade each node of a self-organising map by its mean distance from its neighbours.

    Ridges show where neighbouring nodes stand for unlike rows. The axes are in the map's
    coordinates, so rows can be drawn on top.

    Parameters
    ----------
    fitted : SOM
        A fitted estimator with one or two components.
    ax : Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> from salsa_dr import SOM
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> plot_u_matrix(SOM(grid_size=5).fit(X)).get_title()
    'U-matrix: 5 x 5 nodes'
    """
    if np.ndim(getattr(fitted, "u_matrix_", 0)) > 2:
        raise InputError("A U-matrix is drawn for one or two axes. Slice u_matrix_ to draw three.")
    ax = _axes_for(fitted, hasattr(fitted, "u_matrix_"), "U-matrix", ax)
    nodes, heights = fitted.latent_nodes_, fitted.u_matrix_.ravel()
    label = "distance to neighbours"
    ax.set_title(f"U-matrix: {' x '.join(map(str, fitted.grid_size_))} nodes")
    if nodes.shape[1] == 1:
        ax.bar(nodes[:, 0], heights, width=1, color=BLUE)
        ax.set(xlabel="x", ylabel=label)
        return ax
    n_corners = 6 if fitted.topology_ == "hexagonal" else 4
    angles = np.pi * (1 + 2 * np.arange(n_corners)) / n_corners
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(angles[0]))
    cells = PolyCollection(nodes[:, None] + corners, array=heights, cmap="bone_r", edgecolor="face")
    ax.add_collection(cells)
    ax.margins(0)
    ax.autoscale_view()
    ax.set(xlabel="x", ylabel="y", aspect="equal")
    ax.figure.colorbar(cells, cax=ax.inset_axes((1.04, 0, 0.04, 1)), label=label)
    return ax


def _axes_for(model: object, has_picture: bool, picture: str, ax: Axes | None) -> Axes:
    """Return the given axes or new ones, unless the model has no such picture."""
    if not has_picture:
        raise InputError(f"This {type(model).__name__} has no {picture}. Draw its map instead.")
    return ax or new_axes((5, 4), layout="constrained")
