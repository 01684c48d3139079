"""`salsa-dr select`."""

import json
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, reading_options, rows_of
from salsa_dr.cli.running import command_executor, computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import STRUCTURE_FILES, TABLES

if TYPE_CHECKING:
    import pyarrow as pa


@click.command("select")
@options.argument("map_path", metavar="MAP.zarr|INPUT")
@options.other_files
@options.path("--region", "FILE", "A region that the viewer's lasso saved.")
@options.value(
    "--box",
    "X0,X1,Y0,Y1",
    "A rectangle on the map; of a 1-D map, X0,X1.",
    type=options.numbers(float),
)
@options.value(
    "--where",
    "CONDITION",
    "Such as 'pIC50 >= 7 and MW < 450'. May be repeated.",
    multiple=True,
)
@options.value(
    "--node nodes",
    "N[,N...]",
    "Nodes, as landscape lists them, or clusters.",
    type=options.numbers(int),
    multiple=True,
)
@options.value(
    "--smarts", "SMARTS", "A substructure that rows must have. May be repeated.", multiple=True
)
@options.value(
    "--not-smarts", "SMARTS", "One that they must not have. May be repeated.", multiple=True
)
@options.value(
    "--no-alerts",
    "NAME[,NAME...]",
    "Leave out what these catalogues flag: PAINS, Brenk, NIH, ZINC, Glaxo, Dundee, BMS, "
    "SureChEMBL, MLSMR, Inpharmatica, LINT.",
    multiple=True,
)
@options.path("--uncovered-by", "LIBRARY", "Only rows that are new to this.")
@options.threshold
@options.value(
    "--near", "QUERY", "A SMILES, a row's id, or a file of queries. May be repeated.", multiple=True
)
@options.value("--within", "D", "The greatest distance: 0.3 is Tanimoto 0.7.", type=float)
@options.count("--nearest", "So many nearest.  [default: 50, without --within]")
@options.count("--diverse", "So many rows, as far apart as can be.")
@options.count("--worst", "So many rows that the map explains worst.")
@options.metric("Of those distances.  [default: the map's]")
@options.value(
    "--compute",
    "NAME[,NAME...]",
    "Add these columns, beside those that --where names: MW, logP, TPSA, HBD, HBA, RotB, "
    "HeavyAtoms, Fsp3, QED, scaffold, series.",
    multiple=True,
)
@options.output(
    "FILE",
    "A .csv, .parquet, .smi or .sdf; an .xlsx, with pictures; or a .zarr, with the features.  "
    "[default: print CSV]",
    *(*TABLES, *STRUCTURE_FILES, ".smi", ".zarr"),
    required=False,
)
@options.overwrite
@options.as_json
@options.annotating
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
    reading: Reading,
    **given: Any,
) -> None:
    """Pick rows by place, column, substructure, likeness, variety or misfit.

    MAP.zarr is a map, rows placed on one, or another tool's coordinates. INPUT is other rows to
    pick from, and needs no map. The criteria apply in the order below. fit takes a selection as
    input.

    \b
      salsa-dr select map.zarr --node 412,413 --where 'MW < 400' --diverse 96 -o plate.csv
      salsa-dr select catalogue.smi --smarts 'C(=O)N' --no-alerts PAINS -o amides.sdf
    """
    from salsa_dr.analysis.maps.opening import has_coordinates, open_map_rows
    from salsa_dr.analysis.selection.files import write_selection
    from salsa_dr.analysis.selection.select import Criteria
    from salsa_dr.io.table_files import TableFile

    if box and given["region"]:
        raise InputError("Give either --box or --region.")
    given["region"] = _corners(box) if box else given["region"]
    given["nodes"] = [node for nodes in given["nodes"] for node in nodes] or None
    given["near"] = given["near"] or None
    mapped = has_coordinates(map_path)
    if given["uncovered_by"] and mapped and not files:  # the reading options are then the library's
        given["uncovered_by"] = rows_of([given["uncovered_by"]], reading, map_path)
        reading = {}
    criteria, executor = Criteria(**given), command_executor()
    source = map_path if mapped else rows_of([map_path, *files], reading, None)
    data = rows_of(files, reading, map_path) if mapped else None
    placed = open_map_rows(source, data, annotate=annotate, on=on, map_optional=True)
    chosen = criteria.apply(executor, placed)
    summary = {"selected": len(chosen), "of": len(placed), "output": output}
    line = f"Selected {len(chosen):,} of {len(placed):,} rows"
    if output:
        write_selection(executor, chosen, output, overwrite)
        click.echo(results.to_json(summary) if as_json else f"{line} into {output}.")
    elif as_json:
        _print_json(json.dumps(summary), chosen.tables(executor, for_fit=False))
    else:
        for number, table in enumerate(chosen.tables(executor)):
            click.echo(TableFile("", ".csv").encode(table, header=number == 0), nl=False)
        click.echo(f"{line}.", err=True)


def _corners(box: list[float]) -> list[list[float]]:
    """Return the region that --box names."""
    if len(box) not in (2, 4) or any(map(operator.ge, box[::2], box[1::2])):
        raise InputError("--box takes a low and a high end for each axis in turn: -1,0,0.5,1.")
    x0, x1, *ys = box
    return [[x0, ys[0]], [x1, ys[0]], [x1, ys[1]], [x0, ys[1]]] if ys else [[x0], [x1]]


def _print_json(summary: str, tables: "Iterable[pa.Table]") -> None:
    """Print an object with the rows added as they come, since they may be too many to hold."""
    click.echo(summary.removesuffix("}") + ', "rows": [', nl=False)
    for number, table in enumerate(tables):
        rows = table.to_pandas().to_json(orient="records", double_precision=15)
        click.echo(f",{rows[1:-1]}" if number else rows[1:-1], nl=False)
    click.echo("]}")
