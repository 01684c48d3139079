"""`salsa-dr neighbors`, and the options that say which rows are neighbours."""

from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.reading import Reading, byte_order, input_files, reading_options
from salsa_dr.cli.running import command_executor, computing
from salsa_dr.io.endings import TABLES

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
@options.output("FILE", "A .csv, .tsv (or .gz) or .parquet.", *TABLES)
@options.path("--queries", "FILE", "Find the neighbours of these rows instead.")
@options.switch("--approximate", "Search approximately, and report the recall.")
@neighborhood_options
def command(
    files: tuple[str, ...],
    output: str,
    queries: str | None,
    overwrite: bool,
    reading: Reading,
    **rest: Any,
) -> None:
    """List each row's nearest rows, exactly.

    INPUT is a dataset, or any file that ingest reads. The table has the columns id, rank, neighbor
    and distance. Run the command again to resume.
    """
    from salsa_dr.neighbors.files import neighbors_to_file
    from salsa_dr.neighbors.nearest import Neighborhood

    inputs = input_files(files, reading, byte_order=rest.pop("byte_order"))
    n_lines, n_rows = neighbors_to_file(
        Neighborhood(**rest), inputs, queries, output, overwrite, command_executor()
    )
    click.echo(f"Wrote {n_lines:,} neighbours of {n_rows:,} rows to {output}.")
