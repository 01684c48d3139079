"""`salsa-dr plot`."""

from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.reading import take_given
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError

# The options of a figure's look, and of what it points out, by their keywords in `plot`.
_LOOK = "title", "cmap", "crop", "highlight"
_REQUEST = "series", "cliffs", "label", "neighbors_of", "n_neighbors"


def _count_or_table(text: str) -> int | str:
    return int(text) if text.isdigit() else text


def _crop(text: str) -> list[float] | str:
    return text if text == "marked" else [*map(float, text.split(","))]


_figure_options = options.together(
    options.value("--title", "TEXT", "A figure's title.  [default: the method and its rows]"),
    options.value(
        "--cmap",
        "NAME|A,B,...",
        "A Matplotlib colour map such as magma or tab10, or colours such as gray,red.",
    ),
    options.value(
        "--crop",
        "X0,X1,Y0,Y1|marked",
        "The part of the map to show; or a square around what the options below mark.",
        type=options.parsed(_crop, "give X0,X1,Y0,Y1 or the word marked"),
    ),
    options.value(
        "--highlight",
        "CONDITION",
        "Show the rows that meet this, such as 'pIC50 >= 7', and grey the others. May be repeated.",
        multiple=True,
    ),
    options.value(
        "--series",
        "N|TABLE",
        "Draw the cores of the N largest series beside the map, or of the first 10 in a table "
        "that series wrote.",
        type=_count_or_table,
    ),
    options.value(
        "--cliffs",
        "N|TABLE",
        "Draw the N steepest cliffs in --color as lines, or those in a table that cliffs wrote.",
        type=_count_or_table,
    ),
    options.value(
        "--label",
        "ID|TABLE",
        "Draw this row's structure beside the map, or a table's first ones. May be repeated.",
        multiple=True,
    ),
    options.value(
        "--neighbors-of",
        "ID|SMILES",
        "Mark a hit and the rows most like it, with their structures.",
    ),
    options.count("-k --n-neighbors", "So many of those rows.  [default: 7]"),
)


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
@_figure_options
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
    "map; else map]",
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
    look, request = (_take_given(content, names) for names in (_LOOK, _REQUEST))
    for_figures = {"show": show, "size": size} | look | request
    others = for_figures if page else {"hover": hover, "sample": sample}
    if unused := next(filter(others.get, others), None):
        kind = "a figure, such as map.png" if page else "a page, such as map.html"
        flag = options.flag_of(unused)
        raise InputError(f"{flag} is for {kind}. Leave it out, or change the output.")
    if page:
        from salsa_dr.explorer.explore import Page

        offline = Page(sample)
        offline.open(open_scene(map_path, **content), hover)
        offline.save(output, overwrite=overwrite)
    else:
        from salsa_dr.plots.findings import Request
        from salsa_dr.plots.look import Look
        from salsa_dr.plots.plot import save_picture

        plain = not (content["color"] or content["overlay"] or look or request)
        show = show or ("both" if plain else "map")
        choices = Look(**look), Request(**request)
        scene = open_scene(map_path, **content)
        save_picture(scene, *choices, output, show=show, size=size, dpi=dpi, overwrite=overwrite)
    click.echo(f"Drew {output}.")


def _take_given(arguments: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Take options out of the arguments. One that may be repeated is () unless it is given."""
    return {name: one for name, one in take_given(arguments, names).items() if one != ()}
