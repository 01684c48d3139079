"""`salsa-dr transform`."""

import click

from salsa_dr.cli import options
from salsa_dr.cli.reading import Reading, byte_order, input_files, reading_options
from salsa_dr.cli.running import command_executor, computing
from salsa_dr.io.endings import TABLES


@click.command("transform")
@options.map_path
@options.files
@options.output("FILE", "A .csv, .tsv (or .gz), .parquet or .zarr.", *TABLES, ".zarr")
@options.switch(
    "--details",
    "Add what else the method knows of each row, such as its node, class, cluster or error. "
    "GTM's percentile is near 0 for a row unlike any on the map.",
)
@options.overwrite
@byte_order
@reading_options
@computing
def command(
    map_path: str,
    files: tuple[str, ...],
    output: str,
    details: bool,
    overwrite: bool,
    byte_order: str | None,
    reading: Reading,
) -> None:
    """Place rows on a fitted map.

    INPUT is a dataset, or any file that ingest reads; molecules get the map's fingerprint. For a
    map of a precomputed matrix, it has a column for each fitted row. Tables have the columns id,
    x, y and z (x1, x2, ... beyond three axes). Run the command again to resume.
    """
    from salsa_dr.methods.base.files import transform_to_file

    inputs = input_files(files, reading, byte_order=byte_order)
    n_rows = transform_to_file(
        command_executor(), map_path, inputs, output, details=details, overwrite=overwrite
    )
    click.echo(f"Placed {n_rows:,} rows in {output}.")
