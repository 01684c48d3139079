"""How far a map can be trusted: what it keeps of its data's neighbours and distances."""

import logging
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from salsa_dr.analysis.arguments import ColumnLike, MapLike, Tables, on_driver
from salsa_dr.analysis.landscapes.node_statistics import FEW_NUMBERS
from salsa_dr.analysis.maps.column_values import Values
from salsa_dr.analysis.maps.models import gtm_behind
from salsa_dr.analysis.maps.opening import open_map_rows
from salsa_dr.analysis.maps.row_sources import sample_rows
from salsa_dr.analysis.scores import preservation
from salsa_dr.analysis.scores.aligned_maps import AlignedMaps, align_maps
from salsa_dr.analysis.scores.preservation import rank_quality
from salsa_dr.analysis.scores.recall import RECALL_SIZES, recalls
from salsa_dr.analysis.scores.spaces import RandomOrder, Space, distances_to, nearest_others
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.io.types import RowsLike
from salsa_dr.metrics.choice import MetricLike
from salsa_dr.parameters import Count, Range, Seed, draw_seed, require

log = logging.getLogger(__name__)

Measure: TypeAlias = Literal[
    "trustworthiness",
    "continuity",
    "neighbor_recall",
    "recall_at_10",
    "recall_at_100",
    "recall_at_1000",
    "nearest_within_100",
    "distance_correlation",
    "stress",
    "log_likelihood",
]
QueryCount: TypeAlias = Annotated[int, Range(2)] | Literal["all"] | None
MEASURES = get_args(Measure)
MOST_EXACT, MOST_EXACT_IF_SLOW = 20_000, 1_000
_SAMPLED_PAIRS, _FEWEST_QUERIES, _MOST_QUERIES = 10**9, 200, 5_000
_MOST_RECALL_QUERIES = 2_000  # each of which keeps 1,000 neighbours in every space

Estimate: TypeAlias = tuple[float, float]  # a value and its standard error
Estimates: TypeAlias = dict[str, Estimate]


