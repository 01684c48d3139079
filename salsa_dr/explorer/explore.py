"""A map as one HTML file, to explore offline."""

import base64
import hashlib
import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

from salsa_dr.execution.selection import current_executor
from salsa_dr.explorer.contents import contents
from salsa_dr.parameters import Count, require
from salsa_dr.plots.scene import Scene, open_scene
from salsa_dr.storage.outputs import PICTURE, SIGNATURE
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.staging import write_file

MOST_BYTES = 19_500_000
_SCRIPTS = ("rows", "structures", "spots", "figure", "selection", "viewer")
# Without this hint, Chrome parses most of Plotly twice: to find each function, and then to run it.
_COMPILE_AT_ONCE = "//# allFunctionsCalledOnLoad\n"


@dataclass(frozen=True)
class Page:
    """The page. A notebook shows it inline, `height` pixels high."""

    html: str = field(repr=False)
    height: int = 720

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write it as one file, which opens from disk with no network.

        An earlier page is replaced, and any other file only with `overwrite`.
        """
        content = f"{self.html}<!-- {SIGNATURE} -->\n".encode()
        with current_executor() as executor:
            executor.lead(lambda: write_file(path, content, overwrite, PICTURE))

    def _repr_html_(self) -> str:
        page = self.html.replace("&", "&amp;").replace('"', "&quot;")
        # The scripts run only if their digests hold, whatever encoding the host page is read in.
        page = page.encode("ascii", "xmlcharrefreplace").decode()
        return (
            f'<iframe title="Map" sandbox="allow-scripts allow-downloads" srcdoc="{page}" '
            f'style="width:100%;height:{self.height}px;border:0"></iframe>'
        )


def explore(
    model: Any,
    data: Any = None,
    color: Any = None,
    *,
    hover: Sequence[str] | None = None,
    overlay: Any = None,
    annotate: Any = None,
    on: str | None = None,
    log: bool = False,
    limits: tuple[float | None, float | None] | None = None,
    axes: Any = None,
    sample: int | None = None,
    height: int = 720,
) -> Page:
    """Return a page in which to zoom, hover, recolour, search and lasso a map.

    A notebook displays it, and its `save` writes one file of under 20 MB that needs no network.
    It shows the density of all rows, under as many of them as it can hold.

    Parameters
    ----------
    model, data, color, overlay, annotate, on, log, limits, axes
        As for `plot`. The page can change the colour, its scale and the axes.
    hover : list of str, optional
        The columns to show beside a row's id and structure. By default, the first four.
    sample : int, optional
        The most rows to hold. By default 60,000 molecules, or 200,000 other rows.
    height : int
        In a notebook, in pixels.
    """
    require("sample", sample, Count | None)

    def make() -> Page:
        given = {"overlay": overlay, "annotate": annotate, "on": on, "log": log, "limits": limits}
        return make_page(open_scene(model, data, color, axes=axes, **given), hover, sample)

    with current_executor(data) as executor:
        return Page(executor.lead(make).html, int(height))


def make_page(scene: Scene, hover: Sequence[str] | None, sample: int | None) -> Page:
    """Read the rows and write the page. Call it as the driver."""
    from plotly.offline import get_plotlyjs

    def read(name: str) -> str:
        return (files(__package__) / "page" / name).read_text("utf-8")

    library, own = (
        _COMPILE_AT_ONCE + get_plotlyjs(),
        "\n".join(read(f"{name}.js") for name in _SCRIPTS),
    )
    fixed = {"library": library, "script": own, "style": read("viewer.css")}
    room = MOST_BYTES - sum(len(text.encode()) for text in fixed.values())
    data = "\n".join(
        f'<script type="text/plain" id="part-{name}">{part}</script>'
        for name, part in contents(scene, hover, sample, room).items()
    )
    # Only these two scripts may run, and nothing may be fetched.
    digests = (hashlib.sha256(text.encode()).digest() for text in (library, own))
    allowed = " ".join(f"'sha256-{base64.b64encode(one).decode()}'" for one in digests)
    template = Template(read("viewer.html"))
    return Page(
        template.substitute(fixed, data=data, allowed=allowed, title=html.escape(scene.title))
    )
