"""Pictures of how a fit went: its cooling, and how well its distances match."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from salsa_dr.errors import InputError

_PLAIN = {"fmt": "s", "color": "#666666"}
_STAGES = {
    "anneal": {"fmt": "o-", "color": "#225ea8", "label": "annealing"},
    "descent": _PLAIN | {"label": "plain descent"},
    "em": _PLAIN | {"label": "plain EM"},
    "polish": {"fmt": "D", "color": "#d55e00", "label": "polishing on more rows"},
    "ranks": {"fmt": "^", "color": "#009e73", "label": "non-metric"},
}


def plot_cooling(model: Any, ax: Any = None) -> Any:
    """Draw the free energy or stress at each temperature of a fit; return the Matplotlib axes."""
    stressed = hasattr(model, "stress_") and hasattr(model, "history_")
    if not stressed:
        for attribute in ("history_", "noise_variance_"):
            require_result(model, attribute, "cooling curve")
    (_draw_stresses if stressed else _draw_free_energies)(model, ax := axes_or_new(ax))
    ax.set_title(f"Cooling: {model.n_iter_:,} passes")
    ax.legend(frameon=False)
    return ax


def plot_shepard(model: Any, ax: Any = None) -> Any:
    """Draw distances on the map against dissimilarities, and return the Matplotlib axes.

    The pairs are those among up to 200 of the fitted rows. The line is where a perfect map would
    put them: the diagonal, or a non-metric fit's rising curve.
    """
    require_result(model, "shepard_", "Shepard diagram")
    ax, (given, found) = axes_or_new(ax), model.shepard_.T
    few = len(given) < 2000
    style = {"s": 14 if few else 3, "alpha": 0.6 if few else 0.2, "rasterized": not few}
    ax.scatter(given, found, color="#225ea8", linewidths=0, **style)
    curve, end = getattr(model, "disparities_", None), given.max(initial=0)
    name = "distance = dissimilarity" if curve is None else "monotone fit"
    curve = np.array([[0, 0], [end, end]]) if curve is None else curve[curve[:, 0] <= end]
    ax.plot(*curve.T, color="#d55e00", label=name)
    ax.set(xlabel="dissimilarity", ylabel="distance on the map", xlim=(0, None), ylim=(0, None))
    stress = f"\nstress {model.stress_:.4g}" if hasattr(model, "stress_") else ""
    ax.set_title(f"Shepard diagram: {len(given):,} pairs{stress}")
    ax.legend(frameon=False, loc="upper left")
    return ax


def plot_residual_variance(fitted: Any, ax: Any = None) -> Any:
    """Draw an Isomap's residual variance against its dimensions; return the Matplotlib axes.

    The curve stops falling at the intrinsic dimension, so fit more components than you expect.
    """
    require_result(fitted, "residual_variance_", "residual variance")
    ax, values = axes_or_new(ax), fitted.residual_variance_
    ax.plot(np.arange(1, len(values) + 1), values, "o-", color="#225ea8", clip_on=False)
    ax.set(xlabel="dimensions", ylabel="residual variance, $1 - r^2$", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_title("Geodesics against distances on the map")
    return ax


def require_result(model: Any, attribute: str, picture: str) -> None:
    if not hasattr(model, attribute):
        raise InputError(f"This {type(model).__name__} has no {picture}. Draw its map instead.")


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(5, 4), layout="constrained").add_subplot()


def _draw_stages(history: np.ndarray, value: str, ax: Any) -> None:
    for stage, style in _STAGES.items():
        if len(steps := history[history["stage"] == stage]):
            ax.errorbar(steps["temperature"], steps[value], markersize=4, **style)


def _draw_stresses(model: Any, ax: Any) -> None:
    levels = model.history_[["stage", "temperature", "rows"]]
    _draw_stages(model.history_[np.append(levels[1:] != levels[:-1], True)], "stress", ax)
    ax.set(xlabel="temperature (shift over the typical dissimilarity)", ylabel="stress")
    ax.invert_xaxis()


def _draw_free_energies(model: Any, ax: Any) -> None:
    _draw_stages(model.history_, "free_energy", ax)
    ax.axvline(model.critical_temperature_, color="0.5", ls=":", label="first critical temperature")
    ax.set(xscale="log", xlabel="temperature", ylabel="free energy per row")
    low, high = ax.get_xlim()
    ticks = [t for t in np.outer(10.0 ** np.arange(6), [1, 2, 5]).ravel() if low <= t <= high]
    ax.set_xticks(ticks)
    ax.set_xlim(high, low)
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
