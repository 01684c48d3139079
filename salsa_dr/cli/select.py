"""`salsa-dr select`."""

import json
import operator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import click

from salsa_dr.cli import options
from salsa_dr.cli.compare import threshold_option
from salsa_dr.cli.ingest import READING_OPTIONS, reading_options
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import TABLES

_COUNT: dict[str, Any] = {"type": click.IntRange(min=1), "metavar": "N"}


@click.command("select")
@options.map_argument
@click.argument("files", nargs=-1, type=InputPath(), metavar="[INPUT...]")
@click.option(
    "--region", type=InputPath(), metavar="FILE", help="A region that the viewer's lasso saved."
)
@click.option(
    "--box",
    metavar="X0,X1,Y0,Y1",
    callback=options.numbers(float),
    help="A rectangle on the map; of a 1-D map, X0,X1.",
)
@click.option(
    "--where",
    multiple=True,
    metavar="CONDITION",
    help="Such as 'pIC50 >= 7 and series in A, B'. May be repeated.",
)
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="N[,N...]",
    callback=options.numbers(int),
    help="Nodes, as landscape lists them, or clusters.",
)
@click.option(
    "--uncovered-by", type=InputPath(), metavar="LIBRARY", help="Only rows that are new to this."
)
@threshold_option
@click.option(
    "--near",
    multiple=True,
    metavar="QUERY",
    help="A SMILES, a row's id, or a file of queries. May be repeated.",
)
@click.option(
    "--within", type=float, metavar="D", help="The greatest distance: 0.3 is Tanimoto 0.7."
)
@click.option("--nearest", **_COUNT, help="So many nearest.  [default: 50, without --within]")
@click.option("--diverse", **_COUNT, help="So many rows, as far apart as can be.")
@click.option("--worst", **_COUNT, help="So many rows that the map explains worst.")
@click.option(
    "--metric", default="auto", metavar="NAME", help="Of those distances.  [default: the map's]"
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=ending_in(*TABLES, ".smi", ".zarr"),
    help="A .csv, .parquet or .smi; or a .zarr, with the features.  [default: print CSV]",
)
@options.overwrite_option
@options.as_json_option
@options.annotate_options
@reading_options
@computing
def command(
    map_path: str,
    files: tuple[str, ...],
    box: list[float] | None,
    output: str | None,
    overwrite: bool,
    as_json: bool,
    annotate: tuple[str, ...],
    on: str | None,
    **given: Any,
) -> None:
    """Pick rows by place, column, likeness, variety or misfit.

    MAP.zarr is a map, rows placed on one, or another tool's coordinates. INPUT is other rows to
    pick from. The criteria apply in the order below. fit takes a selection as input.

    \b
      salsa-dr select map.zarr --node 412,413 --where 'MW < 400' --diverse 96 -o plate.csv
    """
    from salsa_dr.analysis.maps.opening import open_map_rows
    from salsa_dr.analysis.selection.files import write_selection
    from salsa_dr.analysis.selection.select import Criteria
    from salsa_dr.execution.selection import current_executor

    reading = {name: given.pop(name) for name in READING_OPTIONS}
    if box is not None:
        if given["region"]:
            raise InputError("Give either --box or --region.")
        if len(box) not in (2, 4) or any(map(operator.ge, box[::2], box[1::2])):
            raise InputError("--box takes a low and a high end for each axis in turn: -1,0,0.5,1.")
        x0, x1, *ys = box
        given["region"] = (
            [(x0, ys[0]), (x1, ys[0]), (x1, ys[1]), (x0, ys[1])] if ys else [[x0], [x1]]
        )
    criteria = Criteria(**given | {"near": given["near"] or None})
    with ExitStack() as stack, current_executor() as executor:
        data = None
        if criteria.uncovered_by and not files:  # the reading options are then the library's
            library = options.rows_of([criteria.uncovered_by], reading, map_path, stack)
            criteria = replace(criteria, uncovered_by=library)
        else:
            data = options.rows_of(files, reading, map_path, stack)
        placed = open_map_rows(map_path, data, annotate=annotate, on=on)
        chosen = criteria.apply(executor, placed)
        summary = {"selected": len(chosen), "of": len(placed), "output": output}
        if output:
            write_selection(executor, chosen, output, overwrite)
        elif as_json:
            _print_json(summary, chosen.tables(executor, for_fit=False))
            return
        else:
            _print_csv(chosen.tables(executor))
    line = f"Selected {len(chosen):,} of {len(placed):,} rows" + (
        f" into {output}." if output else "."
    )
    click.echo(json.dumps(summary, indent=1) if as_json else line, err=not output)


def _print_csv(parts: Any) -> None:
    from salsa_dr.io.table_files import TableFile

    for number, table in enumerate(parts):
        click.echo(TableFile("", ".csv").encode(table, header=number == 0), nl=False)


def _print_json(summary: dict[str, Any], parts: Any) -> None:
    """Print the rows as they come, since they may be too many to hold."""
    click.echo(json.dumps(summary)[:-1] + ', "rows": [', nl=False)
    for number, table in enumerate(parts):
        rows = table.to_pandas().to_json(orient="records", double_precision=15)
        click.echo("," * bool(number) + rows[1:-1], nl=False)
    click.echo("]}")
