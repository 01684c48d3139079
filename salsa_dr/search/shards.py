"""The search of a stretch of rows for which there is no sketch."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from salsa_dr.metrics.forms import as_words
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.neighbors import float_kernels
from salsa_dr.neighbors.bit_kernels import count_bits
from salsa_dr.neighbors.lists import slices
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.search.answers import LoosePairs, Query, best_answers, joined, require_room
from salsa_dr.storage.rows import Bits, Block

MANY_QUERIES = 12  # from which the neighbour kernels' tables pay for themselves
_MARGIN = 1e-6  # by which those kernels' distances may differ from the exact ones
_MOST_PAIRS = 1 << 20  # that are held at once


class Shard:
    """Rows in memory. The neighbour kernels search them if they can, and else all pairs are met."""

    def __init__(self, rows: Block, metric: Metric) -> None:
        self.rows, self.metric = rows, metric
        self._searcher = Searcher(rows, metric)
        self._use_kernels = False

    def search(self, queries: Block, query: Query) -> tuple[LoosePairs, int]:
        """Return the queries' answers among these rows, and the pairs that had to be compared."""
        n_queries, n_rows = queries.shape[0], self.rows.shape[0]
        name = self.metric.name
        query = replace(query, count=min(query.count, n_rows))
        bits = isinstance(self.rows, Bits) and isinstance(queries, Bits) and name in FORMULAS
        if isinstance(self.rows, np.ndarray):
            self._use_kernels |= name in float_kernels.METRICS and n_queries >= MANY_QUERIES
        else:
            self._use_kernels = name in FORMULAS and (bits or not isinstance(self.rows, Bits))
        search = self._by_kernels if self._use_kernels else self._by_pairs
        pairs = search(queries, np.arange(n_queries), query)
        if not (bits and name == "tanimoto"):
            return pairs, n_queries * n_rows
        limits = np.full(n_queries, 0.0 if query.count else query.limit)
        np.maximum.at(limits, pairs.queries, pairs.distances)
        return pairs, self._within_bound(_bit_counts(queries), limits)

    def _best(self, numbers: np.ndarray, pairs: LoosePairs, query: Query) -> LoosePairs:
        found = best_answers(len(numbers), pairs, query, self.rows.__getitem__)
        return LoosePairs(numbers[found.owners], found.indices, found.distances)

    def _by_pairs(self, queries: Block, numbers: np.ndarray, query: Query) -> LoosePairs:
        parts = []
        for band in _bands(numbers, self.rows.shape[0]):
            table = self.metric.across(queries[band], self.rows)
            last = query.count - 1
            limits = np.partition(table, last)[:, [last]] if query.count else query.limit
            whose, which = np.nonzero(table <= limits)
            parts.append(self._best(band, LoosePairs(whose, which, table[whose, which]), query))
        return joined(parts)

    def _by_kernels(
        self, queries: Block, numbers: np.ndarray, query: Query, asked: int = 0
    ) -> LoosePairs:
        """Ask for more than `count`, until all that tie with the last are among them."""
        if not query.count:
            return self._within(queries, numbers, query)
        parts, n_rows = [], self.rows.shape[0]
        asked = min(n_rows, asked or query.count + (8 if isinstance(self.rows, Bits) else 1))
        for band in _bands(numbers, asked):
            some = queries[band]
            distances, rows = self._searcher.nearest(some, asked)
            near = distances <= distances[:, [query.count - 1]] * (1 + _MARGIN)
            if (again := near[:, -1] & (asked < n_rows)).any():
                parts.append(self._by_kernels(queries, band[again], query, 16 * asked))
                near[again] = False
            parts.append(self._exact(some, band, np.nonzero(near)[0], rows[near], query))
        return joined(parts)

    def _within(self, queries: Block, numbers: np.ndarray, query: Query) -> LoosePairs:
        """Take more queries at a time only once the first have shown that their answers are few."""
        parts, done, total = [], 0, 0
        step = 1 + 8 * _MOST_PAIRS // self.rows.shape[0]
        while len(band := numbers[done : done + step]):
            some = queries[band]
            found = self._searcher.within(some, query.limit * (1 + _MARGIN))
            parts.append(self._exact(some, band, found.owners, found.indices, query))
            done, total = done + step, total + len(found.indices)
            require_room(total)
            step = min(8 * step, 1 + 8 * _MOST_PAIRS * done // (1 + total))
        return joined(parts)

    def _exact(
        self,
        queries: Block,
        numbers: np.ndarray,
        whose: np.ndarray,
        which: np.ndarray,
        query: Query,
    ) -> LoosePairs:
        distances = self.metric.paired(queries, whose, self.rows, which)
        return self._best(numbers, LoosePairs(whose, which, distances), query)

    @cached_property
    def _rows_below(self) -> np.ndarray:
        """For each count of bits, the rows that have fewer."""
        return np.bincount(_bit_counts(self.rows) + 1, minlength=self.rows.shape[1] + 2).cumsum()

    def _within_bound(self, sizes: np.ndarray, limits: np.ndarray) -> int:
        """Count the pairs whose counts of bits, a <= b, have 1 - a / b within the limit."""
        least, most = np.maximum(1 - limits - 1e-12, 1e-12), self.rows.shape[1]
        low = np.ceil(sizes * least - 1e-6).astype(int)
        high = np.minimum((sizes + 1e-6) / least, most).astype(int)
        return int((self._rows_below[high + 1] - self._rows_below[low]).sum())


def _bit_counts(rows: Block) -> np.ndarray:
    assert isinstance(rows, Bits)
    return count_bits(as_words(rows))


def _bands(numbers: np.ndarray, each: int) -> list[np.ndarray]:
    return [numbers[band] for band in slices(len(numbers), max(1, _MOST_PAIRS // each))]
