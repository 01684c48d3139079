"""`salsa-dr compare`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath
from salsa_dr.cli.running import computing

threshold_option = click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="A row is new if nothing in the other library lies within this Tanimoto similarity, or "
    "for other metrics this distance.  [default: 0.4, or the 95% quantile of that library's own "
    "nearest-neighbour distances]",
)


@click.command("compare")
@options.map_argument
@click.argument("a", type=InputPath())
@click.argument("b", type=InputPath(), required=False)
@options.outputs_option("the nodes or cells")
@threshold_option
@click.option(
    "--metric", default="auto", metavar="NAME", help="Between the rows.  [default: the map's]"
)
@click.option(
    "--min-rows",
    type=float,
    default=0.5,
    show_default=True,
    metavar="X",
    help="In the picture, the rows that a library needs at a node to occupy it.",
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
    threshold: float | None,
    metric: str,
    min_rows: float,
    overwrite: bool,
    as_json: bool,
    size: Any,
    dpi: int,
    **reading: Any,
) -> None:
    """Count the rows of each library that are new to the other, and picture both on a map.

    A and B are datasets, files, or rows that transform placed on this map. Without B, A is compared
    with the map's own rows. Novelty is judged between the rows themselves, and the map only draws
    the picture. To export the new rows of A:

    \b
      salsa-dr select map.zarr A --uncovered-by B -o new.csv
    """
    from salsa_dr.analysis.comparison.compare import compare, library_names

    wanted = results.tables_among(outputs)
    with ExitStack() as stack:
        libraries = [one and options.rows_of([one], reading, map_path, stack) for one in (a, b)]
        found = compare(map_path, *libraries, threshold=threshold, metric=metric, min_rows=min_rows)
    found = replace(found, names=library_names(map_path, a, b))
    for path in outputs:
        if path in wanted:
            results.write_frame(found.to_frame(), path, overwrite)
        else:
            from salsa_dr.plots.node_pictures import save_landscape

            save_landscape(found, path, size, dpi, overwrite=overwrite)
    if as_json:
        results.echo_json(found.summary() | {"written": outputs})
    else:
        click.echo("\n".join([str(found), *(f"Wrote {path}." for path in outputs)]))
