"""The driver of exact search: it deals bands of queries, and parts of the rows, to the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.tasks import Tasks
from salsa_dr.neighbors.lists import NeighborLists, slices
from salsa_dr.neighbors.piecewise import (
    FEWEST_PIECE_ROWS,
    AnySearcher,
    PiecewiseSearcher,
    piece_rows,
)
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Block, RowSource

ENTRY_BYTES = 64  # of a neighbour, with the copies that sorting makes
_TASK_SECONDS, _MOST_TASK_BYTES = 0.25, 64 << 20
_FEWEST_TASKS, _TASKS_PER_WORKER = 16, 4  # of a search whose pieces allow so many


@dataclass(frozen=True)
class Search:
    """The `k` nearest of a searcher's rows, or those within a `radius`, for some queries.

    Errors count the queries from `first_query`.
    """

    searcher: AnySearcher
    queries: RowSource | DistinctRows
    k: int = 0
    radius: float | None = None
    first_query: int = 0

    def run(
        self, executor: Executor, checkpoint: Checkpoint | None = None, title: str = "Neighbours"
    ) -> NeighborLists:
        """Return each query's list. A cut search resumes from the `checkpoint`."""
        checkpoint = checkpoint or Checkpoint()
        return checkpoint.remember("neighbours", partial(self._run, executor, checkpoint, title))

    def _run(self, executor: Executor, checkpoint: Checkpoint, title: str) -> NeighborLists:
        count = len(self.queries)
        if self.radius is not None:
            self._require_room_for_radius()
        band, n_parts = checkpoint.remember("division", partial(self._divide, executor.n_workers))
        searcher = self.searcher
        parts = searcher.split(n_parts) if isinstance(searcher, PiecewiseSearcher) else [searcher]

        # The queries are asked of each part in turn, and each turn begins with a new band.
        turn = count + -count % band
        work = partial(self._answer, parts, turn)
        n_searches = (len(parts) - 1) * turn + count
        tasks = Tasks(work, n_searches, band, searcher.seconds * count, _joined)
        unit = "rows" if len(parts) == 1 else "searches"
        places, found = tasks.run(executor, checkpoint, title, unit)
        found = found.take(np.argsort(places))
        if not isinstance(searcher, PiecewiseSearcher):
            return found
        of_parts = [found.between(span) for span in slices(len(found), count)]
        if self.radius is not None:
            return NeighborLists.united(of_parts)
        return NeighborLists.of_table(*searcher.best_of([one.table() for one in of_parts], self.k))

    def _divide(self, n_workers: int) -> tuple[int, int]:
        """Return the queries in a band, and the number of parts to cut the rows into."""
        searcher, queries = self.searcher, self.queries
        if not isinstance(searcher, PiecewiseSearcher):
            return queries_per_task(searcher, queries), 1
        # Every band reads the pieces again, so bands are as large as keeps the workers busy.
        n_bands = -(-n_workers // searcher.n_pieces)
        most = searcher.piece_rows
        if isinstance(queries, RowSource):
            most = piece_rows(queries, searcher.metric)
        band = min(most, max(FEWEST_PIECE_ROWS, -(-len(queries) // n_bands)))
        n_tasks = max(_FEWEST_TASKS, _TASKS_PER_WORKER * n_workers)
        return band, -(-n_tasks // -(-len(queries) // band))

    @cached_property
    def _order(self) -> np.ndarray:
        return quickest_order(self.searcher, self.queries)

    def _answer(
        self, parts: Sequence[AnySearcher], turn: int, start: int, stop: int
    ) -> tuple[np.ndarray, NeighborLists]:
        """Search one part for one band. Return the lists, and keys that put all lists in order."""
        part, first = divmod(start, turn)
        last = min(first + stop - start, len(self.queries))
        block, first_row = self._read(first, last), self.first_query + first
        places = part * turn + self._order[first:last]
        if self.radius is not None:
            return places, parts[part].within(block, self.radius, first_row)
        return places, NeighborLists.of_table(*parts[part].nearest(block, self.k, first_row))

    def _read(self, start: int, stop: int) -> Block:
        if isinstance(self.queries, DistinctRows):
            return self.queries.take(self._order[start:stop])
        return self.queries.read(start, stop)

    def _require_room_for_radius(self) -> None:
        """Refuse a radius that takes in more pairs than memory holds, judging by a few queries."""
        count = len(self.queries)
        if count * len(self.searcher) > 1 << 24:
            starts = np.linspace(0, count, 8, endpoint=False, dtype=int).tolist()
            few = [self._answer([self.searcher], count, start, start + 4)[1] for start in starts]
            each = NeighborLists.joined(few).counts.mean()
            what = f"About {each:,.0f} neighbours of each of {count:,} rows"
            require_memory(int(ENTRY_BYTES * each * count), what, "Give a smaller radius.")


def queries_per_task(searcher: AnySearcher, queries: RowSource | DistinctRows) -> int:
    """Return how many queries to search for at once. It is a power of two."""
    if isinstance(queries, RowSource):
        query_bytes = queries.row_bytes
    else:
        query_bytes = 1 if queries.matrix is None else queries.matrix.pairs.source.row_bytes
    seconds = searcher.seconds
    step = min(_TASK_SECONDS / seconds, len(queries) / 32, _MOST_TASK_BYTES / query_bytes, 16384)
    return 1 << max(int(step), 128 if seconds < 1e-2 else 8).bit_length() - 1


def quickest_order(searcher: AnySearcher, queries: RowSource | DistinctRows) -> np.ndarray:
    """Return the order in which the queries are quickest to search for."""
    if isinstance(queries, DistinctRows):
        if queries.matrix is not None:
            return np.argsort(queries.firsts)
        if isinstance(searcher, Searcher) and queries.rows is searcher.rows:
            return np.arange(len(queries)) if searcher.order is None else searcher.order
    return np.arange(len(queries))


def _joined(parts: list[tuple[np.ndarray, NeighborLists]]) -> tuple[np.ndarray, NeighborLists]:
    numbers, found = zip(*parts, strict=True)
    return np.concatenate(numbers), NeighborLists.joined(found)
