"""Static pictures of a map."""

from importlib import import_module
from typing import Any

from matplotlib.figure import Figure

from salsa_dr.errors import InputError
from salsa_dr.execution.selection import current_executor
from salsa_dr.plots.drawing import Picture
from salsa_dr.plots.figures import require_drawable, save_figure
from salsa_dr.plots.scene import Scene, open_scene
from salsa_dr.storage.paths import PathLike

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
        The name of a column, or a value for each row: numbers or classes. Spots with a value such
        as ``>10000`` are drawn as bounds. On an MDS map, "stress" is each row's stress.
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

    def survey() -> Picture:
        given = {"overlay": overlay, "annotate": annotate, "on": on, "log": log, "limits": limits}
        return Picture.of(open_scene(model, data, color, axes=axes, **given))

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
    overwrite: bool = False,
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
        picture = Picture.of(scene)
        ax = picture.add_axes(figure, places[0])
    if beside:
        _, module, name = DIAGNOSTICS[beside]
        getattr(import_module(f"{__package__}.{module}"), name)(
            model, figure.add_subplot(places[-1])
        )
    if mapped:
        picture.draw(ax)
    save_figure(figure, path, dpi, overwrite)


def _offers(model: Any, diagnostic: str) -> bool:
    if diagnostic == "cooling" and not any(
        hasattr(model, n) for n in ("stress_", "noise_variance_")
    ):
        return False
    if diagnostic == "u-matrix" and getattr(model, "n_components_", 0) > 2:
        return False
    return hasattr(model, DIAGNOSTICS[diagnostic][0])
