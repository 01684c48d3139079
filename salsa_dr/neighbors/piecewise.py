"""Exact search of rows that are too many to hold, which reads and searches them piece by piece."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.metrics.pairs import ReferencePoints, distinct_rows
from salsa_dr.neighbors.lists import NeighborLists, Table, slices
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, RowSource, to_dense

# Gives the rows with these numbers their keys. Of two rows at one distance, the lower key wins.
TiePolicy: TypeAlias = Callable[[np.ndarray], np.ndarray]

FEWEST_PIECE_ROWS, _MOST_PIECE_ROWS = 256, 32_768
PIECE_BYTES = 32 << 20


def earlier_first(rows: np.ndarray) -> np.ndarray:
    return rows


def piece_rows(source: RowSource, metric: Metric) -> int:
    """Return a size for pieces. The engine has no say in it, so that every engine rounds alike."""
    stays_compact = source.form != "dense" and metric.name in FORMULAS
    row_bytes = source.row_bytes if stays_compact else 8 * source.shape[1]
    rows = min(max(PIECE_BYTES // row_bytes, FEWEST_PIECE_ROWS), _MOST_PIECE_ROWS)
    return 1 << rows.bit_length() - 1


@dataclass(frozen=True)
class PiecewiseSearcher:
    """Answers as a `Searcher` does, but holds only `piece_rows` of its `rows` at a time.

    Under the metric "precomputed", a query is a row of the matrix, and `rows` has the numbers of
    the matrix's columns as its one feature.

    Attributes
    ----------
    first_row : the number of the first of the `rows`
    ties : orders the rows that lie at one distance
    limit : distances beyond this need not be exact
    near_enough : a query whose nearest rows are all this near is searched no further
    others_only : for a single nearest row, whether a query's own copies are passed over
    """

    rows: RowSource
    metric: Metric
    piece_rows: int
    first_row: int = 0
    ties: TiePolicy = earlier_first
    limit: float = np.inf
    near_enough: float = -np.inf
    others_only: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_pieces(self) -> int:
        return -(-len(self) // self.piece_rows)

    @cached_property
    def seconds(self) -> float:
        """About what a query costs one core."""
        one_row = self._searcher(self.part(slice(0, 1))._checked_rows())
        return one_row.seconds_among(len(self))

    def split(self, most: int) -> list[Self]:
        """Return at `most` so many searchers, which share the pieces out between them."""
        size = -(-self.n_pieces // most) * self.piece_rows
        return [self.part(span) for span in slices(len(self), size)]

    def nearest(self, block: Block, k: int, first_row: int = 0) -> Table:
        """Return the distances and numbers, (n_queries, k), of each query's nearest rows."""
        if self.metric.name != "precomputed":
            require_finite(block, first_row)
        distances = np.full((block.shape[0], k), np.inf)
        numbers = np.full(distances.shape, -1)
        for piece in self.split(self.n_pieces):
            asking = np.flatnonzero(distances[:, -1] > self.near_enough)
            if not len(asking):
                break
            so_far = distances[asking], numbers[asking]
            found = piece._nearest_in_one_piece(block[asking], k)
            distances[asking], numbers[asking] = self.best_of([so_far, found], k)
        return distances, numbers

    def within(self, block: Block, radius: float, first_row: int = 0) -> NeighborLists:
        """Return the rows at most `radius` from each query, nearest first."""
        parts = []
        for first, searcher in self._searchers():
            found = searcher.within(block, radius, first_row)
            parts.append(replace(found, indices=first + found.indices))
        return NeighborLists.united(parts)

    def count_within(self, own_rows: Block, radius: float) -> np.ndarray:
        """Count the rows at most `radius` from each of some of the rows themselves."""
        return np.sum([one.count_within(own_rows, radius) for _, one in self._searchers()], axis=0)

    def best_of(self, tables: Sequence[Table], k: int) -> Table:
        """Return each query's `k` best answers among several tables."""
        distances, numbers = map(np.hstack, zip(*tables, strict=True))
        best = np.lexsort((self.ties(numbers), distances))[:, :k]
        return np.take_along_axis(distances, best, 1), np.take_along_axis(numbers, best, 1)

    def part(self, span: slice) -> Self:
        """Return the searcher of a range of the rows, which keep their numbers."""
        rows = self.rows.part(span.start, span.stop)
        return replace(self, rows=rows, first_row=self.first_row + span.start)

    def _searchers(self) -> Iterator[tuple[int, Searcher]]:
        for piece in self.split(self.n_pieces):
            yield piece.first_row, self._searcher(piece._checked_rows())

    def _checked_rows(self) -> Block:
        rows = self.rows.read_all()
        self.metric.check(rows, self.first_row)
        return rows

    def _searcher(self, rows: Block) -> Searcher:
        if self.metric.name == "precomputed":
            columns = ReferencePoints(self.metric, columns=to_dense(rows)[:, 0])
            return Searcher(columns, self.metric)
        return Searcher(pack_if_binary(rows), self.metric)

    def _nearest_in_one_piece(self, block: Block, k: int) -> Table:
        rows, order = self._checked_rows(), np.arange(len(self))
        if self.others_only:
            order = np.unique(distinct_rows(rows)[1], return_index=True)[1]
            rows = rows[order]
        elif self.ties is not earlier_first:  # a searcher prefers the row that it is given first
            order = np.argsort(self.ties(self.first_row + order), kind="stable")
            if isinstance(rows, np.ndarray) and rows.shape[1] <= 3:
                order = order[_first_copies(rows[order], k)]
            rows = rows[order]
        count = min(k, len(order)) + self.others_only
        distances, places = self._searcher(rows).nearest(block, count, limit=self.limit)
        if self.others_only:
            column = (distances[:, :1] == 0).astype(int)
            distances, places = (np.take_along_axis(one, column, 1) for one in (distances, places))
        numbers = self.first_row + order.take(places, mode="clip")
        return distances, np.where(np.isfinite(distances), numbers, -1)


AnySearcher: TypeAlias = Searcher | PiecewiseSearcher


def searcher_of(rows: Block | ReferencePoints | RowSource, metric: Metric) -> AnySearcher:
    """Return the searcher of rows in memory, or of a source whose chunks are read one by one."""
    if isinstance(rows, RowSource):
        return PiecewiseSearcher(rows, metric, rows.chunk_rows)
    return Searcher(rows, metric)


def _first_copies(points: np.ndarray, k: int) -> np.ndarray:
    """Mark the first `k` rows at each position. Some maps put thousands on one."""
    order = np.lexsort(points.T)
    kept = np.ones(len(points), bool)
    kept[order[k:]] = (points[order[k:]] != points[order[:-k]]).any(axis=1)
    return kept
