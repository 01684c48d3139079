"""`salsa-dr geodesics`."""

import re
from typing import Any

import click

from salsa_dr.cli.fit import BYTE_ORDER, reading_of
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.neighbors import neighborhood_of, neighborhood_options
from salsa_dr.cli.paths import ending_in
from salsa_dr.cli.running import computing


def _spans(ctx: click.Context, param: click.Parameter, text: str | None) -> list[range] | None:
    if text is None:
        return None
    found = [re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part) for part in text.split(",")]
    spans = [one and range(int(one[1]), int(one[2] or one[1]) + 1) for one in found]
    if not all(spans):
        raise click.BadParameter("write row numbers and rising ranges, such as 0,7,100-199.")
    return [span for span in spans if span]


@click.command("geodesics")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="MATRIX.zarr",
    callback=ending_in(".zarr"),
    help="The Zarr array to write.",
)
@click.option(
    "--sources",
    metavar="N,A-B,...",
    callback=_spans,
    help="The rows to measure from, counting from 0.  [default: all]",
)
@neighborhood_options
@reading_options
@computing
def command(
    files: tuple[str, ...], output: str, sources: list[range] | None, overwrite: bool, **rest: Any
) -> None:
    """Measure shortest paths in the neighbour graph.

    INPUT is a dataset or any file that ingest reads; with --metric precomputed, a matrix or a
    SciPy sparse graph (.npz). The result may be larger than memory, and is input for fit mds
    --metric precomputed. Run the command again to resume.
    """
    from salsa_dr.execution.selection import current_executor
    from salsa_dr.neighbors.files import geodesics_to_file

    given = neighborhood_of(rest), reading_of(files, rest), sources, output, overwrite
    with current_executor() as executor:
        n_sources, n_rows = geodesics_to_file(*given, executor)
    click.echo(f"Wrote {n_sources:,} x {n_rows:,} geodesic distances to {output}.")


command.params.append(BYTE_ORDER)
