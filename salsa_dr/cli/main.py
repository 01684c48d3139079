"""The entry point. Subcommands are imported when they are asked for."""

import atexit
import gc
import sys
from importlib import import_module

import click

from salsa_dr import __version__
from salsa_dr.cli.reporting import report_failure, speaks

_COMMANDS = (
    *("ingest", "fit", "transform", "info", "submit"),
    *("explore", "plot", "landscape", "score", "select", "compare", "series", "cliffs"),
    *("neighbors", "geodesics", "search"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"salsa_dr.cli.{name}").command if name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="salsa-dr")
def cli() -> None:
    """Map very large data sets into one, two or three dimensions.

    \b
      salsa-dr fit gtm molecules.smi -o map.zarr
      salsa-dr plot map.zarr -o map.png
    """


def main() -> None:
    # Searching the libraries' objects for cycles, while importing and again at exit, would take a
    # quarter of a small job's time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        status = cli.main(prog_name="salsa-dr", standalone_mode=False)
    except click.ClickException as error:
        if speaks():
            error.show()
        status = error.exit_code
    except (Exception, KeyboardInterrupt) as error:
        status = report_failure(error)
    sys.exit(status or 0)
