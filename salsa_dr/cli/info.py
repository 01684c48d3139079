"""`salsa-dr info`."""

import click

from salsa_dr.cli import options, results


@click.command("info")
@options.argument("store", metavar="STORE.zarr")
@options.as_json
def command(store: str, as_json: bool) -> None:
    """Describe a dataset or a map, and the run that made it."""
    results.echo_store(store, as_json, brief=False)
