"""Some query rows against all the rows of a source, which may be too many to hold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from salsa_dr.analysis.maps.map_rows import spans
from salsa_dr.analysis.maps.row_sources import read_on_workers
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.metrics import Metric, power_of_two
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.metrics.tiles import Tiler, padded
from salsa_dr.neighbors.piecewise import PiecewiseSearcher
from salsa_dr.neighbors.search import Search
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.mixing import mixed
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.rows import Block, MemorySource, RowSource, to_dense
from salsa_dr.storage.subsets import subset

BAND = 256  # queries that are measured together
_MOST_PIECE_ROWS, _PIECE_BYTES = 65_536, 128 << 20
_PAIRED_QUERIES = 32


@dataclass(frozen=True)
class Space:
    """The rows of the data or of a map, under a metric, and the `queries` among them.

    With a square `matrix` of dissimilarities, a row's one feature is its number.
    """

    source: RowSource
    queries: Block
    metric: Metric
    matrix: np.ndarray | None = None

    @classmethod
    def of(cls, executor: Executor, source: RowSource, rows: np.ndarray, metric: Metric) -> Self:
        """`rows` are the sorted numbers of the queries."""
        queries = read_on_workers(executor, subset(source, rows))
        require_finite(queries, rows)
        return cls(source, queries, metric.scaled_to(queries))

    @classmethod
    def of_matrix(cls, matrix: np.ndarray, rows: np.ndarray) -> Self:
        numbers = np.arange(len(matrix))[:, None]
        metric = Metric("precomputed", unit=power_of_two(matrix.max()))
        return cls(MemorySource(numbers), numbers[rows], metric, matrix)

    @property
    def piece_rows(self) -> int:
        """The rows that a task takes. Only their shape decides it, so all engines agree."""
        fitting = max(BAND, _PIECE_BYTES // self.source.row_bytes)
        return min(_MOST_PIECE_ROWS, 1 << fitting.bit_length() - 1)

    def tasks(self, executor: Executor) -> list[tuple[tuple[int, int], slice]]:
        """Pair pieces of the rows with bands of the queries, enough to keep every worker busy."""
        pieces, n_queries = spans(len(self.source), self.piece_rows), self.queries.shape[0]
        n_bands = -(-2 * executor.n_workers // len(pieces))
        step = max(BAND, -(-n_queries // n_bands))
        return [(piece, slice(n, n + step)) for piece in pieces for n in range(0, n_queries, step)]

    def cut(self, piece: tuple[int, int], band: slice) -> Self:
        """Return some of the rows and some of the queries, to send to a worker."""
        return replace(self, source=self.source.part(*piece), queries=self.queries[band])

    def tiler(self, rows: Block) -> Tiler:
        if self.matrix is None:
            return self.metric.tiler(rows, self.queries)
        tiler = _MatrixTiler(self.metric, rows)
        tiler.matrix = self.matrix
        return tiler


class _MatrixTiler(Tiler):
    seconds = 3e-9
    matrix: np.ndarray

    def prepare(self, block: Block) -> np.ndarray:
        return to_dense(block).ravel()

    def compare(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        out[:, len(columns) :] = 0
        out[:, : len(columns)] = self.matrix[np.ix_(rows, columns)] / self.metric.unit


def nearest_others(
    executor: Executor, space: Space, rows: np.ndarray, k: int, ties: "RandomOrder"
) -> np.ndarray:
    """Return the numbers of each query's `k` nearest rows but itself, which is among `rows`."""
    queries = space.queries if space.matrix is None else space.matrix[rows]
    searcher = PiecewiseSearcher(space.source, space.metric, space.piece_rows, ties=ties)
    _, numbers = Search(searcher, MemorySource(queries), k + 1).run(executor).table()
    dropped = numbers == rows[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)
    return numbers[~dropped].reshape(len(rows), k)


class RandomOrder:
    """Breaks ties by a random order of the rows, the same in every space.

    If all the rows fit in one piece, that order follows from their content in the `data`.
    """

    def __init__(self, data: Space, seed: int) -> None:
        self.salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        self.keys = None
        if len(data.source) <= data.piece_rows:
            _, places, masses = distinct_rows(data.source.read_all())
            self.keys = np.random.default_rng(seed).random(len(masses))[places]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return a key between 0 and 1 for the rows with these numbers."""
        if self.keys is not None:
            return self.keys[rows]
        return (mixed(rows.astype(np.uint64) + self.salt) >> np.uint64(11)) / 2.0**53


def distances_to(executor: Executor, space: Space, numbers: np.ndarray) -> np.ndarray:
    """Return the very values that tiles hold between each query and its row of `numbers`."""
    rows, places = np.unique(numbers, return_inverse=True)
    block = read_on_workers(executor, subset(space.source, rows))
    places = places.reshape(numbers.shape)
    fitting = _PIECE_BYTES // (8 * space.source.row_bytes * numbers.shape[1])
    step = max(BAND, min(fitting, -(-len(numbers) // (2 * executor.n_workers))))
    bands = (slice(n, n + step) for n in range(0, len(numbers), step))
    tasks = (
        replace(
            space, source=MemorySource(block[places[band].ravel()]), queries=space.queries[band]
        )
        for band in bands
    )
    return np.concatenate(list(executor.map(_own_distances, tasks)))


def _own_distances(space: Space) -> np.ndarray:
    """Measure each query against its own k rows, which follow one another in the source."""
    tiler, n_queries = space.tiler(space.source.read_all()), space.queries.shape[0]
    queries, k = tiler.prepare(space.queries), len(space.source) // n_queries
    values = np.empty((n_queries, k), np.float32)
    for start, stop in spans(n_queries, _PAIRED_QUERIES if tiler.seconds < 1e-7 else 1):
        count = stop - start
        tile = aligned((count, padded(count * k)), np.float32)
        tiler.compare(queries[start:stop], tiler.columns(start * k, stop * k), tile)
        values[start:stop] = tile[:, : count * k].reshape(count, count, k).diagonal().T
    return values
