"""The options of every command that writes a figure."""

import re
from collections.abc import Callable

import click

FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}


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
