"""Neighbours on the workers: each holds the points, and searches them for blocks of queries.

"Points" are distinct rows, and "rows" the input's own. Lists are sorted by distance, then by the
content of the row, and only among equal rows by position.
"""

import logging
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.tasks import Tasks
from salsa_dr.neighbors.approximate import Approximate, approximate_search, is_approximate
from salsa_dr.neighbors.lists import NeighborLists, Table, ranges, starts_of, without_selves
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Block, RowSource

log = logging.getLogger(__name__)

_ENTRY_BYTES = 64  # of a neighbour, with the copies that sorting makes
_TABLE_ENTRY_BYTES = 34  # of one that stays in a table, with one copy
_TASK_SECONDS, _MOST_TASK_BYTES = 0.25, 64 << 20


@dataclass(frozen=True)
class Search:
    """The `k` nearest of a searcher's rows, or those within a `radius`, for some queries."""

    searcher: Searcher
    queries: RowSource | DistinctRows
    k: int | None = None
    radius: float | None = None

    def run(self, executor: Executor, checkpoint: Checkpoint) -> NeighborLists:
        count = len(self.queries)
        seconds = self.searcher.seconds
        if self.k is None:
            self._require_room_for_radius()
        elif (hours := seconds * count / executor.n_workers / 3600) > 1:
            log.warning(
                f"Exact search will take about {hours:,.0f} h. More workers would shorten that, "
                "and so would approximate=True (--approximate), which reports its recall."
            )
        step = queries_per_task(self.searcher, self.queries)
        tasks = Tasks(self._answer, count, step, seconds * count, _joined)

        def search() -> NeighborLists:
            numbers, found = tasks.run(executor, checkpoint, "Neighbours")
            return found.take(np.argsort(numbers))

        return checkpoint.remember("neighbours", search)

    @cached_property
    def _order(self) -> np.ndarray:
        return quickest_order(self.searcher, self.queries)

    def _answer(self, start: int, stop: int) -> tuple[np.ndarray, NeighborLists]:
        if isinstance(self.queries, DistinctRows):
            numbers = self._order[start:stop]
            return numbers, self._ask(self.queries.take(numbers), start)
        return np.arange(start, stop), self._ask(self.queries.read(start, stop), start)

    def _ask(self, block: Block, first_row: int) -> NeighborLists:
        if self.radius is not None:
            return self.searcher.within(block, self.radius, first_row)
        return NeighborLists.of_table(*self.searcher.nearest(block, self.k or 0, first_row))

    def _require_room_for_radius(self) -> None:
        """Refuse a radius that takes in more pairs than memory holds, judging by a few queries."""
        count = len(self.queries)
        if count * len(self.searcher) > 1 << 24:
            starts = np.linspace(0, count, 8, endpoint=False, dtype=int).tolist()
            few = NeighborLists.joined([self._answer(n, min(n + 4, count))[1] for n in starts])
            each = few.counts.mean()
            what = f"About {each:,.0f} neighbours of each of {count:,} rows"
            require_memory(int(_ENTRY_BYTES * each * count), what, "Give a smaller radius.")


def queries_per_task(searcher: Searcher, queries: RowSource | DistinctRows) -> int:
    """Return how many queries to search for at once. It is a power of two."""
    if isinstance(queries, RowSource):
        query_bytes = queries.row_bytes
    else:
        query_bytes = 1 if queries.matrix is None else queries.matrix.pairs.source.row_bytes
    seconds = searcher.seconds
    step = min(_TASK_SECONDS / seconds, len(queries) / 32, _MOST_TASK_BYTES / query_bytes, 16384)
    return 1 << max(int(step), 128 if seconds < 1e-2 else 8).bit_length() - 1


def quickest_order(searcher: Searcher, queries: RowSource | DistinctRows) -> np.ndarray:
    """Return the order in which the queries are quickest to search for."""
    if isinstance(queries, DistinctRows):
        if queries.matrix is not None:
            return np.argsort(queries.firsts)
        if queries.rows is searcher.rows and searcher.order is not None:
            return searcher.order
    return np.arange(len(queries))


def _joined(parts: list[tuple[np.ndarray, NeighborLists]]) -> tuple[np.ndarray, NeighborLists]:
    numbers, found = zip(*parts, strict=True)
    return np.concatenate(numbers), NeighborLists.joined(found)


def _search(
    points: DistinctRows,
    queries: RowSource | None,
    k: int | None = None,
    radius: float | None = None,
) -> Search:
    if queries is None:
        return Search(points.searcher, points, k, radius)
    own = points.matrix is None
    searcher = points.searcher if own else Searcher(points.reference, points.metric)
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
        _require_room(k, count, _ENTRY_BYTES)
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
    _require_room(wanted, len(queries or points), _ENTRY_BYTES)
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
        require_memory(_ENTRY_BYTES * entries, what, "Ask for fewer, or drop repeated rows.")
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
