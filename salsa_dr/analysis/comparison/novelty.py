"""Which rows are new to a reference library, judged by exact search between the rows themselves.

Both libraries are read a piece at a time, so either may be too large to hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from salsa_dr.analysis.maps.map_rows import spans
from salsa_dr.analysis.picking import Picked
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.piecewise import PiecewiseSearcher, piece_rows
from salsa_dr.neighbors.search import Search
from salsa_dr.numerics.mixing import mixed
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack, to_dense
from salsa_dr.storage.subsets import subset

TANIMOTO_THRESHOLD = 0.4
QUANTILE = 0.95
FEWEST_ROWS = 20  # distinct ones; of fewer, not even one row lies beyond that quantile
TOO_FEW = (
    f"has fewer than {FEWEST_ROWS} distinct rows, too few to tell how near its rows usually lie. "
    "Give the distance within which a row is covered, with threshold (--threshold)."
)
_MOST_SAMPLED_ROWS = 5000
_STRETCH_ROWS = 1 << 20  # whose distances the driver holds at once
_ROUNDING = 1e-7  # a row that is this much beyond the threshold, relatively, ties with it


@dataclass(frozen=True)
class Coverage:
    """A reference library, and how near to one of its rows another must lie to be covered.

    Attributes
    ----------
    threshold : the least similarity for Tanimoto, and the greatest distance for other metrics
    rule : the same in words, which follow "nothing lies within"
    """

    searcher: PiecewiseSearcher
    threshold: float
    rule: str

    @classmethod
    def of(
        cls, executor: Executor, reference: RowSource, metric: Metric, threshold: float | None
    ) -> Self | None:
        """Fill in the default threshold. Return None if the reference is too small for that."""
        searcher = partial(PiecewiseSearcher, reference, metric, piece_rows(reference, metric))
        if metric.name == "tanimoto":
            threshold = TANIMOTO_THRESHOLD if threshold is None else threshold
            if threshold > 1:
                raise InputError(
                    f"threshold is a Tanimoto similarity, from 0 to 1, not {threshold:g}."
                )
            radius, rule = 1 - threshold, f"a Tanimoto similarity of {threshold:g}"
        else:
            basis = "your function" if metric.function else metric.name
            if threshold is None:
                sample = MemorySource(_sample_by_content(executor, reference, metric))
                if len(sample) < FEWEST_ROWS:
                    return None
                search = Search(searcher(others_only=True), sample, k=1)
                gaps = search.run(executor, title="Finding the usual distance").distances
                threshold = float(np.quantile(gaps, QUANTILE))
                basis += f", the {QUANTILE:.0%} quantile of its own nearest-neighbour distances"
            radius, rule = threshold, f"a distance of {threshold:.4g} ({basis})"
        return cls(searcher(near_enough=float(radius) * (1 + _ROUNDING)), float(threshold), rule)

    def count_new(self, executor: Executor, rows: RowSource) -> int:
        """Return how many of the rows are not covered."""
        inexact = replace(self.searcher, limit=self.searcher.near_enough)
        return sum(len(new.rows) for new in _uncovered(executor, inexact, rows))

    def pick_new(self, executor: Executor, rows: RowSource) -> Picked:
        """Return the rows that are not covered, each with its distance from the reference."""
        return sum(_uncovered(executor, self.searcher, rows), Picked(np.empty(0, int), np.empty(0)))


def _uncovered(
    executor: Executor, searcher: PiecewiseSearcher, rows: RowSource
) -> Iterator[Picked]:
    """Search a piece for each worker first, and the others only for the rows that are still new."""
    cut = min(len(searcher), executor.n_workers * searcher.piece_rows)
    for start, stop in spans(len(rows), _STRETCH_ROWS):
        stretch = rows if stop - start == len(rows) else rows.part(start, stop)
        search = Search(searcher.part(slice(0, cut)), stretch, k=1, first_query=start)
        distances = search.run(executor, title="Finding new rows").distances
        new = np.flatnonzero(distances > searcher.near_enough)
        if len(new) and cut < len(searcher):
            search = Search(searcher.part(slice(cut, len(searcher))), subset(stretch, new), k=1)
            others = search.run(executor, title="Finding new rows").distances
            distances[new] = np.minimum(distances[new], others)
            new = np.flatnonzero(distances > searcher.near_enough)
        yield Picked(start + new, distances[new])


@dataclass(frozen=True)
class _HashedSample:
    """Distinct rows with the lowest hashes: a sample that neither order nor repeats can change."""

    hashes: np.ndarray
    rows: Block
    size: int

    def __add__(self, other: Self) -> "_HashedSample":
        hashes = np.append(self.hashes, other.hashes)
        return _HashedSample(hashes, stack([self.rows, other.rows]), self.size).trimmed()

    def trimmed(self) -> "_HashedSample":
        lowest = np.unique(self.hashes, return_index=True)[1][: self.size]
        return _HashedSample(self.hashes[lowest], self.rows[lowest], self.size)


def _sample_by_content(executor: Executor, source: RowSource, metric: Metric) -> Block:
    size = piece_rows(source, metric)
    pieces = ((start, source.part(start, stop)) for start, stop in spans(len(source), size))
    samples = executor.map(partial(_draw, min(size, _MOST_SAMPLED_ROWS)), pieces)
    return sum(samples, start=next(samples)).rows


def _draw(size: int, item: tuple[int, RowSource]) -> _HashedSample:
    first_row, piece = item
    block = piece.read_all()
    require_finite(block, first_row)
    return _HashedSample(_hashes(block), block, size).trimmed()


def _hashes(block: Block) -> np.ndarray:
    """Hash each row by its nonzero values and their columns, whatever the form of the block."""
    rows = sparse.csr_array(block if sparse.issparse(block) else to_dense(block)).astype(np.float64)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    entries = mixed(mixed(rows.indices.astype(np.uint64) + 1) ^ rows.data.view(np.uint64))
    totals = np.append(np.uint64(0), np.cumsum(entries))
    return np.diff(totals[rows.indptr])
