"""A map as one HTML file, to explore offline."""

import base64
import hashlib
import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from string import Template

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.explorer.contents import contents
from salsa_dr.io.types import RowsLike
from salsa_dr.parameters import Count, require
from salsa_dr.plots.coloring import Limits
from salsa_dr.plots.scene import AxisChoice, Overlays, Scene, open_scene
from salsa_dr.storage.outputs import PICTURE, SIGNATURE
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import write_file

MOST_BYTES = 19_500_000
_SCRIPTS = ("rows", "structures", "spots", "figure", "selection", "viewer")
# Without this hint, Chrome parses most of Plotly twice: to find each function, and then to run it.
_COMPILE_AT_ONCE = "//# allFunctionsCalledOnLoad\n"


@dataclass(frozen=True)
class Page:
    """What `explore` returns. A notebook shows it inline.

    Attributes
    ----------
    html : str
        The whole page.
    height : int
        Its height in a notebook, in pixels.
    """

    html: str = field(repr=False)
    height: int = 720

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

    def _repr_html_(self) -> str:
        page = self.html.replace("&", "&amp;").replace('"', "&quot;")
        # The scripts run only if their digests hold, whatever encoding the host page is read in.
        page = page.encode("ascii", "xmlcharrefreplace").decode()
        return (
            f'<iframe title="Map" sandbox="allow-scripts allow-downloads" srcdoc="{page}" '
            f'style="width:100%;height:{self.height}px;border:0"></iframe>'
        )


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
    """Return a page in which to zoom, hover, recolour, search and lasso a map.

    A notebook displays it, and its `save` writes one file of under 20 MB that needs no network.
    It shows the density of all rows, under as many of them as it can hold.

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
        The most rows to hold. By default 60,000 molecules, or 200,000 other rows.
    height : int, default=720
        The page's height in a notebook, in pixels.

    Returns
    -------
    Page
        Its `html` is the whole page, in which the colour, its scale and the axes can be changed.

    Examples
    --------
    >>> "Map of 3 rows" in explore([[0, 0], [1, 2], [2, 1]]).html
    True
    """
    require("sample", sample, Count | None)
    scene = partial(open_scene, model, data, color, overlay=overlay, annotate=annotate, on=on)
    scene = partial(scene, log=log, limits=limits, axes=axes)
    return on_driver(lambda _: make_page(scene(), hover, sample, int(height)), data)


def make_page(
    scene: Scene, hover: Sequence[str] | None, sample: int | None, height: int = 720
) -> Page:
    """Read the rows and write the page. Call it as the driver."""
    from plotly.offline import get_plotlyjs

    library = _COMPILE_AT_ONCE + get_plotlyjs()
    script = "\n".join(_page_file(f"{name}.js") for name in _SCRIPTS)
    fixed = {"library": library, "script": script, "style": _page_file("viewer.css")}
    room = MOST_BYTES - sum(len(text.encode()) for text in fixed.values())
    data = "\n".join(
        f'<script type="text/plain" id="part-{name}">{part}</script>'
        for name, part in contents(scene, hover, sample, room).items()
    )
    # Only these two scripts may run, and nothing may be fetched.
    digests = (hashlib.sha256(text.encode()).digest() for text in (library, script))
    allowed = " ".join(f"'sha256-{base64.b64encode(one).decode()}'" for one in digests)
    template = Template(_page_file("viewer.html"))
    title = html.escape(scene.title)
    return Page(template.substitute(fixed, data=data, allowed=allowed, title=title), height)


def _page_file(name: str) -> str:
    return (files(__package__) / "page" / name).read_text("utf-8")