def score(
    maps: MapLike | Sequence[MapLike] | Mapping[str, MapLike],
    data: RowsLike | None = None,
    *,
    n_neighbors: int | None = None,
    metric: MetricLike = "auto",
    label: ColumnLike | None = None,
    held_out: RowsLike | None = None,
    measures: str | Iterable[str] = MEASURES,
    n_queries: QueryCount = None,
    random_state: Seed = 0,
    annotate: Tables = None,
    on: str | None = None,
) -> pd.DataFrame:
    """Score one map or several on the same rows and metric, and return a frame with a row each.

    Each query row is measured against all the rows, in pieces. Up to 20,000 rows, every row is a
    query and the scores are exact. Beyond, a sample is, and each score has a column NAME_error:
    its standard error as an estimate of the exact score.

    Parameters
    ----------
    maps : estimator, path, array-like, DataFrame, list or dict
        A fitted estimator, the path of a map or of placed rows, or another tool's coordinates (an
        array, a frame or a file). Or a list of those, or a dict of them by name.
    data : rows, default=None
        The rows. A map that was not fitted on them places them. By default, the first map's own.
    n_neighbors : int, default=None
        The size of a neighbourhood: by default 10, or less on fewer than 21 rows.
    metric : str or callable, default="auto"
        The data's metric. "auto" is the maps' own if they agree on one; else Tanimoto for
        fingerprints, and Euclidean for numbers. Distances on a map are Euclidean.
    label : str or array-like, default=None
        A column, or a value for each row, to predict from a row's neighbours that have one. Adds
        "neighbor_accuracy", beside "data_accuracy" (with neighbours in the data) and
        "majority_accuracy"; or for measurements, "neighbor_r2" and "data_r2", which leave out
        censored values.
    held_out : rows, default=None
        Rows that were not fitted. Adds each GTM's "held_out_log_likelihood".
    measures : str or list of str, default=all
        Which to compute of "trustworthiness", "continuity", "neighbor_recall", "recall_at_10",
        "recall_at_100", "recall_at_1000", "nearest_within_100", "distance_correlation", "stress"
        and "log_likelihood". Recall at k is the share of a row's k nearest on the map that are no
        farther from it in the data than its k-th neighbour there. "nearest_within_100" is the
        share of rows whose nearest in the data is among their 100 nearest on the map. A size that
        the rows are too few for is left out.
    n_queries : int or "all", default=None
        How many rows are queries. By default all of up to 20,000, and else 200 to 5,000; for
        recall at fixed sizes, at most 2,000.
    random_state : int, Generator or None, default=0
        The seed that chooses the queries and breaks ties.
    annotate : path, DataFrame or list, default=None
        Tables whose columns are joined to the rows.
    on : str, default=None
        Those tables' column of keys. By default, the one that looks like ids.

    Returns
    -------
    DataFrame
        A row for each map, with its scores and the "rows", "queries", "n_neighbors" and "metric".

    References
    ----------
    Venna and Kaski (2001). Neighborhood preservation in nonlinear projection methods: an
    experimental study. Proceedings of ICANN, 485-491.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> score({"turned": X[:, ::-1]}, X).loc["turned", "trustworthiness"].item()
    1.0
    """
    wanted = [measures] if isinstance(measures, str) else list(measures)
    for name in wanted:
        require("A measure", name, Measure)
    require("metric", metric, MetricLike)
    require("n_neighbors", n_neighbors, Count | None)
    require("n_queries", n_queries, QueryCount)

    def work(executor: Executor) -> pd.DataFrame:
        aligned = align_maps(executor, _several(maps), data, metric)
        aligned.maps[0] = open_map_rows(aligned.maps[0], annotate=annotate, on=on)
        n_rows = len(aligned)
        k = min(10, (n_rows - 1) // 2) if n_neighbors is None else int(n_neighbors)
        if not 0 < 2 * k < n_rows:
            raise InputError(
                f"Scoring {max(k, 1)} neighbours needs over twice as many rows, and there are "
                f"{n_rows:,}. Lower n_neighbors, or give more rows."
            )
        gtms = [gtm_behind(one.model) for one in aligned.maps]
        if held_out is not None and not any(gtms):
            raise InputError("Only a GTM has a likelihood, and none is given. Leave out held_out.")
        recipes = [gtm.features_ for gtm in gtms if gtm]
        if any(recipe != recipes[0] for recipe in recipes):
            log.warning("The GTMs have different features, so their likelihoods are left out.")
            gtms = [None] * len(gtms)
        values = None if label is None else Values(aligned.described(label), label, sampled=True)
        scorer = _Scorer(executor, aligned, k, n_queries, draw_seed(random_state))
        found = [*map(operator.or_, scorer.geometry(wanted), _recall_scores(scorer, wanted))]
        if values is not None:
            found = [*map(operator.or_, found, _label_scores(scorer, values))]

        sampled, table = len(scorer.queries) < n_rows, []
        for estimates, placed, gtm in zip(found, aligned.maps, gtms, strict=True):
            row = {}
            for name, (value, error) in estimates.items():
                row[name] = value
                if sampled or error:
                    row[f"{name}_error"] = error
            if gtm and "log_likelihood" in wanted and placed.has_features:
                row["log_likelihood"] = gtm.score(aligned.own_features(placed))
            if gtm and held_out is not None:
                row["held_out_log_likelihood"] = gtm.score(held_out)
            table.append(row)
        frame = pd.DataFrame(table, pd.Index(aligned.names, name="map"))
        frame = frame.assign(rows=n_rows, queries=len(scorer.queries))
        return frame.assign(n_neighbors=k, metric=aligned.metric.name)

    return on_driver(work, data)


def _several(maps: object) -> Mapping | Sequence:
    """Return one map or several as a collection. Nested lists of numbers are one map."""
    if not isinstance(maps, list | tuple):
        return maps if isinstance(maps, Mapping) else [maps]
    first = maps[0] if maps else None
    cell = first[0] if isinstance(first, list | tuple) else first
    return [maps] if np.isscalar(cell) and not isinstance(first, str) else maps


@dataclass
class _Scorer:
    """Measures some query rows against all the rows, in the data and on each map."""

    executor: Executor
    aligned: AlignedMaps
    k: int
    n_queries: QueryCount
    seed: int

    @cached_property
    def queries(self) -> np.ndarray:
        """The sorted numbers of the rows that stand for all."""
        aligned, n_rows, asked = self.aligned, len(self.aligned), self.n_queries
        if asked is None and n_rows > (MOST_EXACT_IF_SLOW if aligned.is_slow else MOST_EXACT):
            most = _FEWEST_QUERIES if aligned.is_slow else _MOST_QUERIES
            asked = min(most, max(_FEWEST_QUERIES, _SAMPLED_PAIRS // n_rows))
        count = n_rows if asked is None or asked == "all" else min(int(asked), n_rows)
        neighbor_bytes = 200 * (1 + len(aligned.maps)) + (
            aligned.row_bytes if count < n_rows else 0
        )
        n_bytes = count * ((self.k + 1) * neighbor_bytes + 3 * aligned.row_bytes)
        what = f"Scoring {self.k:,} neighbours of {count:,} rows"
        require_memory(n_bytes, what, "Lower n_queries or n_neighbors.")
        return sample_rows(n_rows, count, self.seed)

    @cached_property
    def spaces(self) -> list[Space]:
        """The data's space, and then each map's."""
        return self.aligned.spaces(self.executor, self.queries)

    @cached_property
    def ties(self) -> RandomOrder:
        return RandomOrder(self.spaces[0], self.seed)

    def neighbors(self, space: Space, k: int) -> np.ndarray:
        return nearest_others(self.executor, space, self.queries, k, self.ties)

    def mean(self, terms: np.ndarray, formula: Callable[[np.ndarray], float] = float) -> Estimate:
        """Return `formula` of the queries' mean terms, as an estimate for all the rows."""
        return preservation.estimate(terms, len(self.aligned), formula)

    def geometry(self, wanted: Sequence[str]) -> list[Estimates]:
        """Return each map's scores of ranks and of distances."""
        ranks_in_data = "trustworthiness" in wanted or "neighbor_recall" in wanted
        ranks_on_map = "continuity" in wanted
        moments = "distance_correlation" in wanted or "stress" in wanted
        if not (ranks_in_data or ranks_on_map or moments):
            return [{} for _ in self.aligned.maps]
        data, *drawn = self.spaces
        k, n_rows = self.k, len(self.aligned)
        distances = partial(distances_to, self.executor)
        if ranks_on_map:
            true_neighbors = self.neighbors(data, k)
            copies = distances(data, true_neighbors) == 0
        questions = [
            preservation.RankQuestion(
                in_data=distances(data, self.neighbors(space, k)) if ranks_in_data else None,
                in_map=distances(space, true_neighbors) if ranks_on_map else None,
                moments=moments,
            )
            for space in drawn
        ]
        answers = preservation.answer(self.executor, self.spaces, questions)
        scores = []
        for question, (in_data, in_map, sums) in zip(questions, answers, strict=True):
            found = {}
            if question.in_data is not None:
                best, worst = preservation.ranks(in_data, question.in_data)
                found["trustworthiness"] = self.mean(rank_quality(best, worst, best <= k, n_rows))
                found["neighbor_recall"] = self.mean((best <= k).mean(axis=1))
            if question.in_map is not None:
                best, worst = preservation.ranks(in_map, question.in_map)
                found["continuity"] = self.mean(
                    rank_quality(best, worst, copies & (best <= k), n_rows)
                )
            if moments:
                found["distance_correlation"] = self.mean(
                    sums / (n_rows - 1), preservation.correlation
                )
                found["stress"] = self.mean(sums, preservation.stress)
            scores.append(
                {name: found[name] for name in MEASURES if name in wanted and name in found}
            )
        return scores


def _recall_scores(scorer: _Scorer, wanted: Sequence[str]) -> list[Estimates]:
    """Return each map's recall at those of the wanted sizes that there are enough rows for."""
    names = [name for name, k in RECALL_SIZES.items() if name in wanted and k < len(scorer.aligned)]
    if not names:
        return [{} for _ in scorer.aligned.maps]
    if scorer.n_queries is None and len(scorer.queries) > _MOST_RECALL_QUERIES:
        scorer = replace(scorer, n_queries=_MOST_RECALL_QUERIES)
    found = recalls(scorer.executor, scorer.spaces, scorer.queries, scorer.ties, names)
    return [{name: scorer.mean(terms) for name, terms in one.items()} for one in found]


def _label_scores(scorer: _Scorer, values: Values) -> list[Estimates]:
    """Predict each query's label from its nearest other rows that have one."""
    aligned = scorer.aligned.among(values.exact_rows(scorer.executor))
    if n_bounds := values.census.counts["bounds"]:
        log.warning(f"{n_bounds:,} values of {values.name!r} are only bounds, and are not scored.")
    if (n_rows := len(aligned)) < 2:
        raise InputError(f"Only {n_rows} row(s) have a value of {values.name!r}. Choose another.")
    scorer = replace(scorer, aligned=aligned)
    near = [scorer.neighbors(space, min(scorer.k, n_rows - 1)) for space in scorer.spaces]
    needed = np.unique(np.concatenate([scorer.queries, *map(np.ravel, near)]))
    labels, _, names = values.at(scorer.executor, aligned.numbers(needed))
    truth, *theirs = (labels[np.searchsorted(needed, rows)] for rows in (scorer.queries, *near))
    distinct = np.unique(labels)
    codes = not n_bounds and len(distinct) <= FEW_NUMBERS and (distinct == np.rint(distinct)).all()
    if names is None and not codes:
        centered = truth - truth.mean()
        errors = ((one.mean(axis=1) - truth) ** 2 for one in theirs)
        terms = (np.column_stack([one, centered, centered**2]) for one in errors)
        in_data, *on_maps = (scorer.mean(one, _explained) for one in terms)
        return [{"neighbor_r2": one, "data_r2": in_data} for one in on_maps]
    in_data, *on_maps = (scorer.mean(_votes(one, truth)) for one in theirs)
    classes, counts = np.unique(truth, return_counts=True)
    majority = scorer.mean(truth == classes[counts.argmax()])
    baselines = {"data_accuracy": in_data, "majority_accuracy": majority}
    return [{"neighbor_accuracy": one} | baselines for one in on_maps]


def _votes(theirs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return whether the commonest class of each row is the true one. A tied vote gets a share."""
    counts = sum(theirs == theirs[:, [n]] for n in range(theirs.shape[1]))
    winning = counts == np.max(counts, axis=1, keepdims=True)
    return (winning & (theirs == truth[:, None])).sum(axis=1) / winning.sum(axis=1)


def _explained(means: np.ndarray) -> float:
    """Return R2, from the means of the squared errors, the values and their squares."""
    variance = means[2] - means[1] ** 2
    return float(1 - means[0] / variance) if variance > 0 else np.nan
