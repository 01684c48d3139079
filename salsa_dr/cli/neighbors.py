"""`salsa-dr neighbors`, and the options that say which rows are neighbours."""

from collections.abc import Callable
from typing import Any

import click

from salsa_dr.cli.fit import BYTE_ORDER, reading_of
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.cli.running import computing
from salsa_dr.io.endings import TABLES

_OPTIONS = (
    click.argument("files", nargs=-1, required=True, type=InputPath(), metavar="INPUT..."),
    click.option(
        "-k",
        "--n-neighbors",
        type=click.IntRange(min=1),
        metavar="N",
        help="Neighbours of each row.  [default: 10]",
    ),
    click.option(
        "--radius",
        type=click.FloatRange(min=0),
        metavar="X",
        help="Take the rows within this distance instead.",
    ),
    click.option(
        "--metric",
        default="auto",
        type=str.lower,
        metavar="NAME",
        help="As for fit isomap.  [default: Tanimoto for fingerprints, else Euclidean]",
    ),
    click.option(
        "--approximate", is_flag=True, help="Search with faiss's HNSW, and report the recall."
    ),
    click.option(
        "--overwrite", is_flag=True, help="Replace the output, once the new one is whole."
    ),
)


def neighborhood_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def neighborhood_of(arguments: dict[str, Any]) -> Any:
    """Take those options out of a command's arguments."""
    from salsa_dr.neighbors.nearest import PARAMETERS, Neighborhood

    return Neighborhood(**{name: arguments.pop(name) for name in PARAMETERS})


@click.command("neighbors")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    callback=ending_in(*TABLES),
    help="A .csv, .tsv (or .gz) or .parquet.",
)
@click.option(
    "--queries", type=InputPath(), metavar="FILE", help="Find the neighbours of these rows instead."
)
@neighborhood_options
@reading_options
@computing
def command(
    files: tuple[str, ...], output: str, queries: str | None, overwrite: bool, **rest: Any
) -> None:
    """List each row's nearest rows, exactly.

    INPUT is a dataset, or any file that ingest reads. The table has the columns id, rank, neighbor
    and distance. Run the command again to resume.
    """
    from salsa_dr.execution.selection import current_executor
    from salsa_dr.neighbors.files import neighbors_to_file

    given = neighborhood_of(rest), reading_of(files, rest), queries, output, overwrite
    with current_executor() as executor:
        n_lines, n_rows = neighbors_to_file(*given, executor)
    click.echo(f"Wrote {n_lines:,} neighbours of {n_rows:,} rows to {output}.")


command.params.append(BYTE_ORDER)
