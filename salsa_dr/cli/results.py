"""Printing a command's results, or writing them as tables."""

import json
from typing import TYPE_CHECKING

import click

from salsa_dr.io.endings import TABLES

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def is_table(path: str) -> bool:
    return path.lower().endswith(TABLES)


def to_json(result: object) -> str:
    return json.dumps(result, indent=1)


def records(frame: "pd.DataFrame") -> list[dict[str, object]]:
    """Return a frame's rows as JSON's objects, with null for NaN."""
    return json.loads(frame.to_json(orient="records", double_precision=15))


def echo_frame(frame: "pd.DataFrame", index: bool = False) -> None:
    click.echo(frame.to_string(index=index, float_format="{:.4g}".format, na_rep=""))


def echo_store(path: str, as_json: bool, brief: bool = True) -> None:
    """Describe a dataset, a map or an index."""
    from salsa_dr.analysis.summary import in_words, summarize

    summary = summarize(path)
    click.echo(to_json(summary) if as_json else in_words(summary, brief))


def write_frame(frame: "pd.DataFrame", path: str, overwrite: bool) -> None:
    from salsa_dr.analysis.selection.files import write_tables

    write_tables([as_table(frame, path)], path, overwrite)


def as_table(frame: "pd.DataFrame", path: str) -> "pa.Table":
    """Return a frame as a file takes it. Only Parquet has lists; elsewhere " | " joins them."""
    import pyarrow as pa

    columns = {}
    for name, cells in frame.items():
        if len(cells) and isinstance(cells.iloc[0], list) and not path.lower().endswith(".parquet"):
            cells = cells.map(_joined)
        values = pa.array(cells, from_pandas=True)
        columns[name] = values.cast(pa.string()) if values.type == pa.large_string() else values
    return pa.table(columns)


def _joined(values: list[object]) -> str:
    return " | ".join(f"{one:.4g}" if isinstance(one, float) else str(one) for one in values)
