"""All pairs of some points, as tiles on the workers. Each pair is met once.

The upper triangle is cut into strips of columns, and the run of strips into pieces of equal work.
A worker keeps the tiles of its pieces if they fit its budget, and else makes them in each pass.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor, Loaded, Result
from salsa_dr.metrics import matrix_kernels
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.tile_kernels import STRIP
from salsa_dr.metrics.tiles import Tiler, padded
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.matrices import ArrayMatrix, Matrix
from salsa_dr.storage.rows import Bits, Block, MemorySource, RowSource, to_dense
from salsa_dr.storage.serialization import storable

log = logging.getLogger(__name__)

TILE_ROWS = 2048
_POINTS_IN_A_PIECE = 512
_PAIR_SECONDS = 4e-10  # of a pass over tiles that are at hand
_CHEAP_SECONDS, _MOST_CHEAP_BYTES = 1.2e-9, 256 << 20  # tiles that are barely worth keeping
_MEASURED_VALUES, _COMPARED_BYTES = 1 << 20, 1 << 18


class PairTile(NamedTuple):
    """Dissimilarities of some rows from `STRIP` columns. Padding and absent pairs hold no NaN."""

    values: np.ndarray
    weights: np.ndarray | None
    first_row: int
    first_column: int


Adjustment = Callable[[PairTile], PairTile]
Spans = list[tuple[int, int, int]]  # of each: a strip's first column, and a range of rows


@storable("Reference")
@dataclass(frozen=True)
class ReferencePoints:
    """The points that new rows are measured against.

    They are `rows` under a metric, or the `columns` of a matrix that the new rows extend.
    """

    metric: Metric
    rows: Any = None
    columns: np.ndarray | None = None
    ceiling: float | None = None  # from which similarities are subtracted

    def __len__(self) -> int:
        return int(self.rows.shape[0] if self.columns is None else len(self.columns))

    def with_function(self, given: object) -> "ReferencePoints":
        """Return fitted points ready for use, `given` the parameter `metric` as it is now."""
        return replace(self, metric=self.metric.with_function(given))

    def lay_out(self, block: Block) -> tuple[Tiler, object]:
        """Return the tiler and columns by which `rows` are compared with a block like this."""
        tiler = self.metric.tiler(self.rows, block)
        return tiler, tiler.columns(0, len(self))

    def measure(
        self, block: Block, first_row: int, laid_out: tuple[Tiler, object] | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of a block's rows and their `padded` dissimilarities, in reused memory."""
        n_rows, count = block.shape[0], len(self)
        step = max(4, _MEASURED_VALUES // padded(count))
        room = aligned((min(step, n_rows), padded(count)), np.float32)
        if self.columns is None:
            require_finite(block, first_row)
            tiler, columns = laid_out or self.lay_out(block)
            prepared = tiler.prepare(block)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            values = room[: rows.stop - start]
            if self.columns is None:
                tiler.compare(prepared[rows], columns, values)
            else:
                values[:, count:] = 0
                self._take(to_dense(block[rows]), first_row + start, values[:, :count])
            yield rows, values

    def _take(self, rows: np.ndarray, first_row: int, out: np.ndarray) -> None:
        taken = np.take(rows, self.columns, axis=1)  # type: ignore[arg-type]
        taken = taken if self.ceiling is None else self.ceiling - taken
        np.multiply(taken, 1 / self.metric.unit, out=out, casting="same_kind")
        if (wrong := (out < -1e-6) | (out == np.inf)).any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"Row {first_row + row:,} (counting from 0) has the dissimilarity "
                f"{taken[row, column]:g}. Give values of at least 0, and NaN where one is unknown."
            )
        np.maximum(out, 0, out=out)


