"""`salsa-dr cliffs`."""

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

if TYPE_CHECKING:
    import pandas as pd

_MARKS = {"stereoisomers": "stereoisomers", "same_structure": "same structure"}


@click.command("cliffs")
@options.files
@options.value("--column", "NAME", "The value or class.", required=True)
@options.output("FILE", "All the pairs: a .csv, .parquet, .sdf or .xlsx.", *FORMATS, required=False)
@options.value(
    "--delta",
    "D",
    "The least difference of the values.  [default: 2 for pIC50 and the like, --fold 100 for "
    "concentrations, else two standard deviations]",
    type=float,
)
@options.value("--fold", "F", "The least ratio of the values, in place of --delta.", type=float)
@options.value(
    "--similarity", "S", "The least similarity of a pair.  [default: 0.7 for Morgan]", type=float
)
@shared_options
def command(
    files: tuple[str, ...],
    column: str,
    output: str | None,
    top: int,
    overwrite: bool,
    as_json: bool,
    reading: Reading,
    **given: Any,
) -> None:
    """List the pairs of similar rows whose values differ much.

    INPUT is a dataset, a map, or any file that ingest reads. A bound such as >10000 makes a cliff
    only if it surely does.

    \b
      salsa-dr cliffs chembl.csv --merge-duplicates --column pIC50 -o pairs.xlsx
    """
    from salsa_dr.analysis.series.cliffs import cliffs

    with analog_run(files, reading, column, given["metric"], output, overwrite) as run:
        pairs = cliffs(run.rows, column, checkpoint=run.checkpoint, **given)
        run.write(pairs)
    counts = {name: int(pairs[name].sum()) for name in _MARKS if name in pairs}
    summary = {"cliffs": len(pairs), **counts, **pairs.attrs, "output": output}
    if as_json:
        click.echo(results.to_json(summary | {"steepest": results.records(pairs.head(top))}))
    else:
        _report(summary, pairs.head(top))


def _report(summary: dict[str, Any], steepest: "pd.DataFrame") -> None:
    step = ""
    if "delta" in summary:
        step = f" by {summary['delta']:g} {summary['unit']}".rstrip() + " or more"
    elif "fold" in summary:
        step = f" {summary['fold']:g}-fold or more"
    click.echo(
        f"Of {summary['measured']:,} rows with a value, {summary['cliffs']:,} pairs have "
        f"{threshold_in_words(summary)}, and differ in {summary['column']}{step}."
    )
    if count := summary.get("stereoisomers"):
        click.echo(f"{count:,} of the pairs are stereoisomers.")
    if count := summary.get("same_structure"):
        click.echo(
            f"{count:,} of the pairs are one structure that was measured twice. "
            "--merge-duplicates gives each structure one value."
        )
    shown = steepest.drop(columns=steepest.filter(regex="^(smiles|row)_").columns)
    for name, words in _MARKS.items():
        if name in shown:
            shown["note"] = shown.pop(name).map({True: words, False: ""}) + shown.get("note", "")
    echo_values(shown)
    if summary["output"]:
        click.echo(f"Wrote {summary['output']}.")
