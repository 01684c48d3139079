"""The viewer as one HTML document, for the server, for a notebook or for an offline file."""

import base64
import hashlib
import html
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Literal

Source = Literal["server", "kernel", "file"]

# They share one scope, in this order.
_SCRIPTS = (
    "elements",
    "boxes",
    "tasks",
    "colors",
    "structures",
    "sources/remote",
    "sources/held_rows",
    "sources/summaries",
    "sources/finding",
    "sources/csv",
    "sources/offline",
    "map/marks",
    "map/spots",
    "map/raster",
    "map/camera",
    "map/plot",
    "map/callouts",
    "map/map_view",
    "map/pointer",
    "map/snapshot",
    "panels/class_list",
    "panels/legend",
    "panels/filters",
    "panels/region",
    "panels/find",
    "panels/cards",
    "panels/row_list",
    "panels/panel",
    "panels/toolbar",
    "address",
    "app",
)


def served_page(title: str) -> str:
    """Return the page that asks the server which sent it for rows."""
    return document(title, "server", {})


def document(title: str, source: Source, parts: Mapping[str, str]) -> str:
    """Return the page for a source of rows. An offline file's rows are in `parts`, as Base64."""
    library, script = _scripts()
    # Only these two scripts may run, and only a served page may fetch, from its own server.
    digests = (hashlib.sha256(text.encode()).digest() for text in (library, script))
    return Template(page_file("viewer.html")).substitute(
        title=html.escape(title),
        source=source,
        allowed=" ".join(f"'sha256-{base64.b64encode(one).decode()}'" for one in digests),
        reachable="'self'" if source == "server" else "'none'",
        style=page_file("viewer.css"),
        data="\n".join(
            f'<script type="text/plain" id="part-{name}">{part}</script>'
            for name, part in parts.items()
        ),
        library=library,
        script=script,
    )


def page_file(name: str) -> str:
    return files(__package__).joinpath("page", *name.split("/")).read_text("utf-8")


@cache
def _scripts() -> tuple[str, str]:
    """Return BokehJS, read from Bokeh's package without importing it, and the page's own code."""
    bokeh = distribution("bokeh")
    bundles = (f"bokeh/server/static/js/{name}.min.js" for name in ("bokeh", "bokeh-api"))
    library = "\n".join(Path(str(bokeh.locate_file(path))).read_text("utf-8") for path in bundles)
    return library, "\n".join(['"use strict";', *(page_file(f"{name}.js") for name in _SCRIPTS)])
