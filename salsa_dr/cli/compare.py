"""`salsa-dr compare`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath
from salsa_dr.cli.running import computing


@click.command("compare")
@options.map_argument
@click.argument("a", type=InputPath())
@click.argument("b", type=InputPath(), required=False)
@options.outputs_option("the nodes or cells")
@click.option(
    "--min-rows",
    type=float,
    default=0.5,
    show_default=True,
    metavar="X",
    help="The rows that a library needs at a node to cover it.",
)
@options.overwrite_option
@options.as_json_option
@options.figure_options
@reading_options
@computing
def command(
    map_path: str,
    a: str,
    b: str | None,
    outputs: list[str],
    min_rows: float,
    overwrite: bool,
    as_json: bool,
    size: Any,
    dpi: int,
    **reading: Any,
) -> None:
    """Compare two libraries on a map: their overlap, and what only one covers.

    A and B are datasets, files, or rows that transform placed on this map. Without B, A is compared
    with the map's own rows. To export the rows that only A covers:

    \b
      salsa-dr select map.zarr A --uncovered-by B -o new.csv
    """
    from salsa_dr.analysis.questions.compare import compare, library_names

    wanted = results.tables_among(outputs, overwrite, map_path, a, b)
    with ExitStack() as stack:
        libraries = [one and options.rows_of([one], reading, map_path, stack) for one in (a, b)]
        found = compare(map_path, *libraries, min_rows=min_rows)
    found = replace(found, names=library_names(map_path, a, b))
    for path in outputs:
        if path in wanted:
            results.write_frame(found.to_frame(), path, overwrite)
        else:
            from salsa_dr.analysis.pictures.node_pictures import save_landscape

            save_landscape(found, path, size, dpi)
    if as_json:
        results.echo_json(found.summary() | {"written": outputs})
    else:
        click.echo("\n".join([str(found), *(f"Wrote {path}." for path in outputs)]))
