"""`explore`: a map as a notebook's widget, and as one HTML file to explore offline."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.explorer.contents import contents
from salsa_dr.explorer.document import document
from salsa_dr.io.types import RowsLike
from salsa_dr.parameters import Count, require
from salsa_dr.plots.coloring import Limits
from salsa_dr.plots.scene import AxisChoice, Overlays, Scene, column_name, open_scene
from salsa_dr.storage.outputs import PICTURE, SIGNATURE
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import write_file

if TYPE_CHECKING:
    import pandas as pd

    from salsa_dr.explorer.widget import MapWidget

MOST_BYTES = 19_500_000


class Page:
    """What `explore` returns. A notebook shows it as a widget.

    Attributes
    ----------
    selection : DataFrame
        The rows in the widget's lasso that pass its filters, as `select` gives them.
    html : str
        The whole offline page, which is written on first use.
    widget : anywidget.AnyWidget
        The widget itself, to lay out among others.
    height : int
        Its height in a notebook, in pixels.
    """

    def __init__(self, sample: int | None, height: int = 720) -> None:
        self._sample = sample
        self.height = height

    def open(self, scene: Scene, hover: Sequence[str] | None) -> None:
        """Give the page what it is to show. Call it as the driver, which alone keeps that."""
        for layer in scene.layers:
            layer.require_whole("A page")
        names = [hover] if isinstance(hover, str) else hover or []
        self._hover = [column_name(scene.layers, name) for name in names]
        self._scene = scene

    @cached_property
    def html(self) -> str:
        return on_driver(lambda _: self._write())

    def _write(self) -> str:
        title = self._scene.title
        room = MOST_BYTES - len(document(title, "file", {}).encode())
        return document(title, "file", contents(self._scene, self._hover, self._sample, room))

    @cached_property
    def widget(self) -> "MapWidget":
        from salsa_dr.explorer.session import Session
        from salsa_dr.explorer.widget import MapWidget

        session = Session(self._scene, self._hover or None)
        return MapWidget(session, self._scene.title, self.height)

    @property
    def selection(self) -> "pd.DataFrame":
        return self.widget.selection()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write it as one file, which opens from disk with no network.

        Parameters
        ----------
        path : str or path
            Where to write it. An earlier page there is replaced.
        overwrite : bool, default=False
            Whether any other file there may be replaced too.
        """
        content = f"{self.html}<!-- {SIGNATURE} -->\n".encode()
        on_driver(lambda _: write_file(path, content, overwrite, PICTURE))

    def _repr_mimebundle_(self, **options: dict) -> tuple[dict, dict] | None:
        return self.widget._repr_mimebundle_(**options)


def explore(
    model: MapLike,
    data: RowsLike | None = None,
    color: ColumnLike | None = None,
    *,
    hover: Sequence[str] | None = None,
    overlay: Overlays = None,
    annotate: Tables = None,
    on: str | None = None,
    log: bool = False,
    limits: Limits | None = None,
    axes: AxisChoice = None,
    sample: int | None = None,
    height: int = 720,
) -> Page:
    """Return a page in which to zoom, search, filter and lasso a map.

    A notebook shows it as a widget that reaches every row, and its `selection` is what was lassoed.
    Its `save` writes one file of under 20 MB that needs no network. Neither starts a server.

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
    hover : list of str, default=None
        The columns to show beside a row's id and structure. By default, the first four.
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
    sample : int, default=None
        The most rows in the saved file. By default 60,000 molecules, or 200,000 other rows.
    height : int, default=720
        The page's height in a notebook, in pixels.

    Returns
    -------
    Page
        It has `selection`, `save`, the offline page as `html`, and the `widget` itself.

    Examples
    --------
    >>> "Map of 3 rows" in explore([[0, 0], [1, 2], [2, 1]]).html
    True
    """
    require("sample", sample, Count | None)
    scene = partial(open_scene, model, data, color, overlay=overlay, annotate=annotate, on=on)
    scene = partial(scene, log=log, limits=limits, axes=axes)
    page = Page(sample, int(height))
    on_driver(lambda _: page.open(scene(), hover), data)
    return page
