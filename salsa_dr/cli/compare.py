"""`salsa-dr compare`."""

from dataclasses import replace
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, reading_options, rows_of
from salsa_dr.cli.running import computing


@click.command("compare")
@options.map_path
@options.argument("a")
@options.argument("b", required=False)
@options.outputs("the nodes or cells")
@options.threshold
@options.metric("Between the rows.  [default: the map's]")
@options.value(
    "--min-rows",
    "X",
    "In the picture, the rows that a library needs at a node to occupy it.  [default: 0.5]",
    default=0.5,
)
@options.overwrite
@options.as_json
@options.figure
@reading_options
@computing
def command(
    map_path: str,
    a: str,
    b: str | None,
    outputs: tuple[str, ...],
    overwrite: bool,
    as_json: bool,
    size: tuple[float, float] | None,
    dpi: int,
    reading: Reading,
    **settings: Any,
) -> None:
    """Count the rows of each library that are new to the other, and picture both on a map.

    A and B are datasets, files, or rows that transform placed on this map. Without B, A is compared
    with the map's own rows. Novelty is judged between the rows themselves, and the map only draws
    the picture. To export the new rows of A:

    \b
      salsa-dr select map.zarr A --uncovered-by B -o new.csv
    """
    from salsa_dr.analysis.comparison.compare import compare, library_names

    first = rows_of([a], reading, map_path)
    assert first is not None
    second = rows_of([b], reading, map_path) if b else None
    found = compare(map_path, first, second, **settings)
    found = replace(found, names=library_names(map_path, a, b))
    for path in outputs:
        if results.is_table(path):
            results.write_frame(found.to_frame(), path, overwrite)
        else:
            from salsa_dr.plots.node_pictures import save_landscape

            save_landscape(found, path, size, dpi, overwrite=overwrite)
    if as_json:
        click.echo(results.to_json(found.summary() | {"written": outputs}))
    else:
        click.echo("\n".join([str(found), *(f"Wrote {path}." for path in outputs)]))
