"""What the commands that analyse a map share: reading rows, and printing or writing results."""

import json
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import click

from salsa_dr.cli.figures import FIGURE_SUFFIXES
from salsa_dr.cli.fit import reading_of
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.errors import InputError
from salsa_dr.storage.endings import TABLES

as_json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a table or dataset.")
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


def tables_among(outputs: Sequence[str], overwrite: bool, *inputs: Any) -> list[str]:
    """Return the outputs that are tables, having checked that they may be written."""
    from salsa_dr.analysis.questions.selection_files import require_writable

    for path in (tables := [one for one in outputs if one.lower().endswith(TABLES)]):
        require_writable(path, overwrite, *inputs)
    return tables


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


def records(frame: Any) -> list[dict[str, Any]]:
    """Return a frame's rows as JSON's objects, with null for NaN."""
    rows: list[dict[str, Any]] = json.loads(frame.to_json(orient="records", double_precision=15))
    return rows


def echo_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=1))


def echo_frame(frame: Any, index: bool = False) -> None:
    click.echo(frame.to_string(index=index, float_format="{:.4g}".format, na_rep=""))


def write_frame(frame: Any, path: str, overwrite: bool) -> None:
    """Write a frame. In text, a cell's list is joined by " | "."""
    import pyarrow as pa

    from salsa_dr.analysis.questions.selection_files import write_tables

    def cells(column: Any) -> Any:
        if (
            len(column)
            and isinstance(column.iloc[0], list)
            and not path.lower().endswith(".parquet")
        ):
            column = [
                " | ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in one)
                for one in column
            ]
        values = pa.array(column, from_pandas=True)
        return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values

    write_tables([pa.table({name: cells(frame[name]) for name in frame})], path, overwrite)


def numbers(kind: Callable[[str], Any]) -> Callable[..., Any]:
    """Return a callback that reads a list such as 1,2,3."""

    def parse(ctx: click.Context, param: click.Parameter, text: Any) -> list[Any] | None:
        parts = ",".join(text if isinstance(text, tuple) else [text]) if text else None
        try:
            return None if parts is None else [kind(part) for part in parts.split(",")]
        except ValueError:
            raise click.BadParameter(f"give numbers with commas between, not {parts!r}.") from None

    return parse
