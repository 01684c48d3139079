"""`salsa-dr info`."""

import json

import click

from salsa_dr.cli.paths import InputPath


@click.command("info")
@click.argument("store", type=InputPath(), metavar="STORE.zarr")
@click.option("--json", "as_json", is_flag=True, help="Print everything as JSON.")
def command(store: str, as_json: bool) -> None:
    """Describe a dataset or a map, and the run that made it."""
    from salsa_dr.analysis.summary import in_words, summarise

    summary = summarise(store)
    click.echo(json.dumps(summary, indent=1) if as_json else in_words(summary))
