"""Choosing rows: those with the least of some value, or a subset that is spread widely."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.scores.rank_kernels import add_moments
from salsa_dr.analysis.scores.spaces import QueryDistances
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric, PortableFunction, padded
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.lanes import aligned
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.subsets import subset

Judge = Callable[[Block, int], np.ndarray]
_LANDMARKS = 1024


@dataclass(frozen=True)
class Picked:
    """Rows' numbers and values. With a `limit`, only so many with the least values, in order."""

    rows: np.ndarray
    values: np.ndarray
    limit: int | None = None

    def __add__(self, other: "Picked") -> "Picked":
        rows, values = np.append(self.rows, other.rows), np.append(self.values, other.values)
        return Picked(rows, values, self.limit).trimmed()

    def trimmed(self) -> "Picked":
        if self.limit is None or not len(self.rows):
            return self
        last = min(self.limit, len(self.values)) - 1
        low = np.flatnonzero(self.values <= np.partition(self.values, last)[last])
        order = low[np.argsort(self.values[low], kind="stable")[: self.limit]]
        return Picked(self.rows[order], self.values[order], self.limit)


def pick(executor: Executor, source: RowSource, judge: Judge, limit: int | None = None) -> Picked:
    """Make one pass, and keep the rows whose value is not NaN."""
    with executor.load(source, keep=False) as rows, progress.task("Selecting", len(source)) as task:
        picked: Picked = executor.map_reduce(partial(_pick, judge, limit), rows, task.advance)
    return picked


def _pick(judge: Judge, limit: int | None, block: Block, first_row: int) -> Picked:
    rows = np.flatnonzero(~np.isnan(values := judge(block, first_row)))
    return Picked(first_row + rows, values[rows], limit).trimmed()


def farthest_first(points: DistinctRows, count: int) -> Picked:
    """Take, again and again, the point farthest from all those taken (MaxMin).

    A row's value is that distance. The first has none: it is the farthest from a point that
    follows from the rows' content.
    """
    size, metric = len(points), Metric.of(points.metric, points.rows, points.function)
    ruler = metric.ruler(points.rows, points.rows[:1], points.function)
    columns, line = ruler.columns(0, size), aligned((1, padded(size)), np.float32)
    ruler.compare(ruler.rows[0:1], columns, line)
    chosen, values = [int(line[0, :size].argmax())], [np.nan]
    gaps = np.full(size, np.inf, np.float32)
    with progress.task("Picking", min(count, size)) as task:
        while len(chosen) < min(count, size):
            ruler.compare(ruler.rows[chosen[-1] : chosen[-1] + 1], columns, line)
            np.minimum(gaps, line[0, :size], out=gaps)
            gaps[chosen[-1]] = -1
            chosen.append(int(gaps.argmax()))
            values.append(metric.unit * float(gaps[chosen[-1]]))
            task.advance()
    return Picked(points.firsts[chosen], np.array(values))


def most_stressed(
    executor: Executor,
    features: RowSource,
    coordinates: RowSource,
    rows: np.ndarray | None,
    metric: str,
    function: PortableFunction | None,
    count: int,
) -> Picked:
    """Return the `count` of `rows` whose distances to some landmarks the map keeps worst.

    Their values are minus their normalised stress, at the scale that suits the landmarks.
    """
    size = min(len(features), _LANDMARKS)
    landmarks = Sample(features, size, 0).rows(0, size)
    data = QueryDistances.of(executor, features, landmarks, metric, function)
    drawn = QueryDistances.of(executor, coordinates, landmarks, "euclidean")
    references = [ReferencePoints(one.metric, one.queries) for one in (data, drawn)]
    _, _, _, bb, ab = _moments(references, function, data.queries, drawn.queries, 0).sum(axis=0)
    judge = partial(
        _stress, references, function, ab / bb if bb else 0.0, subset(coordinates, rows)
    )
    return pick(executor, subset(features, rows), judge, count)


def _moments(
    references: list[ReferencePoints], function: Any, block: Block, points: Block, first_row: int
) -> np.ndarray:
    sums, count = np.zeros((block.shape[0], 5)), len(references[0])
    tiles = (
        references[0].measure(block, first_row, function),
        references[1].measure(points, first_row, None),
    )
    for (rows, true), (_, mapped) in zip(*tiles, strict=True):
        true[:, count:] = mapped[:, count:] = 0
        add_moments(true, mapped, sums[rows])
    return sums


def _stress(
    references: list[ReferencePoints],
    function: Any,
    scale: float,
    coordinates: RowSource,
    block: Block,
    first_row: int,
) -> np.ndarray:
    points = coordinates.read(first_row, first_row + block.shape[0])
    _, _, aa, bb, ab = _moments(references, function, block, points, first_row).T
    return np.asarray(-(aa - 2 * scale * ab + scale**2 * bb).clip(0) / np.maximum(aa, 1e-300))
