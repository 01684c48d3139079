"""`salsa-dr geodesics`."""

import re
from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.neighbors import neighborhood_options
from salsa_dr.cli.reading import Reading, input_files
from salsa_dr.cli.running import command_executor


def _spans(text: str) -> list[range]:
    found = [re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part) for part in text.split(",")]
    spans = [range(int(one[1]), int(one[2] or one[1]) + 1) for one in found if one]
    if not all([*found, *spans]):
        raise ValueError(text)
    return spans


@click.command("geodesics")
@options.output("MATRIX.zarr", "The Zarr array to write.", ".zarr")
@options.value(
    "--sources",
    "N,A-B,...",
    "The rows to measure from, counting from 0.  [default: all]",
    type=options.parsed(_spans, "write row numbers and rising ranges, such as 0,7,100-199"),
)
@options.switch(
    "--approximate/--no-approximate",
    "Whether to search for neighbours approximately.  [default: only if the rows are many]",
    default=None,
)
@neighborhood_options
def command(
    files: tuple[str, ...],
    output: str,
    sources: list[range] | None,
    overwrite: bool,
    reading: Reading,
    **rest: Any,
) -> None:
    """Measure shortest paths in the neighbour graph.

    INPUT is a dataset or any file that ingest reads; with --metric precomputed, a matrix or a
    SciPy sparse graph (.npz). The result may be larger than memory, and is input for fit mds
    --metric precomputed. Run the command again to resume.
    """
    from salsa_dr.neighbors.files import geodesics_to_file
    from salsa_dr.neighbors.nearest import Neighborhood

    inputs = input_files(files, reading, byte_order=rest.pop("byte_order"))
    if rest["approximate"] is None:
        rest["approximate"] = "auto"
    n_sources, n_rows = geodesics_to_file(
        Neighborhood(**rest), inputs, sources, output, overwrite, command_executor()
    )
    click.echo(f"Wrote {n_sources:,} x {n_rows:,} geodesic distances to {output}.")
