"""The rows that an index checks its candidates against: in memory, or read as they are needed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import read_rows
from salsa_dr.execution.executor import Executor, Item, Result
from salsa_dr.metrics.metrics import Metric, needed_rows
from salsa_dr.neighbors.lists import slices
from salsa_dr.search.answers import LoosePairs, Query, joined, require_room
from salsa_dr.search.shards import Shard
from salsa_dr.search.windows import Windows
from salsa_dr.storage.rows import Bits, Block, MemorySource, RowSource, arrays_of, stack

_SHARD_BYTES, _READ_BYTES, _WINDOW_VALUES = 64 << 20, 4 << 20, 1 << 17
_BAND = 2048  # queries in one task of a scan, at most

StoredRows = tuple[RowSource, np.ndarray]  # a stretch to read, and the rows of it that are wanted


def on_driver(
    executor: Executor, function: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    """Map over the driver's threads, for work that needs what it holds. One item needs none."""
    return map(function, items) if len(items) == 1 else executor.on_driver.map(function, items)


class FullRows:
    """A source's rows under a metric.

    Stored rows stay where they are until queries have read as many as there are. Then they are
    kept, if the executor's memory allows; so one query never waits for all to be loaded.
    """

    def __init__(self, source: RowSource, metric: Metric) -> None:
        self.source, self.metric = source, metric
        self.held = source.block if isinstance(source, MemorySource) else None
        if isinstance(self.held, np.ndarray) and self.held.dtype.kind == "f":
            self.held = np.ascontiguousarray(self.held)
        self._shards: list[tuple[int, Shard]] = []
        self._rows_read = 0

    def __reduce__(self) -> tuple[object, ...]:
        return FullRows, (self.source, self.metric)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def at_hand(self) -> bool:
        """Whether any row can be had without reading a store."""
        return self.held is not None or isinstance(self.source, Windows)

    def expect(self, executor: Executor, n_rows: int = 0) -> None:
        """Load the rows if they fit, and reading `n_rows` more would make that the cheaper way."""
        fits = 1.5 * len(self) * self.source.row_bytes <= executor.memory
        if fits and not self.at_hand and self._rows_read + n_rows >= len(self):
            self.hold(executor)

    def hold(self, executor: Executor) -> Block:
        """Return all the rows, and keep them from now on."""
        if self.held is None:
            source = self.source
            parts = [source.part(a, b) for a, b in self._stretches(_READ_BYTES)]
            blocks = on_driver(executor, RowSource.read_all, parts)
            self.held = stack(list(blocks)) if source.form == "sparse" else _filled(source, blocks)
        return self.held

    def take(self, executor: Executor, rows: np.ndarray) -> Block:
        """Return the rows with the given sorted numbers."""
        if self.held is not None:
            return self.held[rows]
        if isinstance(self.source, Windows):
            return self.source.take(rows)
        return stack(list(self._map(executor, _take, [task for _, task in self._by_stretch(rows)])))

    def distances(
        self, executor: Executor, queries: Block, whose: np.ndarray, which: np.ndarray
    ) -> np.ndarray:
        """Return the distance between `queries[whose[n]]` and row `which[n]`, for each n."""
        if self.held is not None:
            return self.metric.paired(queries, whose, self.held, which)
        found = np.empty(len(which))
        if isinstance(self.source, Windows):
            for part in slices(len(which), 1 + _WINDOW_VALUES // self.source.shape[1]):
                rows = self.source.take(which[part])
                found[part] = self.metric.paired(queries, whose[part], rows, np.arange(len(rows)))
            return found
        groups = self._by_stretch(which)
        tasks = ((*needed_rows(queries, whose[pairs]), stretch) for pairs, stretch in groups)
        measured = self._map(executor, partial(_distances, self.metric), tasks)
        for (pairs, _), values in zip(groups, measured, strict=True):
            found[pairs] = values
        return found

    def scan(self, executor: Executor, queries: Block, query: Query) -> tuple[LoosePairs, int]:
        """Return each shard's answers, and how many pairs had to be compared."""
        self.expect(executor, len(self))
        n_queries, spans = queries.shape[0], self._stretches(_SHARD_BYTES)
        if self.held is None:
            parts = [(a, self.source.part(a, b)) for a, b in spans]
            results = self._map(executor, partial(_scan_stored, self.metric, query, queries), parts)
            n_tasks = len(parts)
        else:
            if not self._shards:
                self._shards = [(a, Shard(self.held[a:b], self.metric)) for a, b in spans]
            shares = min(-(-2 * executor.threads // len(spans)), -(-n_queries // 64))
            step = min(_BAND, -(-n_queries // shares))
            bands = [(n, queries[n : n + step]) for n in range(0, n_queries, step)]
            tasks = [(*shard, *band) for band in bands for shard in self._shards]
            results = on_driver(executor, partial(_scan, query), tasks)
            n_tasks = len(tasks)
        found, compared, total = [], 0, 0
        with progress.task("Scanning", n_tasks, "pieces") as task:
            for pairs, count in results:
                found.append(pairs)
                compared += count
                total += len(pairs.rows)
                require_room(total)
                task.advance()
        return joined(found), compared

    def _map(
        self, executor: Executor, function: Callable[[Item], Result], tasks: Iterable[Item]
    ) -> Iterator[Result]:
        if self.source.in_memory:
            return on_driver(executor, function, list(tasks))
        return executor.map(function, tasks)

    def _stretch(self, size: int) -> int:
        """Return how many rows to read together, for about `size` bytes in whole chunks."""
        rows = max(1, size // self.source.row_bytes)
        return read_rows(self.source, 1 << rows.bit_length() - 1)

    def _stretches(self, size: int) -> list[tuple[int, int]]:
        return [(part.start, part.stop) for part in slices(len(self), self._stretch(size))]

    def _by_stretch(self, rows: np.ndarray) -> list[tuple[np.ndarray, StoredRows]]:
        """Group places in `rows` by what must be read for them, so that no chunk is read twice."""
        step = self._stretch(_READ_BYTES)
        order = np.argsort(rows, kind="stable")
        groups = []
        for places in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            if len(places):
                first, last = rows[places[[0, -1]]].tolist()
                groups.append((places, (self.source.part(first, last + 1), rows[places] - first)))
        self._rows_read += step * len(groups)
        return groups


def _filled(source: RowSource, blocks: Iterator[Block]) -> Block:
    """Join blocks without holding them twice."""
    whole, done = np.empty(0), 0
    for block in blocks:
        (values,) = arrays_of(block)
        if not done:
            whole = np.empty((len(source), values.shape[1]), values.dtype)
        whole[done : done + len(values)] = values
        done += len(values)
    return Bits(whole, source.shape[1]) if source.form == "bits" else whole


def _take(stored: StoredRows) -> Block:
    stretch, wanted = stored
    return stretch.read_all()[wanted]


def _distances(metric: Metric, task: tuple[Block, np.ndarray, StoredRows]) -> np.ndarray:
    queries, whose, (stretch, which) = task
    return metric.paired(queries, whose, stretch.read_all(), which)


def _scan(query: Query, task: tuple[int, Shard, int, Block]) -> tuple[LoosePairs, int]:
    first_row, shard, first_query, queries = task
    (whose, which, distances), compared = shard.search(queries, query)
    return LoosePairs(whose + first_query, which + first_row, distances), compared


def _scan_stored(
    metric: Metric, query: Query, queries: Block, task: tuple[int, RowSource]
) -> tuple[LoosePairs, int]:
    first_row, part = task
    return _scan(query, (first_row, Shard(part.read_all(), metric), 0, queries))
