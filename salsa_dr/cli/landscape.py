"""`salsa-dr landscape`."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, reading_options, rows_of
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import TABLES

if TYPE_CHECKING:
    import pandas as pd

# The columns of --describe whose cells are lists, which are printed below the table.
_LISTS = ("ids", "smiles", "distances", "features", "values", "overall")


@click.command("landscape")
@options.map_path
@options.other_files
@options.value("--column", "NAME", "The property or class.  [default: only density]")
@options.choice(
    "--kind",
    "auto property class",
    "auto takes text, and up to 12 different whole numbers, as classes.",
    default="auto",
)
@options.value("--class of", "NAME", "The class to draw and rank by.  [default: the rarest]")
@options.switch("--low", "Rank a property's lowest nodes first.")
@options.value(
    "--temperature",
    "T",
    "Above 1 smooths; auto takes what predicts best.  [default: 1, or auto with --predict]",
    type=options.parsed(lambda t: t if t == "auto" else float(t), "give a number or auto"),
)
@options.count("--top", "Nodes to list.", low=0, default=10)
@options.switch(
    "--describe", "Add each node's magnification, nearest molecules and most telling features."
)
@options.outputs("all the nodes")
@options.choice(
    "--show",
    "mean std probability classes density magnification",
    "What the picture shows.  [default: by the column]",
)
@options.limits
@options.path("--predict", "FILE", "Predict the column for these rows.")
@options.value(
    "--predictions",
    "FILE",
    "The .csv or .parquet to write them to.",
    type=options.ending_in(*TABLES),
)
@options.overwrite
@options.as_json
@options.figure
@options.annotating
@reading_options
@computing
def command(
    map_path: str,
    files: tuple[str, ...],
    column: str | None,
    kind: Literal["auto", "property", "class"],
    of: str | None,
    low: bool,
    temperature: float | Literal["auto"] | None,
    top: int,
    describe: bool,
    outputs: tuple[str, ...],
    predict: str | None,
    predictions: str | None,
    overwrite: bool,
    as_json: bool,
    annotate: tuple[str, ...],
    on: str | None,
    reading: Reading,
    **picture: Any,
) -> None:
    """Lay density, a property or classes over a GTM, and list its best nodes.

    MAP.zarr is a map, or rows that transform placed on one. INPUT is other rows to use instead.

    \b
      salsa-dr landscape map.zarr assay.csv --column active --describe -o landscape.png
    """
    from salsa_dr.analysis.landscapes.landscapes import landscape
    from salsa_dr.analysis.landscapes.nodes import describe_nodes
    from salsa_dr.analysis.maps.opening import open_map_rows
    from salsa_dr.analysis.selection.files import write_tables

    if bool(predict) != bool(predictions) or (predict and not column):
        raise InputError("--predict, --predictions and --column go together.")
    if temperature is None:
        temperature = "auto" if predict else 1.0
    data = rows_of(files, reading, map_path)
    placed = open_map_rows(map_path, data, annotate=annotate, on=on, lazy=True)
    found = landscape(placed, None, column, kind=kind, temperature=temperature)
    if (of is not None and found.kind != "class") or (low and found.kind != "property"):
        raise InputError(
            f"--class is for classes and --low for a property; this is a {found.kind} one."
        )
    best, nodes = found.best(top, "low" if low else of), found.to_frame()
    every_node = any(map(results.is_table, outputs))
    if describe and (every_node or len(best)):
        more = describe_nodes(placed, nodes=None if every_node else best["node"].to_numpy())
        more = more.drop(columns=nodes.columns, errors="ignore")
        best, nodes = best.join(more), nodes.join(more)

    for path in outputs:
        if results.is_table(path):
            results.write_frame(nodes, path, overwrite)
        else:
            from salsa_dr.plots.node_pictures import save_landscape

            save_landscape(found, path, overwrite=overwrite, of=of, **picture)
    if predict and predictions:
        write_tables(found.prediction_tables(predict), predictions, overwrite)
        outputs += (predictions,)
    summary = found.summary(of) | {"written": outputs}
    if as_json:
        click.echo(results.to_json(summary | {"best": results.records(best)}))
    else:
        _report(summary, best)


def _report(summary: dict[str, Any], best: "pd.DataFrame") -> None:
    line = f"{summary['rows']:,} rows on {summary['nodes']:,} nodes"
    line += f", at temperature {summary['temperature']:g}." if summary["temperature"] != 1 else "."
    if summary["kind"] == "class":
        line += f" {summary['overall']:.1%} have {summary['column']} = {summary['class']}."
    elif summary["kind"] == "property":
        unit = f" {summary['unit']}" if summary["unit"] else ""
        line += f" Their mean {summary['column']} is {summary['overall']:.4g}{unit}."
    if summary["missing"]:
        line += f" {summary['missing']:,} have no value."
    if summary["censored"]:
        line += (
            f" {summary['censored']:,} values such as >10000 are only bounds. Means count them at "
            "the bound; the ranking takes them at their worst."
        )
    click.echo(line)
    other_classes = best.filter(regex="^p_").columns.difference([f"p_{summary.get('class')}"])
    if len(best):
        results.echo_frame(best.drop(columns=[*_LISTS, *other_classes], errors="ignore"))
    for node in best.to_dict("records") if "ids" in best else ():
        click.echo(f"\nNode {node['node']}")
        for name, smiles in zip_longest(node["ids"], node.get("smiles", ()), fillvalue=""):
            click.echo(f"  {name}  {smiles}")
        for name, here, overall in zip(
            node["features"], node["values"], node["overall"], strict=True
        ):
            click.echo(f"  {name}  {here:.3g} here, {overall:.3g} overall")
    for path in summary["written"]:
        click.echo(f"Wrote {path}.")
