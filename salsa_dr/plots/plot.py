"""Static pictures of a map."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.axes import Axes

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.errors import InputError
from salsa_dr.io.types import RowsLike
from salsa_dr.plots import diagnostics
from salsa_dr.plots.coloring import Limits
from salsa_dr.plots.drawing import Picture
from salsa_dr.plots.figures import Size, figure_to_save, new_axes, projection, save_figure
from salsa_dr.plots.findings import CountOrTable, Request, RowChoice
from salsa_dr.plots.look import ColorChoice, Crop, Look
from salsa_dr.plots.scene import AxisChoice, Overlays, Scene, open_scene
from salsa_dr.storage.paths import PathLike

# The pictures of how a fit went, in order of preference.
DIAGNOSTICS: dict[str, Callable[..., Axes]] = {
    "residual-variance": diagnostics.plot_residual_variance,
    "u-matrix": diagnostics.plot_u_matrix,
    "shepard": diagnostics.plot_shepard,
    "cooling": diagnostics.plot_cooling,
}


def plot(
    model: MapLike,
    data: RowsLike | None = None,
    color: ColumnLike | None = None,
    ax: Axes | None = None,
    *,
    overlay: Overlays = None,
    annotate: Tables = None,
    on: str | None = None,
    log: bool = False,
    limits: Limits | None = None,
    axes: AxisChoice = None,
    title: str | None = None,
    cmap: ColorChoice = None,
    crop: Crop = None,
    highlight: str | Sequence[str] | None = None,
    series: CountOrTable = None,
    cliffs: CountOrTable = None,
    label: RowChoice = None,
    neighbors_of: str | int | None = None,
    n_neighbors: int | None = None,
    size: Size | None = None,
    dpi: float | None = None,
) -> Axes:
    """Draw a map.

    Every row counts, however many there are. Without `color`, a 2-D map shows their density under
    at most 30,000 points. With it, rows that would share a marker become one spot: larger for more
    rows, and coloured by their mean or cut into their classes' shares.

    Parameters
    ----------
    model : estimator, path, array-like or DataFrame
        A fitted estimator, or the path of a map or of placed rows. Or another tool's coordinates:
        an array, or a frame or file with columns such as x and y, or UMAP1 and UMAP2.
    data : rows, default=None
        Rows to place on the map, in any form that `transform` takes; by default, the fitted rows.
        For another tool's coordinates, the rows that they stand for.
    color : str or array-like, default=None
        The name of a column, or a value for each row: numbers or classes. Spots with a value such
        as ``>10000`` are drawn as bounds. On an MDS map, "stress" is each row's stress.
    ax : Axes, default=None
        The axes to draw on, which for three axes of a map have ``projection="3d"``. By default,
        those of a new figure.
    overlay : rows, list or dict, default=None
        Libraries to draw over the map: one, a list, or a dict by name. Each is a store of placed
        rows, or anything that `transform` takes.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.
    log : bool, default=False
        Whether to colour on a log scale.
    limits : (low, high), default=None
        The ends of the colour scale. Either may be None.
    axes : sequence of str or int, default=None
        One to three of the map's axes, by name ("x", "x4") or by number from 1. By default all of
        them, or the first two of more than three.
    title : str, default=None
        The title, as plain text; "" leaves it out. By default, the method and the number of rows.
    cmap : str, Colormap or list of colours, default=None
        A Matplotlib colour map such as "magma" or "tab10", or colours such as "gray,red". It
        colours the numbers, the classes, the highlighted rows, or else the density.
    crop : (x0, x1, y0, y1) or "marked", default=None
        The part of the map to show. "marked" is a square around all that the arguments below mark.
    highlight : str or list of str, default=None
        Conditions, as `select` takes them. The rows that meet them are in colour, and the others
        are grey.
    series : int, path or DataFrame, default=None
        Draw the cores of so many of the largest series beside the map, up to 10; or of the first
        in a table of series or of scaffolds.
    cliffs : int, path or DataFrame, default=None
        Draw so many of the steepest cliffs in `color` as lines, or those in a table of cliffs.
    label : id, path, DataFrame or list, default=None
        Draw the structures of these rows beside the map, or of the first ones in a table.
    neighbors_of : id or SMILES, default=None
        Mark this hit and the rows that are most like it, and draw their structures beside the map.
    n_neighbors : int, default=None
        How many neighbours to mark; by default 7. Up to 9 are drawn beside the map.
    size : (width, height), default=None
        The size of a new figure, in inches: 7 by 6, or 13 by 6.4 with structures beside the map.
    dpi : float, default=None
        The resolution of a new figure. By default, Matplotlib's.

    Returns
    -------
    Axes
        The Matplotlib axes.

    Examples
    --------
    >>> plot([[0, 0], [1, 2], [2, 1]], color=["a", "b", "a"]).get_title()
    'Map of 3 rows'
    """
    scene = partial(open_scene, model, data, color, overlay=overlay, annotate=annotate, on=on)
    scene = partial(scene, log=log, limits=limits, axes=axes)
    look = Look(title=title, cmap=cmap, crop=crop, highlight=highlight)
    request = Request(
        series=series,
        cliffs=cliffs,
        label=label,
        neighbors_of=neighbors_of,
        n_neighbors=n_neighbors,
    )
    picture = on_driver(lambda _: Picture(scene(), look, request), data)
    ax = ax or new_axes(size or _usual_size(request), picture.n_axes, dpi=dpi)
    picture.draw(ax)
    return ax


def save_picture(
    scene: Scene,
    look: Look,
    request: Request,
    path: PathLike,
    *,
    show: str,
    size: Size | None,
    dpi: float,
    overwrite: bool,
) -> None:
    """Write a picture in the format that `path` ends in. Call it as the driver.

    `show` is "map", one of `DIAGNOSTICS`, or "both": the map beside the first of those it has.
    """
    model = scene.layers[0].model
    offered = [name for name in DIAGNOSTICS if _offers(model, name)]
    if show not in ("map", "both", *offered):
        choices = ", ".join(["map", *offered])
        raise InputError(f"This map has no {show} picture. --show may be: {choices}.")
    panels = ["map", *offered[:1]] if show == "both" else [show]
    width, height = _usual_size(request)
    widths = [width if name == "map" else 4.8 for name in panels]
    figure = figure_to_save(size or (sum(widths), height if "map" in panels else 4), dpi)
    places = figure.add_gridspec(1, len(panels), width_ratios=widths)
    for number, name in enumerate(panels):
        if name == "map":
            ax = figure.add_subplot(places[number], projection=projection(len(scene.axes)))
            Picture(scene, look, request).draw(ax)
        else:
            DIAGNOSTICS[name](model, figure.add_subplot(places[number]))
    save_figure(figure, path, dpi, overwrite)


def _usual_size(request: Request) -> Size:
    return (13.0, 6.4) if request.has_cards else (7.0, 6.0)


def _offers(model: object, diagnostic: str) -> bool:
    if diagnostic == "cooling":
        return diagnostics.has_cooling_curve(model)
    if diagnostic == "u-matrix" and getattr(model, "n_components_", 0) > 2:
        return False
    return hasattr(model, diagnostic.replace("-", "_") + "_")