class Pairs(ABC):
    """Points, each standing for `masses` rows, and the way to their dissimilarities.

    Attributes
    ----------
    source : the points' features, or their matrix
    unit : tiles times this are the dissimilarities
    weighted : whether tiles have weights of their own
    seconds : about what it costs to make one value of a tile
    """

    source: RowSource
    masses: np.ndarray
    unit: float
    seconds: float
    weighted: bool = False
    dtype: type = np.float32

    def __len__(self) -> int:
        return len(self.masses)

    @abstractmethod
    def tiles(self, column: int, start: int, stop: int, kept: bool) -> Iterator[PairTile]:
        """Yield the rows `start` to `stop` of a strip. Unless `kept`, memory may be reused."""

    @abstractmethod
    def subset(self, chosen: np.ndarray) -> "Pairs":
        """Return the pairs among the `chosen` points, in memory."""

    @abstractmethod
    def reference(self, chosen: np.ndarray) -> ReferencePoints:
        """Return the `chosen` points as something to measure against."""

    def square(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the whole matrix of dissimilarities in `unit`s, and the weights if any."""
        size = len(self)
        squares: np.ndarray = np.empty((1 + self.weighted, size, size), self.dtype)
        for column in range(0, size, STRIP):
            end = min(column + STRIP, size)
            for values, weights, row, _ in self.tiles(column, 0, end, False):
                for square, tile in zip(squares, (values, weights), strict=False):
                    part = tile[:, : end - column]  # type: ignore[index]
                    square[row : row + len(part), column:end] = part
                    square[column:end, row : row + len(part)] = part.T
        return squares[0], squares[1] if self.weighted else None

    def load(
        self, executor: Executor, adjust: Adjustment | None = None, once: bool = False
    ) -> AbstractContextManager[Loaded]:
        """Share the tiles out. A pass's function is given an iterable of them, each `adjust`ed."""
        plan = _plan(len(self))
        cell = np.dtype(self.dtype).itemsize * (2 if self.weighted or adjust else 1)
        sizes = [cell * STRIP * sum(stop - start for _, start, stop in spans) for spans in plan]
        keep = not once and (self.seconds > _CHEAP_SECONDS or sum(sizes) <= _MOST_CHEAP_BYTES)
        partitions = Partitions(partial(_piece, self, plan, adjust), sizes, self.source.in_memory)
        seconds = _PAIR_SECONDS + (self.seconds / 30 if keep else self.seconds)
        seconds *= len(self) ** 2 / 2
        if (minutes := seconds / executor.n_workers / 60) > 1:
            log.warning(
                f"Each pass over the pairs of {len(self):,} rows will take about {minutes:,.0f} "
                "min. More workers would shorten that, and so would a smaller n_landmarks."
            )
        return executor.load_partitions(partitions, seconds, keep)

    def read(self, start: int, stop: int) -> Block:
        """Return some of the points as `ReferencePoints.measure` takes them."""
        return self.source.read(start, stop)

    def for_rows(
        self, executor: Executor, work: Callable[[int, int], Result], seconds: float
    ) -> Result:
        """Return the sum of `work(start, stop)` over bands of the points.

        `seconds` is about what that takes one core.
        """
        step = max(256, min(len(self) // 16 + 1, (64 << 20) // self.source.row_bytes))
        on_band = partial(_on_band, work, step, len(self))
        n_bands = -(-len(self) // step)
        return executor.sum_partitions(on_band, n_bands, seconds, self.source.in_memory)


def _on_band(work: Callable[[int, int], Result], step: int, size: int, number: int) -> Result:
    return work(number * step, min((number + 1) * step, size))


def _plan(size: int) -> list[Spans]:
    """Cut the upper triangle into pieces of equal work, and return each piece's spans."""
    count = 1 << max(1, size // _POINTS_IN_A_PIECE).bit_length() - 1
    heights = np.minimum(np.arange(STRIP, padded(size) + 1, STRIP), size).tolist()
    share, done = -(-sum(heights) // count), 0
    plan: list[Spans] = [[] for _ in range(count)]
    for strip, height in enumerate(heights):
        start = 0
        while start < height:
            stop = min(height, start + share - done % share)
            plan[done // share].append((strip * STRIP, start, stop))
            start, done = stop, done + stop - start
    # Sorted rows differ in cost. In bit-reversed order, any worker's run of pieces is a fair mix.
    return [plan[int(f"{n:0{count.bit_length() - 1}b}"[::-1], 2)] for n in range(count)]


def _piece(
    pairs: Pairs, plan: list[Spans], adjust: Adjustment | None, number: int, kept: bool
) -> Iterable[PairTile]:
    tiles = (tile for span in plan[number] for tile in pairs.tiles(*span, kept))
    adjusted = map(adjust, tiles) if adjust else tiles
    return list(adjusted) if kept else adjusted


class RowPairs(Pairs):
    """Rows in memory, under a metric."""

    def __init__(self, rows: Block, masses: np.ndarray, metric: Metric) -> None:
        self.rows, self.source, self.masses = rows, MemorySource(rows), masses
        self.metric, self.unit = metric, metric.unit
        self.seconds = self.tiler.seconds

    @cached_property
    def tiler(self) -> Tiler:
        return self.metric.tiler(self.rows, self.rows)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "tiler"}

    def tiles(self, column: int, start: int, stop: int, kept: bool) -> Iterator[PairTile]:
        columns = self.tiler.columns(column, min(column + STRIP, len(self)))
        step = stop - start if kept else min(TILE_ROWS, stop - start)
        room = aligned((step, STRIP), np.float32)
        for row in range(start, stop, step):
            values = room[: stop - row]
            self.tiler.compare(self.tiler.rows[row : row + len(values)], columns, values)
            for n in range(0, len(values), TILE_ROWS):
                yield PairTile(values[n : n + TILE_ROWS], None, row + n, column)

    def subset(self, chosen: np.ndarray) -> Pairs:
        return RowPairs(self.rows[chosen], self.masses[chosen], self.metric)

    def reference(self, chosen: np.ndarray) -> ReferencePoints:
        return ReferencePoints(self.metric, self.rows[chosen])


class MetricMatrix(Matrix):
    """Rows under a metric, seen as their matrix: the form in which they can be given weights."""

    in_memory = True

    def __init__(self, pairs: RowPairs) -> None:
        super().__init__((len(pairs), len(pairs)))
        self.pairs = pairs

    def cells(self, rows: slice, columns: slice) -> np.ndarray:
        tiler = self.pairs.tiler
        down, across = range(len(self))[rows], range(len(self))[columns]
        values = aligned((len(down), padded(len(across))), np.float32)
        laid_out = tiler.columns(across.start, across.stop)
        tiler.compare(tiler.rows[down.start : down.stop], laid_out, values)
        return values[:, : len(across)].astype(np.float64) * self.pairs.unit


@dataclass
class MatrixPairs(Pairs):
    """A checked matrix, and perhaps its weights.

    Attributes
    ----------
    tolerance : how far the two halves may differ; None if one half says it all
    weight_unit : weights are divided by this
    """

    source: Matrix
    weights: Matrix | None
    unit: float
    weight_unit: float
    weighted: bool = False
    tolerance: float | None = None
    dtype: type = np.float32
    seconds = 4e-9

    def __post_init__(self) -> None:
        self.masses = np.ones(len(self.source))

    def tiles(self, column: int, start: int, stop: int, kept: bool) -> Iterator[PairTile]:
        strip = slice(column, min(column + STRIP, len(self)))
        values, weights = self._cells(strip, slice(start, stop))
        tile_weights = None
        if self.weighted:
            counts = (weights > 0) & ~np.isnan(values)
            values, weights = np.where(counts, values, 0), np.where(counts, weights, 0)
            tile_weights = self._transposed(weights, self.weight_unit, start, column)
        tile_values = self._transposed(values, self.unit, start, column)
        for n in range(0, stop - start, TILE_ROWS):
            own = None if tile_weights is None else tile_weights[n : n + TILE_ROWS]
            yield PairTile(tile_values[n : n + TILE_ROWS], own, start + n, column)

    def read(self, start: int, stop: int) -> np.ndarray:
        values, _ = self._cells(slice(start, stop), slice(0, len(self)))
        if values.diagonal(start).any():
            values = values.copy()
            np.fill_diagonal(values[:, start:], 0)
        return values

    def _half(self, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        values = self.source.window(rows, columns)
        if self.weights is None:
            return values, np.broadcast_to(1.0, values.shape)
        return values, np.nan_to_num(self.weights.window(rows, columns))

    def _cells(self, strip: slice, span: slice) -> tuple[np.ndarray, np.ndarray]:
        """Return values and weights. A pair that one half lacks takes the other half's value."""
        values, weights = self._half(strip, span)
        if self.tolerance is None:
            return values, weights
        mirrored, their_weights = (side.T for side in self._half(span, strip))
        ours, theirs = weights * ~np.isnan(values), their_weights * ~np.isnan(mirrored)
        with np.errstate(invalid="ignore"):
            gaps = np.where((ours > 0) & (theirs > 0), np.abs(values - mirrored), 0)
            summed = np.where(ours > 0, ours * values, 0)
            summed += np.where(theirs > 0, theirs * mirrored, 0)
            mean = summed / (ours + theirs)
        if (gaps > self.tolerance).any():
            row, column = np.unravel_index(np.nanargmax(gaps), gaps.shape)
            there, back = values[row, column], mirrored[row, column]
            name = self.source.pair_name(strip.start + int(row), span.start + int(column))
            hint = "" if there and back else " If one half is unused, leave it empty or NaN, not 0."
            raise InputError(
                f"The matrix is not symmetric: {name} holds {there:g}, but its mirror image holds "
                f"{back:g}. To average the two halves, give symmetrize=True (--symmetrize).{hint}"
            )
        return mean, (weights + their_weights) / 2

    def _transposed(self, values: np.ndarray, unit: float, row: int, column: int) -> np.ndarray:
        tile = aligned((values.shape[1], STRIP), self.dtype)
        tile[:, len(values) :] = 0
        matrix_kernels.transpose(frozen(values), 1 / unit, tile)
        own = np.arange(max(row, column), min(row + len(tile), column + len(values)))
        tile[own - row, own - column] = 0
        return tile

    def subset(self, chosen: np.ndarray) -> Pairs:
        weights = self.weights and ArrayMatrix(self.weights.among(chosen))
        return replace(self, source=ArrayMatrix(self.source.among(chosen)), weights=weights)

    def reference(self, chosen: np.ndarray) -> ReferencePoints:
        return ReferencePoints(Metric("precomputed", unit=self.unit), columns=chosen)


def distinct_rows(rows: Block) -> tuple[Block, np.ndarray, np.ndarray]:
    """Return the distinct rows in an order that follows from their content.

    With them come each row's place among them, and how many rows each stands for.
    """
    if isinstance(rows, sparse.csr_array):
        rows = rows.astype(np.float64)
        rows.sum_duplicates()
        rows.eliminate_zeros()
    order, tied = _rough_order(rows)
    keys = _content_keys(rows if tied.all() else rows[order[tied]])
    by_key, differs = np.argsort(keys, kind="stable"), np.ones(len(keys), bool)
    for start in range(1, len(keys), step := max(16, _COMPARED_BYTES // keys.itemsize)):
        ordered = keys[by_key[start - 1 : start + step]]
        differs[start : start + step] = ordered[1:] != ordered[:-1]
    new = np.ones(len(order), bool)
    new[tied] = differs
    order[tied] = by_key if tied.all() else order[tied][by_key]
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(new) - 1
    return rows[order[new]], places, np.bincount(places).astype(np.float64)


def _rough_order(rows: Block) -> tuple[np.ndarray, np.ndarray]:
    """Sort dense rows by their first column's key. Also return the places that this leaves open."""
    if not isinstance(rows, np.ndarray):
        return np.arange(rows.shape[0]), np.ones(rows.shape[0], bool)
    keys = _content_keys(rows[:, :1]).view(">u8").astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    same = keys[order[1:]] == keys[order[:-1]]
    tied = np.zeros(len(order), bool)
    tied[1:] = same
    tied[:-1] |= same
    return order, tied


def _content_keys(rows: Block) -> np.ndarray:
    """Return each row as bytes, which are equal just where the rows are."""
    if isinstance(rows, sparse.csr_array):
        parts = (
            np.split(part, rows.indptr[1:-1]) for part in (rows.indices.astype(int), rows.data)
        )
        return np.array([a.tobytes() + b.tobytes() for a, b in zip(*parts, strict=True)], object)
    # Adding zero makes -0.0 equal to 0.0.
    table = rows.packed if isinstance(rows, Bits) else np.add(rows, 0.0, dtype=np.float64)
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}").ravel()
