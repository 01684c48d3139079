"""How far a map can be trusted: what it keeps of its data's neighbours and distances."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias, get_args

import numpy as np

from salsa_dr.analysis.arguments import on_driver
from salsa_dr.analysis.landscapes.node_statistics import FEW_NUMBERS
from salsa_dr.analysis.maps.subjects import Values, has_features, is_gtm
from salsa_dr.analysis.scores import preservation
from salsa_dr.analysis.scores.aligned_maps import AlignedMaps, line_up
from salsa_dr.analysis.scores.spaces import neighbours, paired
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.choice import METRIC
from salsa_dr.parameters import Count, Range, draw_seed, require
from salsa_dr.storage.rows import MemorySource
from salsa_dr.storage.samples import Sample

log = logging.getLogger(__name__)

Measure: TypeAlias = Literal[
    "trustworthiness",
    "continuity",
    "neighbor_recall",
    "distance_correlation",
    "stress",
    "log_likelihood",
]
QueryCount: TypeAlias = Annotated[int, Range(2)] | Literal["all"] | None
MEASURES = get_args(Measure)
MOST_EXACT, MOST_EXACT_IF_SLOW = 20_000, 1_000
_SAMPLED_PAIRS, _FEWEST_QUERIES, _MOST_QUERIES = 10**9, 200, 5_000

Estimates = dict[str, tuple[float, float]]


def score(
    maps: Any,
    data: Any = None,
    *,
    n_neighbors: int | None = None,
    metric: Any = "auto",
    label: Any = None,
    held_out: Any = None,
    measures: str | Iterable[str] = MEASURES,
    n_queries: int | str | None = None,
    random_state: Any = 0,
    annotate: Any = None,
    on: str | None = None,
) -> Any:
    """Score one map or several on the same rows and metric, and return a frame with a row each.

    Each query row is measured against all the rows, in pieces. Up to 20,000 rows, every row is a
    query and the scores are exact. Beyond, a sample is, and each score has a column NAME_error:
    its standard error as an estimate of the exact score.

    Parameters
    ----------
    maps
        A fitted estimator, the path of a map or of placed rows, or another tool's coordinates (an
        array, a frame or a file). Or a list of those, or a dict of them by name.
    data : optional
        The rows. A map that was not fitted on them places them. By default, the first map's own.
    n_neighbors : int
        The size of a neighbourhood: by default 10, or less on fewer than 21 rows.
    metric : str or function
        Of the data. "auto" is the maps' own if they agree on one; else Tanimoto for fingerprints,
        and Euclidean for numbers. Distances on a map are Euclidean.
    label : str or array-like, optional
        A column, or a value for each row, to predict from a row's neighbours that have one. Adds
        "neighbor_accuracy", beside "data_accuracy" (with neighbours in the data) and
        "majority_accuracy"; or for measurements, "neighbor_r2" and "data_r2", which leave out
        censored values.
    held_out : optional
        Rows that were not fitted. Adds each GTM's "held_out_log_likelihood".
    measures : str or list of str
        Which of `MEASURES` to compute. The log-likelihood is a GTM's mean over the rows.
    n_queries : int or "all", optional
    annotate, on : optional
        A table to take the label from, and its column of ids.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> score({"turned": X[:, ::-1]}, X).loc["turned", "trustworthiness"].item()
    1.0
    """
    import pandas as pd

    wanted = [measures] if isinstance(measures, str) else list(measures)
    for name in wanted:
        require("A measure", name, Measure)
    METRIC.check("metric", metric)
    require("n_neighbors", n_neighbors, Count | None)
    require("n_queries", n_queries, QueryCount)
    several = isinstance(maps, Mapping) or (isinstance(maps, list | tuple) and not _is_array(maps))

    def work(executor: Executor) -> Any:
        lineup = line_up(executor, maps if several else [maps], data, metric, annotate, on)
        n_rows, seed = len(lineup), draw_seed(random_state)
        k = min(10, (n_rows - 1) // 2) if n_neighbors is None else int(n_neighbors)
        if not 0 < 2 * k < n_rows:
            raise InputError(
                f"Scoring {max(k, 1)} neighbours needs over twice as many rows, and there are "
                f"{n_rows:,}. Lower n_neighbors, or give more rows."
            )
        gtms = [one.model if is_gtm(one.model) else None for one in lineup.maps]
        if held_out is not None and not any(gtms):
            raise InputError("Only a GTM has a likelihood, and none is given. Leave out held_out.")
        recipes = [gtm.features_ for gtm in gtms if gtm]
        if any(recipe != recipes[0] for recipe in recipes):
            log.warning("The GTMs have different features, so their likelihoods are left out.")
            gtms = [None] * len(gtms)
        values = None if label is None else Values.of(lineup.described(label), label)
        queries = partial(_queries, lineup, n_queries, k, seed)
        found = _geometry(executor, lineup, rows := queries(n_rows), k, seed, wanted)
        if values is not None:
            for one, more in zip(
                found, _by_label(executor, lineup, values, queries, k, seed), strict=True
            ):
                one.update(more)

        sampled, table = len(rows) < n_rows, []
        for estimates, placed, gtm in zip(found, lineup.maps, gtms, strict=True):
            row: dict[str, Any] = {}
            for name, (value, error) in estimates.items():
                row |= {name: value} | ({f"{name}_error": error} if sampled or error else {})
            if gtm and "log_likelihood" in wanted and has_features(placed):
                row["log_likelihood"] = gtm.score(lineup.own_features(placed))
            if gtm and held_out is not None:
                row["held_out_log_likelihood"] = gtm.score(held_out)
            table.append(row)
        frame = pd.DataFrame(table, pd.Index(lineup.names, name="map"))
        return frame.assign(rows=n_rows, queries=len(rows), n_neighbors=k, metric=lineup.metric)

    return on_driver(work, data)


def _is_array(given: Any) -> bool:
    """Tell nested lists of coordinates from a list of maps."""
    first = given[0] if len(given) else None
    return np.isscalar(first[0] if isinstance(first, list | tuple) else first) and not isinstance(
        first, str
    )


def _queries(lineup: AlignedMaps, asked: Any, k: int, seed: int, n_rows: int) -> np.ndarray:
    """Return the sorted numbers of the rows that stand for all `n_rows`."""
    if asked is None:
        exact = n_rows <= (MOST_EXACT_IF_SLOW if lineup.slow else MOST_EXACT)
        most = _FEWEST_QUERIES if lineup.slow else _MOST_QUERIES
        asked = n_rows if exact else min(most, max(_FEWEST_QUERIES, _SAMPLED_PAIRS // n_rows))
    count = n_rows if asked == "all" else min(int(asked), n_rows)
    each = (k + 1) * (200 * (1 + len(lineup.maps)) + lineup.row_bytes * (count < n_rows))
    what = f"Scoring {k:,} neighbours of {count:,} rows"
    require_memory(count * (each + 3 * lineup.row_bytes), what, "Lower n_queries or n_neighbors.")
    return Sample(MemorySource(np.empty((n_rows, 0))), count, seed).rows(0, count)


def _geometry(
    executor: Executor, lineup: AlignedMaps, rows: np.ndarray, k: int, seed: int, wanted: list[str]
) -> list[Estimates]:
    trusting = bool({"trustworthiness", "neighbor_recall"} & set(wanted))
    continuing, moments = (
        "continuity" in wanted,
        bool({"distance_correlation", "stress"} & set(wanted)),
    )
    if not (trusting or continuing or moments):
        return [{} for _ in lineup.maps]
    data, *drawn = lineup.spaces(executor, rows)
    searched = [*drawn] * trusting + [data] * continuing
    near = neighbours(executor, data, searched, rows, k, seed) if searched else []
    questions = [
        preservation.Question(
            paired(executor, data, near[number]) if trusting else None,
            paired(executor, space, near[-1]) if continuing else None,
            moments,
        )
        for number, space in enumerate(drawn)
    ]
    copies: Any = paired(executor, data, near[-1]) == 0 if continuing else None
    n_rows, scores = len(lineup), []
    mean = partial(preservation.estimate, n_rows=n_rows)
    for question, (in_data, in_map, sums) in zip(
        questions, preservation.answer(executor, [data, *drawn], questions), strict=True
    ):
        found: Estimates = {}
        if question.in_data is not None:
            best, worst = preservation.ranks(in_data, question.in_data)
            found["trustworthiness"] = mean(preservation.kept(best, worst, best <= k, n_rows))
            found["neighbor_recall"] = mean((best <= k).mean(axis=1))
        if question.in_map is not None:
            best, worst = preservation.ranks(in_map, question.in_map)
            found["continuity"] = mean(preservation.kept(best, worst, copies & (best <= k), n_rows))
        if moments:
            found["distance_correlation"] = mean(
                sums / (n_rows - 1), formula=preservation.correlation
            )
            found["stress"] = mean(sums, formula=preservation.stress)
        scores.append({name: found[name] for name in MEASURES if name in found and name in wanted})
    return scores


def _by_label(
    executor: Executor, lineup: AlignedMaps, values: Values, queries: Any, k: int, seed: int
) -> list[Estimates]:
    """Predict each query's label from its nearest other rows that have one."""
    lineup = lineup.among(values.exact_rows(executor))
    if n_bounds := values.census.counts["bounds"]:
        log.warning(f"{n_bounds:,} values of {values.name!r} are only bounds, and are not scored.")
    if (n_rows := len(lineup)) < 2:
        raise InputError(f"Only {n_rows} row(s) have a value of {values.name!r}. Choose another.")
    rows = queries(n_rows)
    spaces = lineup.spaces(executor, rows)
    near = neighbours(executor, spaces[0], spaces, rows, min(k, n_rows - 1), seed)
    needed = np.unique(np.concatenate([rows, *map(np.ravel, near)]))
    labels, _, names = values.at(executor, lineup.numbers(needed))
    distinct = np.unique(labels)
    codes = not n_bounds and len(distinct) <= FEW_NUMBERS and (distinct == np.rint(distinct)).all()
    truth, judged = labels[np.searchsorted(needed, rows)], []
    for numbers in near:
        theirs = labels[np.searchsorted(needed, numbers)]
        if names is not None or codes:
            judged.append(preservation.estimate(_votes(theirs, truth), n_rows))
        else:
            centred = truth - truth.mean()
            terms = np.column_stack([(theirs.mean(axis=1) - truth) ** 2, centred, centred**2])
            judged.append(preservation.estimate(terms, n_rows, _explained))
    kind = "accuracy" if names is not None or codes else "r2"
    baselines = {f"data_{kind}": judged[0]}
    if kind == "accuracy":
        classes, counts = np.unique(truth, return_counts=True)
        baselines["majority_accuracy"] = preservation.estimate(
            truth == classes[counts.argmax()], n_rows
        )
    return [{f"neighbor_{kind}": one, **baselines} for one in judged[1:]]


def _votes(theirs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return whether the commonest class of each row is the true one. A tied vote gets a share."""
    counts = sum(theirs == theirs[:, [n]] for n in range(theirs.shape[1]))
    winning = counts == np.max(counts, axis=1, keepdims=True)
    return np.asarray((winning & (theirs == truth[:, None])).sum(axis=1) / winning.sum(axis=1))


def _explained(means: np.ndarray) -> float:
    variance = means[2] - means[1] ** 2
    return float(1 - means[0] / variance) if variance > 0 else np.nan
