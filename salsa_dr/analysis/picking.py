"""Choosing rows: those with the least of some value, or a subset that is spread widely."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.arguments import sum_over
from salsa_dr.analysis.maps.row_sources import sample_rows
from salsa_dr.analysis.scores.rank_kernels import add_moments
from salsa_dr.analysis.scores.spaces import Space
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.tiles import padded
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.lanes import aligned
from salsa_dr.storage.rows import Block, RowSource

# Given a block and its first row's number, returns a value for each row, or NaN to leave it out.
Criterion: TypeAlias = Callable[[Block, int], np.ndarray]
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


def pick(executor: Executor, source: RowSource, criterion: Criterion, limit: int | None) -> Picked:
    """Make one pass, and keep the rows whose value is not NaN."""
    return sum_over(executor, source, partial(_pick, criterion, limit), "Selecting")


def _pick(criterion: Criterion, limit: int | None, block: Block, first_row: int) -> Picked:
    values = criterion(block, first_row)
    rows = np.flatnonzero(~np.isnan(values))
    return Picked(first_row + rows, values[rows], limit).trimmed()


def distance_within(
    searcher: Searcher, radius: float | None, block: Block, first_row: int
) -> np.ndarray:
    """Return each row's distance from the nearest of the searcher's, or NaN beyond the radius."""
    distances = searcher.nearest(block, 1, first_row)[0][:, 0]
    if radius is None:
        return distances
    return np.where(distances <= radius * (1 + 1e-12), distances, np.nan)


def farthest_first(points: DistinctRows, count: int) -> Picked:
    """Take, again and again, the point farthest from all those taken (MaxMin).

    A row's value is that distance. The first has none: it is the farthest from a point that
    follows from the rows' content.
    """
    size, metric = len(points), points.metric.scaled_to(points.rows)
    tiler = metric.tiler(points.rows, points.rows[:1])
    columns, line = tiler.columns(0, size), aligned((1, padded(size)), np.float32)

    def distances_from(point: int) -> np.ndarray:
        tiler.compare(tiler.rows[point : point + 1], columns, line)
        return line[0, :size]

    chosen, values = [int(distances_from(0).argmax())], [np.nan]
    gaps = np.full(size, np.inf, np.float32)
    with progress.task("Picking", min(count, size)) as task:
        while len(chosen) < min(count, size):
            np.minimum(gaps, distances_from(chosen[-1]), out=gaps)
            gaps[chosen[-1]] = -1
            chosen.append(int(gaps.argmax()))
            values.append(metric.unit * float(gaps[chosen[-1]]))
            task.advance()
    return Picked(points.firsts[chosen], np.array(values))


class LandmarkStress:
    """How badly a map keeps rows' distances to some landmarks, at the scale that suits those."""

    def __init__(
        self, executor: Executor, features: RowSource, metric: Metric, coordinates: RowSource
    ) -> None:
        landmarks = sample_rows(len(features), min(len(features), _LANDMARKS))
        data = Space.of(executor, features, landmarks, metric)
        drawn = Space.of(executor, coordinates, landmarks, Metric("euclidean"))
        self.in_data = ReferencePoints(data.metric, data.queries)
        self.on_map = ReferencePoints(drawn.metric, drawn.queries)
        *_, bb, ab = self._moments(data.queries, drawn.queries, 0).sum(axis=0)
        self.scale = ab / bb if bb else 0.0

    def negated(self, coordinates: RowSource, block: Block, first_row: int) -> np.ndarray:
        """Return minus each row's normalised stress, so that the worst rows have the least."""
        points = coordinates.read(first_row, first_row + block.shape[0])
        *_, aa, bb, ab = self._moments(block, points, first_row).T
        return -(aa - 2 * self.scale * ab + self.scale**2 * bb).clip(0) / np.maximum(aa, 1e-300)

    def _moments(self, block: Block, points: Block, first_row: int) -> np.ndarray:
        sums, count = np.zeros((block.shape[0], 5)), len(self.in_data)
        tiles = self.in_data.measure(block, first_row), self.on_map.measure(points, first_row)
        for (rows, true), (_, mapped) in zip(*tiles, strict=True):
            true[:, count:] = mapped[:, count:] = 0
            add_moments(true, mapped, sums[rows])
        return sums
