"""`salsa-dr plot`."""

from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError


@click.command("plot")
@options.map_path
@options.output(
    "FILE",
    "A page to explore (.html), or a figure (.png, .svg, .pdf or .jpg).",
    ".html",
    *options.FIGURES,
)
@options.value(
    "--color",
    "COLUMN",
    "Colour by a column or a named feature, or an MDS map by stress. Spots with a value such as "
    ">10000 are drawn as bounds.",
)
@options.switch("--log", "Colour on a log scale.")
@options.limits
@options.overlay
@options.annotating
@options.axes
@options.map_data
@options.value(
    "--hover",
    "COLUMN",
    "In a page, a column to show on hover. May be repeated.  [default: the first four]",
    multiple=True,
)
@options.count(
    "--sample", "The most rows in a page.  [default: 60,000 molecules, or 200,000 other rows]"
)
@options.choice(
    "--show",
    "map cooling shepard residual-variance u-matrix both",
    "In a figure: the map, a picture of how its fit went, or both.  [default: both for a plain "
    "map; map with --color or --overlay]",
)
@options.switch("--overwrite", "Replace a file that plot did not draw.")
@options.figure
@computing
def command(
    map_path: str,
    output: str,
    hover: tuple[str, ...],
    sample: int | None,
    show: str | None,
    size: tuple[float, float] | None,
    dpi: int,
    overwrite: bool,
    **content: Any,
) -> None:
    """Draw a map as a figure, or as a page to explore offline.

    MAP.zarr is a map, rows that transform placed on one, or another tool's coordinates: a table
    with the columns x and y (or such as UMAP1 and UMAP2), or an array.
    """
    from salsa_dr.plots.scene import open_scene

    page = output.lower().endswith(".html")
    others = {"--show": show, "--size": size} if page else {"--hover": hover, "--sample": sample}
    if unused := next(filter(others.get, others), None):
        kind = "a figure, such as map.png" if page else "a page, such as map.html"
        raise InputError(f"{unused} is for {kind}. Leave it out, or change the output.")
    scene = open_scene(map_path, **content)
    if page:
        from salsa_dr.explorer.explore import make_page

        make_page(scene, hover or None, sample).save(output, overwrite=overwrite)
    else:
        from salsa_dr.plots.plot import save_picture

        plain = not (content["color"] or content["overlay"])
        save_picture(scene, output, show or ("both" if plain else "map"), size, dpi, overwrite)
    click.echo(f"Drew {output}.")
