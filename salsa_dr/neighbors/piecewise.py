"""Exact nearest neighbours among rows that may be too many to hold.

Each task searches one piece of the rows for one band of the queries, and the driver keeps each
query's best answers so far. A tie policy says which of the rows at one distance come first.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.metrics.pairs import ReferencePoints, distinct_rows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, RowSource, to_dense
from salsa_dr.storage.subsets import subset

# Given a piece's first row and its number of rows, returns a key for each. The lower key wins.
TiePolicy: TypeAlias = Callable[[int, int], np.ndarray]

_FEWEST_PIECE_ROWS, _MOST_PIECE_ROWS = 256, 32_768
_PIECE_BYTES = 32 << 20


def piece_rows(source: RowSource, metric: Metric) -> int:
    """Return a size for pieces. The engine has no say in it, so that every engine rounds alike."""
    stays_compact = source.form != "dense" and metric.name in FORMULAS
    row_bytes = source.row_bytes if stays_compact else 8 * source.shape[1]
    rows = min(max(_PIECE_BYTES // row_bytes, _FEWEST_PIECE_ROWS), _MOST_PIECE_ROWS)
    return 1 << rows.bit_length() - 1


class _Task(NamedTuple):
    """Some queries with their `numbers`, and a piece of the rows from its `first_row` on."""

    numbers: np.ndarray
    queries: RowSource
    first_row: int
    piece: RowSource


@dataclass(frozen=True)
class PiecewiseSearch:
    """The search of a source for each query's `k` nearest rows.

    Under the metric "precomputed", a query is a row of the matrix, and `rows` has the numbers of
    the matrix's columns as its one feature.

    Attributes
    ----------
    ties : orders the rows that lie at one distance; by default the earlier comes first
    limit : distances beyond this need not be exact
    near_enough : a query whose `k` rows are this near is searched no further
    others_only : for `k=1`, whether a query's own copies are passed over
    """

    rows: RowSource
    metric: Metric
    piece_rows: int
    k: int = 1
    ties: TiePolicy | None = None
    limit: float = np.inf
    near_enough: float = -np.inf
    others_only: bool = False

    def run(
        self, executor: Executor, queries: RowSource, title: str, first_query: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and row numbers, (n_queries, k), nearest first.

        Errors count the queries from `first_query`.
        """
        starts = range(0, len(self.rows), self.piece_rows)
        n_bands = -(-executor.n_workers // len(starts))
        most_queries = piece_rows(queries, self.metric)
        best = np.full((3, len(queries), self.k), np.inf)  # distances, keys and row numbers

        def tasks() -> Iterator[_Task]:
            """Draw up each piece's tasks only when they are due, for the queries that remain."""
            for start in starts:
                piece = self.rows.part(start, min(start + self.piece_rows, len(self.rows)))
                remaining = np.flatnonzero(best[0, :, -1] > self.near_enough)
                step = min(most_queries, max(_FEWEST_PIECE_ROWS, -(-len(remaining) // n_bands)))
                for first in range(0, len(remaining), step):
                    numbers = remaining[first : first + step]
                    band = subset(queries, remaining).part(first, first + len(numbers))
                    yield _Task(first_query + numbers, band, start, piece)
                counter.advance(len(queries))

        work = partial(_search_piece, self.metric, self.k, self.ties, self.limit, self.others_only)
        with progress.task(title, len(queries) * len(starts), "searches") as counter:
            for numbers, found in executor.map(work, tasks()):
                places = numbers - first_query
                best[:, places] = _merged(best[:, places], found)
        return best[0], np.where(np.isfinite(best[2]), best[2], -1).astype(np.int64)


def _merged(best: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the best of two sets of answers, by distance and then by key."""
    if found.shape == best.shape and np.isinf(best[2]).all():
        return found
    both = np.concatenate([best, found], axis=2)
    order = np.lexsort((both[1], both[0]))[None, :, : best.shape[2]]
    return np.take_along_axis(both, order, 2)


def _search_piece(
    metric: Metric, k: int, ties: TiePolicy | None, limit: float, others_only: bool, task: _Task
) -> tuple[np.ndarray, np.ndarray]:
    """Return the queries' numbers, and the distances, keys and numbers of their nearest rows."""
    rows, queries = task.piece.read_all(), task.queries.read_all()
    searched: Block | ReferencePoints
    order = np.arange(len(task.piece))
    if ties:  # a searcher prefers the earlier row, so it is given them in the order of their keys
        keys = ties(task.first_row, len(order))
        order = np.argsort(keys, kind="stable")
        if isinstance(rows, np.ndarray) and rows.shape[1] <= 3:
            order = order[_first_copies(rows[order], k)]
    else:
        keys = task.first_row + order
    if metric.name == "precomputed":
        searched = ReferencePoints(metric, columns=to_dense(rows)[order, 0])
    else:
        require_finite(queries, task.numbers)
        metric.check(rows, task.first_row)
        rows = pack_if_binary(rows)
        if others_only:
            order = np.unique(distinct_rows(rows)[1], return_index=True)[1]
        searched = rows[order] if ties or others_only else rows
    count = min(k, len(order)) + others_only
    distances, places = Searcher(searched, metric).nearest(queries, count, limit=limit)
    found = order[np.minimum(places, len(order) - 1)]  # an empty place has an infinite distance
    answers = np.array([distances, keys[found], task.first_row + found])
    if others_only:
        answers = np.where(distances[:, :1] > 0, answers[:, :, :-1], answers[:, :, 1:])
    return task.numbers, answers


def _first_copies(points: np.ndarray, k: int) -> np.ndarray:
    """Mark the first `k` rows at each position. Some maps put thousands on one."""
    order = np.lexsort(points.T)
    kept = np.ones(len(points), bool)
    kept[order[k:]] = (points[order[k:]] != points[order[:-k]]).any(axis=1)
    return kept
