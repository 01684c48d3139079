"""Printing a command's results, or writing them as tables."""

import json
from collections.abc import Sequence
from typing import Any

import click

from salsa_dr.io.endings import TABLES


def tables_among(outputs: Sequence[str]) -> list[str]:
    """Return the outputs that are tables."""
    return [one for one in outputs if one.lower().endswith(TABLES)]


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

    from salsa_dr.analysis.selection.files import write_tables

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
