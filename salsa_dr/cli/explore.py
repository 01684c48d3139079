"""`salsa-dr explore`."""

from contextlib import suppress
from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.reading import Reading, input_files, reading_options
from salsa_dr.cli.running import command_executor, computing


@click.command("explore")
@options.argument("source", metavar="MAP|FILE")
@options.value(
    "--port",
    "N",
    "The port to listen on, at 127.0.0.1.  [default: any that is free]",
    type=click.IntRange(0, 65535),
    default=0,
)
@options.switch("--no-browser", "Only print the address, as on a cluster.")
@options.value("--color", "COLUMN", "The column to colour by at first.")
@options.switch("--log", "Colour on a log scale.")
@options.limits
@options.overlay
@options.annotating
@options.axes
@options.map_data
@options.value(
    "--hover",
    "COLUMN",
    "A column to show on hover. May be repeated.  [default: the first four]",
    multiple=True,
)
@reading_options
@computing
def command(
    source: str,
    port: int,
    no_browser: bool,
    hover: tuple[str, ...],
    reading: Reading,
    **content: Any,
) -> None:
    """Explore every row of a map in the browser, until Ctrl-C.

    MAP is a map, rows that transform placed on one, or another tool's coordinates: a table with the
    columns x and y (or such as UMAP1 and UMAP2), or an array. Any other FILE is made into an atlas
    first, which is kept in the cache. The page's address is printed on stdout.
    """
    import asyncio

    from salsa_dr.explorer.opening import needs_mapping
    from salsa_dr.explorer.server import Server
    from salsa_dr.explorer.session import Session
    from salsa_dr.plots.scene import open_scene

    server = Server(port)  # a port that is taken is reported before any work
    if content["data"] is None and (reading or needs_mapping(source)):
        source = _atlas_of(source, reading)
    session = Session(open_scene(source, **content), hover)
    session.prepare()

    def announce() -> None:
        click.echo(server.url)
        click.echo("Open that address in a browser. Ctrl-C stops the server.", err=True)
        if not no_browser:
            server.open_browser()

    with suppress(KeyboardInterrupt):
        asyncio.run(server.serve(session, announce))


def _atlas_of(file: str, reading: Reading) -> str:
    """Return the path of a file's atlas in the cache, which is fitted unless it is there."""
    from salsa_dr import __version__
    from salsa_dr.io.ingest import input_identity
    from salsa_dr.methods.atlas.atlas import Atlas
    from salsa_dr.methods.base.files import fit_to_store
    from salsa_dr.storage import paths
    from salsa_dr.storage.cache import cache_folder

    inputs = input_files([file], reading)
    identity = input_identity(inputs.files, **inputs.options)
    path = str(cache_folder("atlases", __version__, paths.absolute(file), identity) / "atlas.zarr")
    if not paths.exists(path):
        click.echo(f"Making an atlas of {file}. To keep one, use salsa-dr fit atlas.", err=True)
        fit_to_store(Atlas(), inputs, path, False, command_executor())
    return path
