"""The options that join a later table to a map's rows."""

from collections.abc import Callable

import click

from salsa_dr.cli.paths import InputPath


def annotate_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --annotate, a tuple of paths, and --on."""
    table = click.option(
        "--annotate",
        type=InputPath(),
        multiple=True,
        metavar="TABLE",
        help="Join the columns of a CSV, Excel or Parquet table to the rows. May be repeated.",
    )
    key = click.option(
        "--on", metavar="COLUMN", help="That table's column of ids.  [default: its id column]"
    )
    return table(key(command))
