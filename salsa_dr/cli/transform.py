"""`salsa-dr transform`."""

from typing import Any

import click

from salsa_dr.cli.fit import BYTE_ORDER, reading_of
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.cli.running import computing
from salsa_dr.io.endings import TABLES


@click.command("transform")
@click.argument("map_path", type=InputPath(), metavar="MAP.zarr")
@click.argument("files", nargs=-1, required=True, type=InputPath(), metavar="INPUT...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    callback=ending_in(*TABLES, ".zarr"),
    help="A .csv, .tsv (or .gz), .parquet or .zarr.",
)
@click.option(
    "--details",
    is_flag=True,
    help="Add what else the method knows of each row, such as its node, class, cluster or error. "
    "GTM's percentile is near 0 for a row unlike any on the map.",
)
@click.option("--overwrite", is_flag=True, help="Replace the output, once the new one is whole.")
@reading_options
@computing
def command(
    map_path: str, files: tuple[str, ...], output: str, details: bool, overwrite: bool, **rest: Any
) -> None:
    """Place rows on a fitted map.

    INPUT is a dataset, or any file that ingest reads; molecules get the map's fingerprint. For a
    map of a precomputed matrix, it has a column for each fitted row. Tables have the columns id,
    x, y and z (x1, x2, ... beyond three axes). Run the command again to resume.
    """
    from salsa_dr.execution.selection import current_executor
    from salsa_dr.loading import load
    from salsa_dr.methods.base.files import transform_to_file

    given = load(map_path), map_path, reading_of(files, rest), output, details, overwrite
    with current_executor() as executor:
        n_rows = transform_to_file(*given, executor)
    click.echo(f"Placed {n_rows:,} rows in {output}.")


command.params.append(BYTE_ORDER)
