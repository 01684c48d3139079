"""The neighbours of points and of rows.

"Points" are distinct rows, and "rows" the input's own. Lists are sorted by distance, then by the
content of the row, and only among equal rows by position.
"""

import logging
from functools import partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.neighbors.approximate import Approximate, approximate_search, is_approximate
from salsa_dr.neighbors.lists import NeighborLists, Table, ranges, starts_of, without_selves
from salsa_dr.neighbors.piecewise import searcher_of
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.search import ENTRY_BYTES, Search
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

_TABLE_ENTRY_BYTES = 34  # of a neighbour that stays in a table, with one copy


def _search(
    points: DistinctRows,
    queries: RowSource | None,
    k: int = 0,
    radius: float | None = None,
) -> Search:
    if queries is None:
        return Search(points.searcher, points, k, radius)
    own = points.matrix is None
    searcher = points.searcher if own else searcher_of(points.reference, points.metric)
    return Search(searcher, queries, k, radius)


def find_nearest(
    points: DistinctRows,
    k: int,
    executor: Executor,
    checkpoint: Checkpoint,
    queries: RowSource | None,
    approximate: Approximate,
) -> tuple[Table, float]:
    """Return the nearest points, a point's own self among them, and the share of those found."""
    count = len(queries or points)
    if not is_approximate(approximate, points, queries):
        _require_room(k, count, ENTRY_BYTES)
        if (hours := points.searcher.seconds * count / executor.n_workers / 3600) > 1:
            log.warning(
                f"Exact search will take about {hours:,.0f} h. More workers would shorten that, "
                "and so would approximate=True (--approximate), which reports its recall."
            )
        return _search(points, queries, k=k).run(executor, checkpoint).table(), 1.0
    _require_room(k, count, _TABLE_ENTRY_BYTES)
    search = partial(approximate_search, points, k, queries, executor, checkpoint)
    return checkpoint.remember("approximate neighbours", search)


def _require_room(k: int, n_queries: int, entry_bytes: int) -> None:
    what = f"{k:,} neighbours of each of {n_queries:,} rows"
    require_memory(entry_bytes * k * n_queries, what, "Ask for fewer.")


def _without_selves(found: NeighborLists) -> NeighborLists:
    return found.where(found.indices != found.owners)


def nearest_points(
    points: DistinctRows,
    k: int,
    executor: Executor,
    checkpoint: Checkpoint,
    queries: RowSource | None = None,
    approximate: Approximate = False,
) -> Table:
    """Return the distances and numbers of the `k` points nearest to each query, or other point.

    Where a matrix knows fewer pairs than that, the rest are infinity and -1.
    """
    require_enough(k, len(points), queries, "distinct rows")
    wanted = k + (queries is None)
    table, _ = find_nearest(points, wanted, executor, checkpoint, queries, approximate)
    return without_selves(table, np.arange(len(points))) if queries is None else table


def within_points(
    points: DistinctRows,
    radius: float,
    executor: Executor,
    checkpoint: Checkpoint,
    queries: RowSource | None = None,
) -> NeighborLists:
    """Return the points at most `radius` from each query, or from each other point."""
    found = _search(points, queries, radius=radius).run(executor, checkpoint)
    return _without_selves(found) if queries is None else found


def nearest_rows_and_recall(
    points: DistinctRows,
    k: int,
    executor: Executor,
    checkpoint: Checkpoint,
    queries: RowSource | None = None,
    approximate: Approximate = False,
) -> tuple[NeighborLists, float]:
    """Return the `k` rows nearest to each query or other row, and the share of the true ones."""
    require_enough(k, len(points.places), queries)
    wanted = min(k + (queries is None), len(points))
    _require_room(wanted, len(queries or points), ENTRY_BYTES)
    table, recall = find_nearest(points, wanted, executor, checkpoint, queries, approximate)
    if points.matrix is None and len(points) == len(points.places):  # every row is a point
        distances, indices = table
        if queries is None:
            places = points.places
            distances, indices = without_selves((distances[places], indices[places]), places)
        return NeighborLists.of_table(distances, points.firsts[indices]), recall
    return as_rows(points, NeighborLists.of_table(*table), queries is None, k), recall


def within_rows(
    points: DistinctRows,
    radius: float,
    executor: Executor,
    checkpoint: Checkpoint,
    queries: RowSource | None = None,
) -> NeighborLists:
    """Return the rows at most `radius` from each query, or from each other row."""
    found = _search(points, queries, radius=radius).run(executor, checkpoint)
    return as_rows(points, found, queries is None)


def as_rows(
    points: DistinctRows, found: NeighborLists, own: bool, k: int | None = None
) -> NeighborLists:
    """Turn lists of points into lists of at most `k` rows. `own` lists are those of the points."""
    if (unknown := found.indices < 0).any():
        query = found.owners[unknown.argmax()]
        raise InputError(
            f"Row {points.firsts[query] if own else query:,} (counting from 0) has fewer than "
            f"{k:,} known dissimilarities. Ask for fewer neighbours, or fill some in."
        )
    if len(points) == len(points.places):
        found = NeighborLists(found.starts, points.firsts[found.indices], found.distances)
    else:
        masses = points.masses.astype(np.int64)
        copies = masses[found.indices]
        if k is not None:  # a point gives only as many of its rows as its list still has room for
            totals = starts_of(copies)
            before = totals[:-1] - totals[found.starts[found.owners]]
            copies = np.clip(k + own - before, 0, copies)
        starts = starts_of(copies)[found.starts]
        entries = int(np.diff(starts) @ masses if own else starts[-1])
        what = f"{entries:,} neighbours, equal rows included,"
        require_memory(ENTRY_BYTES * entries, what, "Ask for fewer, or drop repeated rows.")
        members = np.argsort(points.places, kind="stable")
        indices = members[ranges(starts_of(masses)[found.indices], copies)]
        found = NeighborLists(starts, indices, np.repeat(found.distances, copies))
    if own:
        found = _without_selves(found.take(points.places))
    return found if k is None else found.first(k)


def require_enough(
    k: int, count: int, queries: RowSource | None = None, what: str = "rows"
) -> None:
    if k > (most := count - (queries is None)):
        itself = "" if queries is not None else ", and a row is not its own neighbour"
        raise InputError(
            f"{k:,} neighbours were asked for, but there are only {count:,} {what}{itself}. "
            f"Ask for at most {most:,}."
        )
