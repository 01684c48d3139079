"""Approximate neighbours on the workers, from an inverted file.

One sample of the queries sets the number of probes, and the recall is measured on another. Points
and queries are taken in an order that follows from their content, and batches follow from their
number, so neither the order of the rows nor the engine changes the result.
"""

import logging
from dataclasses import dataclass
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.tasks import Tasks
from salsa_dr.neighbors.inverted_file import (
    FEWEST_ROWS,
    QUERY_SECONDS,
    SAMPLE,
    InvertedFile,
    batch_size,
    can_partition,
)
from salsa_dr.neighbors.lists import Table
from salsa_dr.neighbors.points import DistinctRows, fits_in_memory, gather_points
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Bits, Block, RowSource

log = logging.getLogger(__name__)

Approximate: TypeAlias = bool | Literal["auto"]

_MOST_EXACT_SECONDS = 10  # of one core, as forecast from the rows' shape
_FEWEST_BATCHES, _FEWEST_QUERIES = 16, 1024


def is_approximate(
    approximate: Approximate, points: DistinctRows, queries: RowSource | None
) -> bool:
    """Tell whether to search approximately. Rows that cells do not suit are searched exactly."""
    if not approximate or len(points) == 1 or points.matrix is not None:
        return False
    if not can_partition(points.take(np.arange(1)), points.metric):
        return False
    if approximate != "auto":
        return True
    if queries is not None and points.are_bits and queries.form != "bits":
        return False
    if points.on_disk and not fits_in_memory(points.rows):
        return False
    n_queries = len(queries or points)
    slow = points.searcher.seconds * n_queries > _MOST_EXACT_SECONDS
    return slow and min(len(points), n_queries) >= FEWEST_ROWS


def approximate_search(
    points: DistinctRows,
    k: int,
    queries: RowSource | None,
    executor: Executor,
    checkpoint: Checkpoint,
) -> tuple[Table, float]:
    """Return `k` near points for each query or point, and the measured recall."""
    points = points.in_memory()
    asked = points if queries is None else gather_points(queries, executor, points.metric)
    if isinstance(points.rows, Bits) and not isinstance(asked.rows, Bits):
        raise InputError(
            "Approximate search among bits takes only bits as queries, but these hold other "
            "numbers. Search exactly."
        )
    with progress.task("Indexing", len(points)) as task:
        index = InvertedFile.of(points.rows, points.metric, executor.map, checkpoint)
        task.advance(len(points))
    selves = int(queries is None)  # a point finds itself, and that is no credit
    tuning, judging = (asked.sample(SAMPLE, seed) for seed in (0, 1))
    true = index.exact(asked.take(tuning), k)[1][:, selves:]
    probes = index.probes_for(asked.take(tuning), true)

    search = _Search(index, asked.rows, index.order_of(asked.rows, executor.map), k, probes)
    share = min(1, probes / len(index.partition))
    seconds = len(asked) * (QUERY_SECONDS + share * points.searcher.seconds)
    distances, indices = search.run(seconds, executor, checkpoint)

    farthest = index.exact(asked.take(judging), k)[0][:, -1:]
    recall = float((distances[judging, selves:] <= farthest).mean())  # a tie is as good
    log.warning(
        f"The search is approximate: it found {recall:.1%} of the true neighbours of "
        f"{len(judging):,} sampled rows."
    )
    if queries is not None:
        distances, indices = distances[asked.places], indices[asked.places]
    return (distances, indices), recall


@dataclass(frozen=True)
class _Search:
    """The search for some `queries`, which are taken in the given `order`."""

    index: InvertedFile
    queries: Block
    order: np.ndarray
    k: int
    probes: int

    def run(self, seconds: float, executor: Executor, checkpoint: Checkpoint) -> Table:
        count = len(self.order)
        size = min(batch_size(self.probes), max(count // _FEWEST_BATCHES, _FEWEST_QUERIES))
        tasks = Tasks(self._answer, count, size, seconds, _chained)
        distances, indices = np.empty((count, self.k)), np.empty((count, self.k), np.int64)
        for number, found in enumerate(tasks.run(executor, checkpoint, "Neighbours")):
            batch = self.order[number * size : (number + 1) * size]
            distances[batch], indices[batch] = found
        return distances, indices

    def _answer(self, start: int, stop: int) -> list[Table]:
        block = self.queries[self.order[start:stop]]
        distances, indices = self.index.nearest(block, self.k, self.probes)
        return [(distances, indices.astype(np.min_scalar_type(len(self.index.homes))))]


def _chained(parts: list[list[Table]]) -> list[Table]:
    return list(chain.from_iterable(parts))
