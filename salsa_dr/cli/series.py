"""`salsa-dr series`."""

from typing import TYPE_CHECKING, Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.analogs import (
    FORMATS,
    analog_run,
    echo_values,
    shared_options,
    threshold_in_words,
)
from salsa_dr.cli.reading import Reading
from salsa_dr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_PRINTED = ("series", "size", "molecules", "hits", "share", "enrichment", "best_relation", "best")
_PRINTED_LAST = ("median_relation", "median", "bound", "id", "core", "scaffold")


@click.command("series")
@options.files
@options.output(
    "FILE", "All the series: a .csv, .parquet, .sdf or .xlsx.", *FORMATS, required=False
)
@options.value(
    "--similarity",
    "S",
    "The least similarity of a member to its series' representative.  [default: 0.6 for Morgan]",
    type=float,
)
@options.value("--column", "NAME", "The value or class to rank by.  [default: the size]")
@options.value(
    "--class of", "NAME", "The class that is sought.  [default: 1, active or the rarest]"
)
@options.switch(
    "--low/--high", "Which values are best.  [default: low concentrations, else high]", None
)
@options.count("--min-size", "Leave out the series of fewer rows.", default=1)
@options.value(
    "--members", "FILE", "Also write each row with its series.", type=options.ending_in(*FORMATS)
)
@options.value(
    "--scaffolds",
    "FILE",
    "Also write all the scaffolds, ranked by the column.",
    type=options.ending_in(*FORMATS),
)
@shared_options
def command(
    files: tuple[str, ...],
    output: str | None,
    column: str | None,
    of: str | None,
    low: bool | None,
    min_size: int,
    members: str | None,
    scaffolds: str | None,
    top: int,
    overwrite: bool,
    as_json: bool,
    reading: Reading,
    **given: Any,
) -> None:
    """Group close analogues into series, each with its common core.

    INPUT is a dataset, a map, or any file that ingest reads. With --column, series and scaffolds
    are ranked by the cautious end of a 95% interval, so that 7 actives of 10 outrank 1 of 1.

    \b
      salsa-dr series chembl.csv --merge-duplicates --column pIC50 -o series.xlsx
    """
    from salsa_dr.analysis.series.series import series

    if low is not None and of is not None:
        raise InputError("--class is for classes, and --low and --high for numbers. Give one.")
    if not column and (scaffolds or of is not None or low is not None):
        raise InputError("--scaffolds, --class, --low and --high need a --column to rank by.")
    of = of if low is None else "low" if low else "high"
    with analog_run(files, reading, column, given["metric"], output, overwrite) as run:
        found = series(run.rows, column=column, of=of, checkpoint=run.checkpoint, **given)
        tables = {"best": found.to_frame(None if output else top, min_size=min_size)}
        if scaffolds or (column and top and run.rows.smiles):
            tables["scaffolds"] = found.scaffolds(None if scaffolds else top)
        if scaffolds:
            results.write_frame(tables["scaffolds"], scaffolds, overwrite)
        if members:
            results.write_frame(found.members(), members, overwrite)
        run.write(tables["best"])
    tables = {name: table.head(top) for name, table in tables.items()}
    summary = found.summary() | {"written": [one for one in (output, members, scaffolds) if one]}
    if as_json:
        click.echo(results.to_json(summary | {n: results.records(t) for n, t in tables.items()}))
    else:
        _report(summary, tables)


def _report(summary: dict[str, Any], tables: "dict[str, pd.DataFrame]") -> None:
    click.echo(
        f"{summary['rows']:,} rows form {summary['series']:,} series, at "
        f"{threshold_in_words(summary)} to a representative. The largest has "
        f"{summary['largest']:,} rows, and {summary['singletons']:,} have only one."
    )
    if "overall" in summary:
        click.echo(
            f"{summary['overall']:.1%} of {summary['measured']:,} rows have {summary['column']} = "
            f"{summary['wanted']}. The bound is the low end of a 95% interval of that share."
        )
    elif "column" in summary:
        unit = f" ({summary['unit']})" if summary["unit"] not in summary["column"] else ""
        click.echo(
            f"{summary['measured']:,} rows have a value of {summary['column']}{unit}, and "
            f"{summary['censored']:,} of those only a limit. {summary['wanted'].capitalize()} "
            "values are best. The bound is the cautious end of a 95% interval of the mean."
        )
    for table in tables.values():
        if len(table):
            click.echo()
        echo_values(table.filter([*_PRINTED, *_PRINTED_LAST]))
    for path in summary["written"]:
        click.echo(f"Wrote {path}.")
