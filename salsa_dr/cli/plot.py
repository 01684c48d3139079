"""`salsa-dr plot`."""

import click

from salsa_dr.cli.paths import InputPath, ending_in


@click.command("plot")
@click.argument("map_path", type=InputPath(), metavar="MAP.zarr")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    callback=ending_in(".png", ".svg", ".pdf", ".jpg"),
    help="A .png, .svg, .pdf or .jpg.",
)
@click.option(
    "--color",
    metavar="COLUMN",
    help="Colour the points by a column of the input, or an MDS map by stress.",
)
@click.option(
    "--show",
    type=click.Choice(["map", "cooling", "shepard", "both"]),
    default="both",
    show_default=True,
    help="The map, the fit's cooling curve, or its Shepard diagram. both is the map beside the "
    "Shepard diagram of an MDS, or else beside the cooling curve.",
)
@click.option("--data", type=InputPath(), metavar="DATA.zarr", help="The dataset, if it has moved.")
def command(map_path: str, output: str, color: str | None, show: str, data: str | None) -> None:
    """Draw a map, and how its fit went."""
    from salsa_dr.analysis.plot import save_picture
    from salsa_dr.methods.registry import load

    save_picture(load(map_path, data), output, show, color)
    click.echo(f"Drew {output}.")
