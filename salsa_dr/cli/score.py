"""`salsa-dr score`."""

from typing import TYPE_CHECKING, Any

import click

import salsa_dr as sd
from salsa_dr.cli import options, results
from salsa_dr.cli.reading import Reading, reading_options, rows_of, take_given
from salsa_dr.cli.running import computing
from salsa_dr.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from salsa_dr.metrics.choice import MetricLike

_SETTINGS = ["rows", "queries", "n_neighbors", "metric"]
_GTM_CHOICES = ("basis_sizes", "basis_widths", "alphas", "n_components", "standardize")


@click.command("score")
@options.argument("map_paths", nargs=-1, metavar="[MAP...]")
@options.path(
    "--data",
    "INPUT",
    "The rows to score on: a dataset, file or matrix.  [default: the first map's own]",
    multiple=True,
)
@options.count("--n-neighbors", "The size of a row's neighbourhood.  [default: 10]")
@options.metric(
    "Of the data.  [default: the maps' own, or Tanimoto for fingerprints, or Euclidean]"
)
@options.value("--label", "COLUMN", "Also predict this column from each row's neighbours.")
@options.path("--held-out", "INPUT", "Rows for a GTM's held-out likelihood.")
@options.value(
    "--measures",
    "A,B,...",
    "Only some of trustworthiness, continuity, neighbor_recall, recall_at_10, recall_at_100, "
    "recall_at_1000, nearest_within_100, distance_correlation, stress and log_likelihood.",
)
@options.value(
    "--n-queries",
    "N",
    "Rows to measure against all the others, or all.  [default: all up to 20,000]",
    type=options.parsed(
        lambda n: n if n == "all" else click.IntRange(2)(n), "give a number or all"
    ),
)
@options.count("--random-state", "The samples' seed.", low=0, default=0)
@options.switch("--dimension", "Estimate the data's intrinsic dimension.")
@options.switch(
    "--choose-gtm", "Choose a GTM's size and smoothness for the data, by held-out likelihood."
)
@options.value("--basis-sizes", "N,N,...", "The sizes to try.", type=options.numbers(int))
@options.value("--basis-widths", "X,X,...", "The widths to try.", type=options.numbers(float))
@options.value("--alphas", "X,X,...", "The priors to try.", type=options.numbers(float))
@options.value("--n-components", "N", "That GTM's dimensions.", type=click.IntRange(1, 3))
@options.switch(
    "--standardize/--no-standardize",
    "Whether that GTM scales each column.  [default: where needed]",
    default=None,
)
@options.as_json
@options.annotating
@reading_options
@computing
def command(
    map_paths: tuple[str, ...],
    data: tuple[str, ...],
    held_out: str | None,
    measures: str | None,
    metric: "MetricLike",
    random_state: int,
    dimension: bool,
    choose_gtm: bool,
    as_json: bool,
    reading: Reading,
    **settings: Any,
) -> None:
    """Say how far maps can be trusted, side by side.

    MAP is a map, rows placed on one, or another tool's coordinates as a table or an array. Scores
    are exact up to 20,000 rows, and beyond that are sampled, with their standard errors.

    \b
      salsa-dr score gtm.zarr mds.zarr umap.csv --label active
      salsa-dr score --data molecules.zarr --dimension --choose-gtm
    """
    from salsa_dr.analysis.maps.opening import open_map_rows

    choices = take_given(settings, _GTM_CHOICES)
    if choices and not choose_gtm:
        raise InputError(f"{options.flag_of(min(choices))} belongs to --choose-gtm.")
    if not map_paths and not (data and (dimension or choose_gtm)):
        raise InputError("Give a map; or --data with --dimension or --choose-gtm.")
    if measures:
        settings["measures"] = [name.strip().replace("-", "_") for name in measures.split(",")]
    result: dict[str, object] = {}
    first = map_paths[0] if map_paths else None
    rows = rows_of(data, reading, first) if data or not held_out else None
    if map_paths:
        settings["held_out"] = held_out and rows_of([held_out], reading, first)
        scores = sd.score(
            list(map_paths), rows, metric=metric, random_state=random_state, **settings
        )
        metric = scores["metric"].iloc[0]
        result["scores"] = results.records(scores.reset_index())
        if not as_json:
            _report_scores(scores)
    if dimension or choose_gtm:
        if rows is None:
            rows = open_map_rows(map_paths[0]).open_features("This")
        if dimension:
            found = sd.intrinsic_dimension(rows, metric=metric, random_state=random_state)
            result["dimension"] = {"estimate": float(found), "error": found.error}
            if not as_json:
                estimate = f"{found:.2f} ± {found.error:.2f}"
                click.echo(f"Intrinsic dimension, among 20 neighbours: {estimate}")
        if choose_gtm:
            gtm, trials = sd.choose_gtm(rows, random_state=random_state, **choices)
            chosen = {name: getattr(gtm, name) for name in ("n_components", *trials.columns[:4])}
            result["choice"] = {"parameters": chosen, "trials": results.records(trials)}
            if not as_json:
                results.echo_frame(trials.round(3).astype(str))
                flags = [f"{options.flag_of(name)} {value}" for name, value in chosen.items()]
                if gtm.standardize != "auto":
                    flags.append("--standardize" if gtm.standardize else "--no-standardize")
                click.echo(f"Chosen: salsa-dr fit gtm {' '.join(flags)}")
    if as_json:
        click.echo(results.to_json(result))


def _report_scores(frame: "pd.DataFrame") -> None:
    """Print a line for each measure, and a column for each map."""
    rows, queries, k, metric = frame[_SETTINGS].iloc[0]
    how = "Exact" if queries == rows else f"Estimated from {queries:,} queries, ± a standard error,"
    click.echo(f"{how} on {rows:,} rows; {k} neighbours; the data's metric is {metric}.")
    shown = frame.drop(columns=_SETTINGS).map("{:.4f}".format).replace("nan", "")
    for name in [name for name in shown if f"{name}_error" in shown]:
        shown[name] += " ± " + shown.pop(f"{name}_error")
    results.echo_frame(shown.rename_axis(None).T, index=True)
