"""`salsa-dr neighbors`, and the options that say which rows are neighbours."""

from typing import TYPE_CHECKING, Any, cast

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, byte_order, input_files, reading_options, rows_of
from salsa_dr.cli.running import command_executor, computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import STRUCTURE_FILES, TABLES

if TYPE_CHECKING:
    from salsa_dr.io.types import RowsLike

neighborhood_options = options.together(
    options.files,
    options.count("-k --n-neighbors", "Neighbours of each row.  [default: 10]"),
    options.value(
        "--radius", "X", "Take the rows within this distance instead.", type=click.FloatRange(0)
    ),
    options.metric(f"The distance between rows, or precomputed.  {options.USUAL_METRIC}"),
    options.overwrite,
    byte_order,
    reading_options,
    computing,
)


@click.command("neighbors")
@options.output(
    "FILE",
    "A .csv, .tsv (or .gz) or .parquet. With --of also .sdf or .xlsx, or none to print the table.",
    *TABLES,
    *STRUCTURE_FILES,
    required=False,
)
@options.value(
    "--of hits",
    "ID|SMILES",
    "List this hit's neighbours, with their structures and columns. May be repeated.",
    multiple=True,
)
@options.path("--queries", "FILE", "Find the neighbours of these rows instead.")
@options.switch("--approximate", "Search approximately, and report the recall.")
@neighborhood_options
def command(
    files: tuple[str, ...],
    output: str | None,
    hits: tuple[str, ...],
    queries: str | None,
    overwrite: bool,
    reading: Reading,
    **rest: Any,
) -> None:
    """List each row's nearest rows, exactly.

    INPUT is a dataset, or any file that ingest reads. The table has the columns id, rank, neighbor
    and distance. Run the command again to resume. With --of, INPUT may also be a map.

    \b
      salsa-dr neighbors map.zarr --of CHEMBL70 -k 5
    """
    if hits:
        if queries or rest["approximate"]:
            raise InputError("--of searches exactly, for its own hits. Leave out the other option.")
        _list_for_hits(files, hits, output, overwrite, reading, rest)
        return
    if not (output and results.is_table(output)):
        raise InputError("Give a .csv, .tsv or .parquet to write with -o, or a hit with --of.")

    from salsa_dr.neighbors.files import neighbors_to_file
    from salsa_dr.neighbors.nearest import Neighborhood

    inputs = input_files(files, reading, byte_order=rest.pop("byte_order"))
    n_lines, n_rows = neighbors_to_file(
        Neighborhood(**rest), inputs, queries, output, overwrite, command_executor()
    )
    click.echo(f"Wrote {n_lines:,} neighbours of {n_rows:,} rows to {output}.")


def _list_for_hits(
    files: tuple[str, ...],
    hits: tuple[str, ...],
    output: str | None,
    overwrite: bool,
    reading: Reading,
    settings: dict[str, Any],
) -> None:
    from salsa_dr.analysis.selection.hit_neighbors import neighbors_of

    count, radius, metric = (settings[name] for name in ("n_neighbors", "radius", "metric"))
    rows = cast("RowsLike", rows_of(files, reading, None))
    frame = neighbors_of(rows, hits, count, radius=radius, metric=metric)
    if output:
        results.write_frame(frame, output, overwrite)
        click.echo(f"Wrote {(frame['rank'] > 0).sum():,} neighbours to {output}.")
    elif len(frame):
        results.echo_frame(frame.drop(columns="hit") if len(hits) == 1 else frame)
    else:
        click.echo("No row is that near.")
