"""Some query rows against all the rows of a source, which may be too many to hold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric, PortableFunction, Ruler, padded, power_of_two
from salsa_dr.metrics.pairs import ReferencePoints, distinct_rows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack
from salsa_dr.storage.subsets import subset

BAND = 256  # queries that are measured together
_MOST_PIECE_ROWS, _PIECE_BYTES = 65_536, 128 << 20
_PAIRED_QUERIES = 32


def read_spread(executor: Executor, source: RowSource) -> Block:
    """Have the workers read a few rows that lie all over a store, and return their block."""
    if source.in_memory:
        return source.read_all()
    step = max(1, -(-len(source) // (4 * executor.n_workers)))
    parts = (source.part(n, min(n + step, len(source))) for n in range(0, len(source), step))
    return stack(list(executor.map(RowSource.read_all, parts)))


@dataclass(frozen=True)
class QueryDistances:
    """Rows under a metric, and the `queries` among them."""

    source: RowSource
    queries: Block
    metric: Metric
    function: PortableFunction | None = None

    @classmethod
    def of(
        cls,
        executor: Executor,
        source: RowSource,
        rows: np.ndarray,
        name: str,
        function: Any = None,
    ) -> Self:
        """`rows` are the sorted numbers of the queries."""
        queries = read_spread(executor, subset(source, rows))
        require_finite(queries, rows)
        return cls(source, queries, Metric.of(name, queries, function), function)

    def cut(self, piece: slice, band: slice) -> Self:
        """Return some of the rows and some of the queries, to send to a worker."""
        return replace(
            self, source=self.source.part(piece.start, piece.stop), queries=self.queries[band]
        )

    def ruler(self, rows: Block) -> Ruler:
        return self.metric.ruler(rows, self.queries, self.function)

    def search(self, rows: Block, k: int) -> tuple[np.ndarray, np.ndarray]:
        return Searcher(rows, self.metric.name, self.function).nearest(self.queries, k)


@dataclass(frozen=True)
class MatrixQueryDistances(QueryDistances):
    """Rows whose dissimilarities are in a square `matrix`. A row's one feature is its number."""

    matrix: Any = None

    @classmethod
    def of_matrix(cls, matrix: np.ndarray, rows: np.ndarray) -> Self:
        numbers = np.arange(len(matrix))[:, None]
        metric = Metric("precomputed", unit=power_of_two(matrix.max()))
        return cls(MemorySource(numbers), numbers[rows], metric, None, matrix)

    def ruler(self, rows: Any) -> Ruler:
        ruler = _LookUp(self.metric, rows)
        ruler.matrix = self.matrix
        return ruler

    def search(self, rows: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        searcher = Searcher(ReferencePoints(self.metric, columns=rows[:, 0]), "precomputed")
        return searcher.nearest(self.matrix[np.ravel(self.queries)], k)  # type: ignore[arg-type]


class _LookUp(Ruler):
    seconds = 3e-9
    matrix: np.ndarray

    def prepare(self, block: Any) -> np.ndarray:
        return np.ravel(block)

    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        out[:, len(columns) :] = 0
        out[:, : len(columns)] = self.matrix[np.ix_(rows, columns)] / self.metric.unit


def plan(executor: Executor, data: QueryDistances) -> list[tuple[slice, slice]]:
    """Cut the rows into pieces by their shape alone, and the queries into enough bands to share."""
    n_rows, n_queries = len(data.source), data.queries.shape[0]
    size = min(
        _MOST_PIECE_ROWS, 1 << max(BAND, _PIECE_BYTES // data.source.row_bytes).bit_length() - 1
    )
    pieces = [slice(n, min(n + size, n_rows)) for n in range(0, n_rows, size)]
    n_bands = -(-2 * executor.n_workers // len(pieces))
    step = max(BAND, -(-n_queries // n_bands))
    return [(piece, slice(n, n + step)) for piece in pieces for n in range(0, n_queries, step)]


def neighbours(
    executor: Executor,
    data: QueryDistances,
    spaces: list[QueryDistances],
    rows: np.ndarray,
    k: int,
    seed: int,
) -> list[np.ndarray]:
    """Return the numbers of each query's `k` nearest other rows, in each of the `spaces`.

    Ties go by a random order of the rows, the same in every space. If all the rows fit in one
    piece, that order follows from their content in `data`.
    """
    tasks = plan(executor, data)
    keys = None
    if tasks[0][0].stop == len(data.source):
        _, places, masses = distinct_rows(data.source.read_all())
        keys = np.random.default_rng(seed).random(len(masses))[places]
    best = np.full((len(spaces), 3, len(rows), k + 1), np.inf)  # distances, keys and numbers
    items = ((piece.start, [one.cut(piece, band) for one in spaces]) for piece, band in tasks)
    with progress.task("Finding neighbours", len(tasks), "pieces") as task:
        found = executor.map(partial(_nearest_in_piece, k + 1, seed, keys), items)
        for (_, band), parts in zip(tasks, found, strict=True):
            for so_far, part in zip(best[:, :, band], parts, strict=True):
                if np.isinf(so_far[2]).all() and part.shape == so_far.shape:
                    so_far[:] = part
                else:
                    joined = np.concatenate([so_far, part], axis=2)
                    order = np.lexsort((joined[1], joined[0]))[None, :, : k + 1]
                    so_far[:] = np.take_along_axis(joined, order, 2)
            task.advance()
    numbers = best[:, 2].astype(np.int64)
    dropped = numbers == rows[:, None]
    dropped[:, :, -1] |= ~dropped.any(axis=2)
    return list(numbers[~dropped].reshape(len(spaces), len(rows), k))


def _nearest_in_piece(
    k: int, seed: int, keys: np.ndarray | None, item: tuple[int, list[QueryDistances]]
) -> list[np.ndarray]:
    first_row, spaces = item
    if keys is None:
        keys = np.random.default_rng([seed, first_row]).random(len(spaces[0].source))
    by_key, found = np.argsort(keys, kind="stable"), []
    for space in spaces:
        require_finite(block := space.source.read_all(), first_row)
        order = by_key
        if isinstance(block, np.ndarray) and block.shape[1] <= 3:
            order = by_key[_first_copies(block[by_key], k)]
        distances, places = space.search(block[order], min(k, len(order)))
        found.append(np.array([distances, keys[order[places]], first_row + order[places]]))
    return found


def _first_copies(points: np.ndarray, k: int) -> np.ndarray:
    """Mark the first `k` rows at each position. Some maps put thousands on one."""
    order = np.lexsort(points.T)
    kept = np.ones(len(points), bool)
    kept[order[k:]] = (points[order[k:]] != points[order[:-k]]).any(axis=1)
    return kept


def paired(executor: Executor, space: QueryDistances, numbers: np.ndarray) -> np.ndarray:
    """Return the very values that tiles hold between each query and its row of `numbers`."""
    rows, places = np.unique(numbers, return_inverse=True)
    block, places = read_spread(executor, subset(space.source, rows)), places.reshape(numbers.shape)
    step = max(BAND, 8 * _PIECE_BYTES // (64 * space.source.row_bytes * numbers.shape[1]))
    step = min(step, max(BAND, -(-len(numbers) // (2 * executor.n_workers))))

    def items() -> Iterator[QueryDistances]:
        for band in (slice(n, n + step) for n in range(0, len(numbers), step)):
            theirs = MemorySource(block[places[band].ravel()])
            yield replace(space, source=theirs, queries=space.queries[band])

    return np.concatenate(list(executor.map(_paired, items())))


def _paired(space: QueryDistances) -> np.ndarray:
    n_queries, ruler = space.queries.shape[0], space.ruler(space.source.read_all())
    k, queries = len(space.source) // n_queries, ruler.prepare(space.queries)
    step = _PAIRED_QUERIES if ruler.seconds < 1e-7 else 1
    values = np.empty((n_queries, k), np.float32)
    for start in range(0, n_queries, step):
        count = min(step, n_queries - start)
        tile = aligned((count, padded(count * k)), np.float32)
        ruler.compare(
            queries[start : start + count], ruler.columns(start * k, (start + count) * k), tile
        )
        own = np.arange(count)
        values[start : start + count] = tile[:, : count * k].reshape(count, count, k)[own, own]
    return values
