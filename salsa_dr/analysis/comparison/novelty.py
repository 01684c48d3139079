"""Which rows are new to a reference library, judged by exact search between the rows themselves.

Both libraries are read a piece at a time, so either may be too large to hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from salsa_dr import progress
from salsa_dr.analysis.picking import Picked
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import FORMULAS, FUNCTION, PortableFunction, require_binary
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack, to_dense
from salsa_dr.storage.subsets import subset

TANIMOTO_THRESHOLD = 0.4
QUANTILE = 0.95
FEWEST_ROWS = 20  # distinct ones; of fewer, not even one row lies beyond that quantile
_MOST_SAMPLED_ROWS = 5000
_FEWEST_PIECE_ROWS, _MOST_PIECE_ROWS = 256, 32_768
_PIECE_BYTES = 32 << 20
_STRETCH_ROWS = 1 << 20  # whose distances the driver holds at once
_ROUNDING = 1e-7  # a row that is this much beyond the threshold, relatively, ties with it


@dataclass(frozen=True)
class Coverage:
    """A reference library, and how near to one of its rows another must lie to be covered.

    Attributes
    ----------
    threshold : the least similarity for Tanimoto, and the greatest distance for other metrics
    from_quantile : whether the threshold is the `QUANTILE` of the reference's own distances
    """

    reference: RowSource
    metric: str
    function: PortableFunction | None
    threshold: float
    from_quantile: bool = False

    @classmethod
    def of(
        cls,
        executor: Executor,
        reference: RowSource,
        *,
        metric: str,
        function: PortableFunction | None,
        threshold: float | None,
    ) -> Self | None:
        """Fill in the default threshold. Return None if the reference is too small to give one."""
        if threshold is None and metric == "tanimoto":
            threshold = TANIMOTO_THRESHOLD
        if threshold is not None:
            return cls(reference, metric, function, float(threshold))
        sample = _sample_by_content(executor, reference, metric)
        if sample.shape[0] < FEWEST_ROWS:
            return None
        search = _Search(reference, metric, function, others_only=True)
        distances = search.distances(executor, MemorySource(sample), "Finding the usual distance")
        quantile = np.quantile(np.concatenate(list(distances)), QUANTILE)
        return cls(reference, metric, function, float(quantile), from_quantile=True)

    @property
    def radius(self) -> float:
        """The greatest distance at which a row is covered."""
        distance = 1 - self.threshold if self.metric == "tanimoto" else self.threshold
        return distance * (1 + _ROUNDING)

    @property
    def rule(self) -> str:
        """Words that follow "nothing lies within"."""
        if self.metric == "tanimoto":
            return f"a Tanimoto similarity of {self.threshold:g}"
        metric = "your function" if self.metric == FUNCTION else self.metric
        origin = f", the {QUANTILE:.0%} quantile of its own nearest-neighbour distances"
        return f"a distance of {self.threshold:.4g} ({metric}{origin * self.from_quantile})"

    def count_new(self, executor: Executor, rows: RowSource) -> int:
        """Return how many of the rows are not covered."""
        search = _Search(self.reference, self.metric, self.function, self.radius, limit=self.radius)
        stretches = search.distances(executor, rows, "Counting new rows")
        return sum(int((distances > self.radius).sum()) for distances in stretches)

    def pick_new(self, executor: Executor, rows: RowSource) -> Picked:
        """Return the rows that are not covered, each with its distance from the reference."""
        search = _Search(self.reference, self.metric, self.function, self.radius)
        numbers, values = [np.empty(0, np.int64)], [np.empty(0)]
        for stretch, distances in enumerate(search.distances(executor, rows, "Finding new rows")):
            new = np.flatnonzero(distances > self.radius)
            numbers.append(stretch * _STRETCH_ROWS + new)
            values.append(distances[new])
        return Picked(np.concatenate(numbers), np.concatenate(values))


@dataclass(frozen=True)
class _Search:
    """The search of a reference for each query's nearest row.

    Attributes
    ----------
    near_enough : a query with a row this near is searched no further
    limit : distances beyond this need not be exact
    others_only : whether a query's own copies in the reference are passed over
    """

    reference: RowSource
    metric: str
    function: PortableFunction | None
    near_enough: float = -np.inf
    limit: float = np.inf
    others_only: bool = False

    def distances(self, executor: Executor, queries: RowSource, title: str) -> Iterator[np.ndarray]:
        """Yield the queries' distances, for `_STRETCH_ROWS` of them at a time."""
        pieces = _spans(len(self.reference), _piece_rows(self.reference, self.metric))
        n_bands = -(-executor.n_workers // len(pieces))
        most_rows = _piece_rows(queries, self.metric)
        work = partial(_nearest, self.metric, self.function, self.limit, self.others_only)

        def tasks(first_row: int, best: np.ndarray) -> Iterator[_Task]:
            """Draw up each piece's tasks only when they are due, for the rows that remain."""
            for start, stop in pieces:
                remaining = first_row + np.flatnonzero(best > self.near_enough)
                size = min(most_rows, max(_FEWEST_PIECE_ROWS, -(-len(remaining) // n_bands)))
                for band in _spans(len(remaining), size):
                    yield _Task(
                        numbers=remaining[slice(*band)],
                        queries=subset(queries, remaining).part(*band),
                        first_row=start,
                        piece=self.reference.part(start, stop),
                    )
                task.advance(len(best))

        with progress.task(title, len(queries) * len(pieces), "searches") as task:
            for first_row, end in _spans(len(queries), _STRETCH_ROWS):
                best = np.full(end - first_row, np.inf)
                for numbers, found in executor.map(work, tasks(first_row, best)):
                    places = numbers - first_row
                    best[places] = np.minimum(best[places], found)
                yield best


@dataclass(frozen=True)
class _Task:
    """Some queries with their `numbers`, and a piece of the reference from its `first_row` on."""

    numbers: np.ndarray
    queries: RowSource
    first_row: int
    piece: RowSource


def _nearest(
    metric: str, function: PortableFunction | None, limit: float, others_only: bool, task: _Task
) -> tuple[np.ndarray, np.ndarray]:
    require_finite(queries := task.queries.read_all(), task.numbers)
    require_finite(rows := task.piece.read_all(), task.first_row)
    rows = pack_if_binary(rows)
    if metric == "tanimoto":
        require_binary(rows)
    if not others_only:
        distances, _ = Searcher(rows, metric, function).nearest(queries, 1, limit=limit)
        return task.numbers, distances[:, 0]
    distances, _ = Searcher(distinct_rows(rows)[0], metric, function).nearest(queries, 2)
    first, second = distances[:, 0], distances[:, 1]
    return task.numbers, np.where(first > 0, first, second)


def _spans(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def _piece_rows(source: RowSource, metric: str) -> int:
    """Return the rows in a piece. The engine has no say, so that every engine rounds alike."""
    stays_compact = source.form != "dense" and metric in FORMULAS
    row_bytes = source.row_bytes if stays_compact else 8 * source.shape[1]
    rows = min(max(_PIECE_BYTES // row_bytes, _FEWEST_PIECE_ROWS), _MOST_PIECE_ROWS)
    return 1 << rows.bit_length() - 1


@dataclass(frozen=True)
class _Sample:
    """Distinct rows with the lowest hashes: a sample that neither order nor repeats can change."""

    hashes: np.ndarray
    rows: Block
    size: int

    def __add__(self, other: "_Sample") -> "_Sample":
        hashes = np.append(self.hashes, other.hashes)
        return _Sample(hashes, stack([self.rows, other.rows]), self.size).trimmed()

    def trimmed(self) -> "_Sample":
        lowest = np.unique(self.hashes, return_index=True)[1][: self.size]
        return _Sample(self.hashes[lowest], self.rows[lowest], self.size)


def _sample_by_content(executor: Executor, source: RowSource, metric: str) -> Block:
    size = _piece_rows(source, metric)
    draw = partial(_draw, min(size, _MOST_SAMPLED_ROWS))
    pieces = ((start, source.part(start, stop)) for start, stop in _spans(len(source), size))
    samples = executor.map(draw, pieces)
    return sum(samples, start=next(samples)).rows


def _draw(size: int, item: tuple[int, RowSource]) -> _Sample:
    first_row, piece = item
    require_finite(block := piece.read_all(), first_row)
    return _Sample(_hashes(block), block, size).trimmed()


def _hashes(block: Block) -> np.ndarray:
    """Hash each row by its nonzero values and their columns, whatever the form of the block."""
    rows = sparse.csr_array(block if sparse.issparse(block) else to_dense(block)).astype(np.float64)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    entries = _mixed(_mixed(rows.indices.astype(np.uint64) + 1) ^ rows.data.view(np.uint64))
    totals = np.append(np.uint64(0), np.cumsum(entries))
    return np.diff(totals[rows.indptr])


def _mixed(words: np.ndarray) -> np.ndarray:
    for _ in range(3):  # fold the high bits down, and multiply by 2**64 over the golden ratio
        words ^= words >> np.uint64(32)
        words *= np.uint64(0x9E3779B97F4A7C15)
    return words
