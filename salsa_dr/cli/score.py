"""`salsa-dr score`."""

from contextlib import ExitStack
from typing import Any

import click

from salsa_dr.cli import options, results
from salsa_dr.cli.ingest import READING_OPTIONS, reading_options
from salsa_dr.cli.paths import InputPath
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError

_SETTINGS = ["rows", "queries", "n_neighbors", "metric"]


def _queries(ctx: click.Context, param: click.Parameter, text: Any) -> Any:
    return text if text in (None, "all") else click.IntRange(min=2).convert(text, param, ctx)


@click.command("score")
@click.argument("map_paths", nargs=-1, type=InputPath(), metavar="[MAP...]")
@click.option(
    "--data",
    type=InputPath(),
    multiple=True,
    metavar="INPUT",
    help="The rows to score on: a dataset, file or matrix.  [default: the first map's own]",
)
@click.option("--n-neighbors", type=click.IntRange(min=1), metavar="K", help="[default: 10]")
@click.option(
    "--metric",
    default="auto",
    metavar="NAME",
    help="Of the data.  [default: the maps' own, or Tanimoto for fingerprints, or Euclidean]",
)
@click.option(
    "--label", metavar="COLUMN", help="Also predict this column from each row's neighbours."
)
@click.option(
    "--held-out", type=InputPath(), metavar="INPUT", help="Rows for a GTM's held-out likelihood."
)
@click.option(
    "--measures",
    metavar="A,B,...",
    help="Only some of trustworthiness, continuity, neighbor_recall, distance_correlation, stress "
    "and log_likelihood.",
)
@click.option(
    "--n-queries",
    metavar="N",
    callback=_queries,
    help="Rows to measure against all the others, or all.  [default: all up to 20,000]",
)
@click.option(
    "--random-state", type=click.IntRange(min=0), default=0, metavar="N", help="The samples' seed."
)
@click.option("--dimension", is_flag=True, help="Estimate the data's intrinsic dimension.")
@click.option(
    "--choose-gtm",
    is_flag=True,
    help="Choose a GTM's size and smoothness for the data, by held-out likelihood.",
)
@click.option(
    "--basis-sizes", metavar="N,N,...", callback=options.numbers(int), help="Its candidates."
)
@click.option(
    "--basis-widths", metavar="X,X,...", callback=options.numbers(float), help="Likewise."
)
@click.option("--alphas", metavar="X,X,...", callback=options.numbers(float), help="Likewise.")
@click.option(
    "--n-components", type=click.IntRange(1, 3), metavar="N", help="That GTM's dimensions."
)
@click.option(
    "--standardize/--no-standardize",
    default=None,
    help="Whether that GTM scales each column.  [default: where needed]",
)
@options.as_json_option
@options.annotate_options
@reading_options
@computing
def command(
    map_paths: tuple[str, ...],
    data: tuple[str, ...],
    held_out: str | None,
    measures: str | None,
    dimension: bool,
    choose_gtm: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Say how far maps can be trusted, side by side.

    MAP is a map, rows placed on one, or another tool's coordinates as a table or an array. Scores
    are exact up to 20,000 rows, and beyond that are sampled, with their standard errors.

    \b
      salsa-dr score gtm.zarr mds.zarr umap.csv --label active
      salsa-dr score --data molecules.zarr --dimension --choose-gtm
    """
    import salsa_dr as sd

    reading = {name: given.pop(name) for name in READING_OPTIONS}
    names = ("basis_sizes", "basis_widths", "alphas", "n_components", "standardize")
    choices = {name: value for name in names if (value := given.pop(name)) is not None}
    if choices and not choose_gtm:
        raise InputError(f"--{min(choices).replace('_', '-')} belongs to --choose-gtm.")
    if not map_paths and not (data and (dimension or choose_gtm)):
        raise InputError("Give a map; or --data with --dimension or --choose-gtm.")
    if measures:
        given["measures"] = [name.strip().replace("-", "_") for name in measures.split(",")]
    result: dict[str, Any] = {}
    with ExitStack() as stack:
        first = map_paths[0] if map_paths else None
        rows = options.rows_of(data, reading, first, stack) if data or not held_out else None
        if map_paths:
            aside = held_out and options.rows_of([held_out], reading, first, stack)
            frame = sd.score(list(map_paths), rows, held_out=aside, **given)
            result["scores"], given["metric"] = (
                results.records(frame.reset_index()),
                frame["metric"].iloc[0],
            )
            if not as_json:
                _report(frame)
        if rows is None and (dimension or choose_gtm):
            from salsa_dr.analysis.maps.opening import open_map_rows
            from salsa_dr.analysis.maps.subjects import features_of

            rows = features_of(open_map_rows(first), "This")
        if dimension:
            found = sd.intrinsic_dimension(
                rows, metric=given["metric"], random_state=given["random_state"]
            )
            result["dimension"] = {"estimate": float(found), "error": found.error}
            if not as_json:
                click.echo(
                    f"Intrinsic dimension, among 20 neighbours: {found:.2f} ± {found.error:.2f}"
                )
        if choose_gtm:
            gtm, trials = sd.choose_gtm(rows, random_state=given["random_state"], **choices)
            chosen = {
                name: gtm.get_params()[name] for name in ("n_components", *trials.columns[:4])
            }
            result["choice"] = {"parameters": chosen, "trials": results.records(trials)}
            if not as_json:
                results.echo_frame(trials.round(3).astype(str))
                flags = " ".join(
                    f"--{name.replace('_', '-')} {value}" for name, value in chosen.items()
                )
                scaling = {True: " --standardize", False: " --no-standardize"}
                click.echo(f"Chosen: salsa-dr fit gtm {flags}{scaling.get(gtm.standardize, '')}")
    if as_json:
        results.echo_json(result)


def _report(frame: Any) -> None:
    """Print a line for each measure, and a column for each map."""
    rows, queries, k, metric = frame[_SETTINGS].iloc[0]
    how = "Exact" if queries == rows else f"Estimated from {queries:,} queries, ± a standard error,"
    click.echo(f"{how} on {rows:,} rows; {k} neighbours; the data's metric is {metric}.")
    shown = frame.drop(columns=_SETTINGS).map(
        lambda value: "" if value != value else f"{value:.4f}"
    )
    for name in [name for name in shown if f"{name}_error" in shown]:
        shown[name] += " ± " + shown.pop(f"{name}_error")
    results.echo_frame(shown.rename_axis(None).T, index=True)
