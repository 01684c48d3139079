"""Kinds of options and arguments, and those that several commands share."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import click

from salsa_dr.io.endings import TABLES

# What click's decorators take and return: a command's function, with options noted on it.
Body: TypeAlias = Callable[..., None]
Decorator: TypeAlias = Callable[[Body], Body]

# The type of every path or URL that a command reads. Parsing does not look for it: `submit` finds
# a command's inputs by this type, and one that an earlier job will write need not exist yet.
INPUT = click.Path(readable=False)
FIGURES = (".png", ".svg", ".pdf", ".jpg")
USUAL_METRIC = "[default: Tanimoto for fingerprints, else Euclidean]"
_UNITS_PER_INCH = {"in": 1.0, "cm": 2.54, "mm": 25.4}


def flag_of(name: str) -> str:
    """Return the option that stands for a keyword, such as --grid-size for grid_size."""
    return f"--{name.replace('_', '-')}"


def was_given(name: str, context: click.Context | None = None) -> bool:
    """Tell whether an option is on the command line, even if its value there means None."""
    source = (context or click.get_current_context()).get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def value(names: str, metavar: str | None, help: str, **settings: Any) -> Decorator:
    """Return an option. `names` are its flags, and perhaps its keyword, with spaces between."""
    return click.option(*names.split(), metavar=metavar, help=help, **settings)


path = partial(value, type=INPUT)


def switch(names: str, help: str, default: bool | None = False) -> Decorator:
    return value(names, None, help, is_flag=True, default=default)


def count(names: str, help: str, low: int = 1, default: int | None = None) -> Decorator:
    return value(names, "N", help, type=click.IntRange(low), default=default, show_default=True)


def choice(names: str, words: str, help: str, default: str | None = None) -> Decorator:
    return value(names, None, help, type=click.Choice(words.split()), default=default)


def parsed(parse: Callable[[str], object], remedy: str) -> click.ParamType:
    """Return the type of an option whose text `parse` reads, or refuses with `ValueError`."""

    class Parsed(click.ParamType):
        name = "text"

        def convert(
            self, text: str, param: click.Parameter | None, ctx: click.Context | None
        ) -> object:
            try:
                return parse(text)
            except ValueError:
                self.fail(f"{remedy}, not {text!r}.", param, ctx)

    return Parsed()


def numbers(kind: type[float]) -> click.ParamType:
    """Return the type of a list such as 1,2,3."""
    return parsed(lambda text: [*map(kind, text.split(","))], "give numbers with commas between")


def ending_in(*endings: str) -> click.ParamType:
    """Return the type of an output, which refuses another format before a job is queued."""

    def parse(text: str) -> str:
        if not text.lower().rstrip("/").endswith(endings):
            raise ValueError(text)
        return text

    return parsed(parse, f"end its name in one of {', '.join(endings)}")


def output(metavar: str, help: str, *endings: str, required: bool = True) -> Decorator:
    kind = ending_in(*endings) if endings else str
    return value("-o --output", metavar, help, type=kind, required=required)


def outputs(table: str) -> Decorator:
    """Return -o, for any number of pictures and tables."""
    help = f"A picture (.png, .svg, .pdf), or {table} (.csv, .parquet). May be repeated."
    kind = ending_in(*FIGURES, *TABLES)
    return value("-o --output outputs", "FILE", help, type=kind, multiple=True)


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several options, in this order."""

    def decorate(body: Body) -> Body:
        for decorator in reversed(decorators):
            body = decorator(body)
        return body

    return decorate


def _inches(text: str) -> tuple[float, ...]:
    match = re.fullmatch(r"([\d.]+)[x,]([\d.]+)(in|cm|mm)?", text.lower().replace(" ", ""))
    if match:
        size = tuple(float(match[n]) / _UNITS_PER_INCH[match[3] or "in"] for n in (1, 2))
        if 2 <= min(size) <= max(size) <= 100:
            return size
    raise ValueError(text)


def _limits(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end.strip() else None for end in text.split(","))
    return low, high


argument = partial(click.argument, type=INPUT)
map_path = argument("map_path", metavar="MAP.zarr")
files = argument("files", nargs=-1, required=True, metavar="INPUT...")
other_files = argument("files", nargs=-1, metavar="[INPUT...]")

as_json = switch("--json as_json", "Print the result as JSON.")
overwrite = switch("--overwrite", "Replace an output that exists, once the new one is whole.")
metric = partial(value, "--metric", "NAME", default="auto", type=str.lower)
threshold = value(
    "--threshold",
    "T",
    "A row is new if nothing in the other library lies within this Tanimoto similarity, or for "
    "other metrics this distance.  [default: 0.4, or the 95% quantile of that library's own "
    "nearest-neighbour distances]",
    type=float,
)
annotating = together(
    path(
        "--annotate",
        "TABLE",
        "Join the columns of a CSV, Excel or Parquet table to the rows. May be repeated.",
        multiple=True,
    ),
    value("--on", "COLUMN", "That table's column of ids.  [default: its id column]"),
)
limits = value(
    "--limits",
    "LOW,HIGH",
    "The colour scale's ends.",
    type=parsed(_limits, "give LOW,HIGH such as 4,9; or one of them, as 4, or ,9"),
)
overlay = path(
    "--overlay",
    "PLACED.zarr",
    "A library to draw over the map: what transform wrote, or a file to place. May be repeated.",
    multiple=True,
)
axes = value(
    "--axes",
    "A,B[,C]",
    "The axes to draw, by name or by number from 1.  [default: all, or the first two of more than "
    "three]",
)
map_data = path(
    "--data",
    "DATA.zarr",
    "The map's dataset, if it has moved, or other rows to place on it. For another tool's "
    "coordinates, the rows that they stand for.",
)
figure = together(
    value(
        "--size",
        "WxH",
        "The figure's size: 7x6 (inches) or 18x15cm.",
        type=parsed(_inches, "give 2 to 100 inches each way, as 7x6, 18x15cm or 180x150mm"),
    ),
    value(
        "--dpi", "N", "Dots per inch.  [default: 150]", type=click.IntRange(30, 2400), default=150
    ),
)
