"""`salsa-dr landscape`."""

from contextlib import ExitStack
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.ingest import reading_options
from salsa_dr.cli.paths import InputPath, ending_in
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError
from salsa_dr.io.endings import TABLES


def _temperature(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    try:
        return text if text in (None, "auto") else float(text or "")
    except ValueError:
        raise click.BadParameter(f"give a number or auto, not {text!r}.") from None


@click.command("landscape")
@options.map_argument
@click.argument("files", nargs=-1, type=InputPath(), metavar="[INPUT...]")
@click.option("--column", metavar="NAME", help="The property or class.  [default: only density]")
@click.option(
    "--kind",
    type=click.Choice(["auto", "property", "class"]),
    default="auto",
    help="auto takes text, and up to 12 different whole numbers, as classes.",
)
@click.option(
    "--class", "of", metavar="NAME", help="The class to draw and rank by.  [default: the rarest]"
)
@click.option("--low", is_flag=True, help="Rank a property's lowest nodes first.")
@click.option(
    "--temperature",
    metavar="T",
    callback=_temperature,
    help="Above 1 smooths; auto takes what predicts best.  [default: 1, or auto with --predict]",
)
@click.option(
    "--top",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    metavar="N",
    help="Nodes to list.",
)
@click.option(
    "--describe",
    is_flag=True,
    help="Add each node's magnification, nearest molecules and most telling features.",
)
@options.outputs_option("all the nodes")
@click.option(
    "--show",
    type=click.Choice(["mean", "std", "probability", "classes", "density", "magnification"]),
    help="What the picture shows.  [default: by the column]",
)
@options.limits_option
@click.option(
    "--predict", type=InputPath(), metavar="FILE", help="Predict the column for these rows."
)
@click.option(
    "--predictions",
    metavar="FILE",
    callback=ending_in(*TABLES),
    help="The .csv or .parquet to write them to.",
)
@options.overwrite_option
@options.as_json_option
@options.figure_options
@options.annotate_options
@reading_options
@computing
def command(
    map_path: str,
    files: tuple[str, ...],
    column: str | None,
    kind: str,
    of: str | None,
    low: bool,
    temperature: Any,
    top: int,
    describe: bool,
    outputs: list[str],
    show: str | None,
    limits: Any,
    predict: str | None,
    predictions: str | None,
    overwrite: bool,
    as_json: bool,
    size: Any,
    dpi: int,
    annotate: tuple[str, ...],
    on: str | None,
    **reading: Any,
) -> None:
    """Lay density, a property or classes over a GTM, and list its best nodes.

    MAP.zarr is a map, or rows that transform placed on one. INPUT is other rows to use instead.

    \b
      salsa-dr landscape map.zarr assay.csv --column active --describe -o landscape.png
    """
    from salsa_dr.analysis.landscapes.landscapes import landscape
    from salsa_dr.analysis.landscapes.nodes import describe_nodes
    from salsa_dr.analysis.maps.opening import open_map_rows

    if bool(predict) != bool(predictions) or (predict and not column):
        raise InputError("--predict, --predictions and --column go together.")
    wanted = results.tables_among(outputs)
    temperature = ("auto" if predict else 1.0) if temperature is None else temperature
    with ExitStack() as stack:
        data = options.rows_of(files, reading, map_path, stack)
        placed = open_map_rows(map_path, data, annotate=annotate, on=on, lazy=True)
        found = landscape(placed, None, column, kind=kind, temperature=temperature)
        if (of is not None and found.kind != "class") or (low and found.kind != "property"):
            raise InputError(
                f"--class is for classes and --low for a property; this is a {found.kind} one."
            )
        best, nodes = found.best(top, "low" if low else of), found.to_frame()
        every = any(path in wanted for path in outputs)
        if describe and (every or len(best)):
            more = describe_nodes(placed, nodes=None if every else best["node"].to_numpy())
            more = more.drop(columns=[name for name in more if name in nodes])
            best, nodes = best.join(more), nodes.join(more)

    for path in outputs:
        if path in wanted:
            results.write_frame(nodes, path, overwrite)
        else:
            from salsa_dr.plots.node_pictures import save_landscape

            save_landscape(
                found, path, size, dpi, overwrite=overwrite, of=of, show=show, limits=limits
            )
    if predictions:
        from salsa_dr.analysis.selection.files import write_tables

        write_tables(found.prediction_tables(predict), predictions, overwrite)
    summary = found.summary(of) | {"written": [*outputs, *filter(None, [predictions])]}
    if as_json:
        results.echo_json(summary | {"best": results.records(best)})
    else:
        _report(summary, best)


def _report(summary: dict[str, Any], best: Any) -> None:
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
    lists = ("ids", "smiles", "distances", "features", "values", "overall")
    others = [
        name for name in best if name.startswith("p_") and name != f"p_{summary.get('class')}"
    ]
    if len(best):
        results.echo_frame(best.drop(columns=[*lists, *others], errors="ignore"))
    for node in best.to_dict("records") if "ids" in best else ():
        click.echo(f"\nNode {node['node']}")
        for name, smiles in zip(
            node["ids"], node.get("smiles", [""] * len(node["ids"])), strict=True
        ):
            click.echo(f"  {name}  {smiles}")
        for name, here, overall in zip(*(node[key] for key in lists[3:]), strict=True):
            click.echo(f"  {name}  {here:.3g} here, {overall:.3g} overall")
    for path in summary["written"]:
        click.echo(f"Wrote {path}.")
