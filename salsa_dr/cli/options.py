"""The options that the commands which analyse a map share, and the rows that they name."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import click

from salsa_dr.cli.fit import reading_of
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.errors import InputError
from salsa_dr.io.endings import TABLES

FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}

as_json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
overwrite_option = click.option(
    "--overwrite",
    is_flag=True,
    help="Replace a table, a dataset, or a picture that salsa-dr did not draw.",
)
map_argument = click.argument("map_path", type=InputPath(), metavar="MAP.zarr")


def outputs_option(table: str) -> Callable[..., Any]:
    """Return -o, for any number of pictures and tables."""
    check = ending_in(*FIGURE_SUFFIXES, *TABLES)
    return click.option(
        "-o",
        "--output",
        "outputs",
        multiple=True,
        metavar="FILE",
        callback=lambda ctx, param, paths: [check(ctx, param, path) for path in paths],
        help=f"A picture (.png, .svg, .pdf), or {table} (.csv, .parquet). May be repeated.",
    )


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


def _inches(
    ctx: click.Context, param: click.Parameter, size: str | None
) -> tuple[float, float] | None:
    if size is None:
        return None
    match = re.fullmatch(r"(\d*\.?\d+)[x,](\d*\.?\d+)(in|cm|mm)?", size.lower().replace(" ", ""))
    width, height = (
        (float(match[n]) / _PER_INCH[match[3] or "in"] for n in (1, 2)) if match else (0, 0)
    )
    if not 2 <= min(width, height) <= max(width, height) <= 100:
        raise click.BadParameter("give 2 to 100 inches each way, as 7x6, 18x15cm or 180x150mm.")
    return width, height


def _limits(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    try:
        low, high = (float(end) if end.strip() else None for end in (text or ",").split(","))
    except ValueError:
        raise click.BadParameter(
            "give LOW,HIGH such as 4,9; or one of them, as 4, or ,9."
        ) from None
    return None if text is None else (low, high)


limits_option = click.option(
    "--limits", metavar="LOW,HIGH", callback=_limits, help="The colour scale's ends."
)


def figure_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --size, as (width, height) in inches or None, and --dpi."""
    size = click.option(
        "--size",
        metavar="WxH",
        callback=_inches,
        help="The figure's size: 7x6 (inches) or 18x15cm.",
    )
    dpi = click.option(
        "--dpi",
        type=click.IntRange(30, 2400),
        default=150,
        show_default=True,
        metavar="N",
        help="The figure's dots per inch.",
    )
    return size(dpi(command))


def numbers(kind: Callable[[str], Any]) -> Callable[..., Any]:
    """Return a callback that reads a list such as 1,2,3."""

    def parse(ctx: click.Context, param: click.Parameter, text: Any) -> list[Any] | None:
        parts = ",".join(text if isinstance(text, tuple) else [text]) if text else None
        try:
            return None if parts is None else [kind(part) for part in parts.split(",")]
        except ValueError:
            raise click.BadParameter(f"give numbers with commas between, not {parts!r}.") from None

    return parse


def rows_of(
    files: Sequence[str], options: dict[str, Any], map_path: str | None, stack: ExitStack
) -> Any:
    """Return the rows in `files`, or None. With reading `options`, they are read here."""
    from salsa_dr.storage import maps, stores

    reading = reading_of(tuple(files), dict(options))
    if not files:
        if reading.options:
            flag = next(iter(reading.options)).replace("_", "-")
            raise InputError(f"--{flag} says how to read input files, and none is given.")
        return None
    if not reading.options or stores.store_kind(files[0]):
        return files[0] if len(files) == 1 else reading.files
    fitted = map_path and stores.store_kind(map_path) in (maps.MAP, maps.PLACEMENT)
    like = maps.MapStore(map_path).about["features"] if map_path and fitted else None
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="salsa-dr-"))
    return reading.open(f"{folder}/data.zarr", like)[0]
