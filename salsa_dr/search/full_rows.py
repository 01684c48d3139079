"""The rows that an index checks its candidates against: in memory, or read as they are needed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.blocks import read_rows
from salsa_dr.execution.executor import Executor
from salsa_dr.metrics.measures import Measure
from salsa_dr.search.answers import LoosePairs, Query, joined, require_room
from salsa_dr.search.shards import Shard
from salsa_dr.search.windows import Windows
from salsa_dr.storage.rows import Bits, Block, MemorySource, RowSource, stack

_SHARD_BYTES, _READ_BYTES, _WINDOW_VALUES = 64 << 20, 4 << 20, 1 << 17
_BAND = 2048  # queries in one task of a scan, at most


def on_threads(
    executor: Executor, function: Callable[[Any], Any], items: list[Any]
) -> Iterator[Any]:
    """Map over this process's threads, whatever the engine: the work needs what is held here."""
    if len(items) == 1:
        yield function(items[0])
    elif executor.engine == "threads":
        yield from executor.map(function, items)
    else:
        local = Executor(executor.threads)
        try:
            yield from local.map(function, items)
        finally:
            local.close()


class FullRows:
    """A source's rows under a metric.

    Stored rows stay where they are until queries have read as many as there are. Then they are
    kept, if the executor's memory allows; so one query never waits for all to be loaded.
    """

    def __init__(self, source: RowSource, measure: Measure) -> None:
        self.source, self.measure = source, measure
        self.held: Any = source.block if isinstance(source, MemorySource) else None
        if isinstance(self.held, np.ndarray) and self.held.dtype.kind == "f":
            self.held = np.ascontiguousarray(self.held)
        self._shards: list[tuple[int, Shard]] = []
        self._rows_read = 0

    def __reduce__(self) -> Any:
        return FullRows, (self.source, self.measure)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def at_hand(self) -> bool:
        return self.held is not None or isinstance(self.source, Windows)

    def fits(self, executor: Executor) -> bool:
        return self.held is not None or 1.5 * len(self) * self.source.row_bytes <= executor.memory

    def expect(self, executor: Executor, n_rows: int = 0) -> None:
        """Load the rows if they fit, and reading `n_rows` more would make that the cheaper way."""
        if not self.at_hand and self._rows_read + n_rows >= len(self) and self.fits(executor):
            self.hold(executor)

    def hold(self, executor: Executor) -> Block:
        if self.held is None:
            source = self.source
            parts = [source.part(a, b) for a, b in self._stretches(_READ_BYTES)]
            blocks = on_threads(executor, RowSource.read_all, parts)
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
            return self.measure.paired(queries, whose, self.held, which)
        found = np.empty(len(which))
        if isinstance(self.source, Windows):
            for start in range(0, len(which), step := 1 + _WINDOW_VALUES // self.source.shape[1]):
                rows = self.source.take(which[part := slice(start, start + step)])
                found[part] = self.measure.paired(queries, whose[part], rows, np.arange(len(rows)))
            return found
        groups = self._by_stretch(which)
        tasks = (_with_queries(task, queries, whose[pairs]) for pairs, task in groups)
        measured = self._map(executor, partial(_distances, self.measure), tasks)
        for (pairs, _), values in zip(groups, measured, strict=True):
            found[pairs] = values
        return found

    def scan(self, executor: Executor, queries: Block, ask: Query) -> tuple[LoosePairs, int]:
        """Return each shard's answers, and how many pairs had to be compared."""
        self.expect(executor, len(self))
        n_queries, spans = queries.shape[0], self._stretches(_SHARD_BYTES)
        if self.held is None:
            tasks: Any = [(a, self.source.part(a, b), 0, queries) for a, b in spans]
            results = self._map(executor, partial(_scan_stored, self.measure, ask), tasks)
        else:
            if not self._shards:
                self._shards = [(a, Shard(self.held[a:b], self.measure)) for a, b in spans]
            shares = min(-(-2 * executor.threads // len(spans)), -(-n_queries // 64))
            step = min(_BAND, -(-n_queries // shares))
            bands = [(n, queries[n : n + step]) for n in range(0, n_queries, step)]
            tasks = [(*shard, *band) for band in bands for shard in self._shards]
            results = on_threads(executor, partial(_scan, ask), tasks)
        parts, compared, total = [], 0, 0
        with progress.task("Scanning", len(tasks), "pieces") as task:
            for pairs, count in results:
                parts.append(pairs)
                compared += count
                require_room(total := total + len(pairs.rows))
                task.advance()
        return joined(parts), compared

    def _map(
        self, executor: Executor, function: Callable[[Any], Any], tasks: Iterable[Any]
    ) -> Iterator[Any]:
        if self.source.in_memory:
            return on_threads(executor, function, list(tasks))
        return executor.map(function, tasks)

    def _stretch(self, size: int) -> int:
        rows = max(1, size // self.source.row_bytes)
        return read_rows(self.source, 1 << rows.bit_length() - 1)

    def _stretches(self, size: int) -> list[tuple[int, int]]:
        step = self._stretch(size)
        return [(start, min(start + step, len(self))) for start in range(0, len(self), step)]

    def _by_stretch(
        self, rows: np.ndarray
    ) -> list[tuple[np.ndarray, tuple[RowSource, np.ndarray]]]:
        """Group places in `rows` by what must be read for them, so that no chunk is read twice."""
        step, order = self._stretch(_READ_BYTES), np.argsort(rows, kind="stable")
        groups = []
        for places in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            if len(places):
                first, last = rows[places[[0, -1]]].tolist()
                groups.append((places, (self.source.part(first, last + 1), rows[places] - first)))
        self._rows_read += step * len(groups)
        return groups


def _filled(source: RowSource, blocks: Iterator[Any]) -> Block:
    """Join blocks without holding them twice."""
    whole, done = np.empty(0), 0
    for block in blocks:
        values = block.packed if isinstance(block, Bits) else block
        if not done:
            whole = np.empty((len(source), values.shape[1]), values.dtype)
        whole[done : (done := done + len(values))] = values
    return Bits(whole, source.shape[1]) if source.form == "bits" else whole


def _take(task: tuple[RowSource, np.ndarray]) -> Block:
    return task[0].read_all()[task[1]]


def _with_queries(task: tuple[RowSource, np.ndarray], queries: Block, whose: np.ndarray) -> Any:
    used, whose = np.unique(whose, return_inverse=True)
    return queries[used], whose, *task


def _distances(measure: Measure, task: Any) -> np.ndarray:
    queries, whose, part, which = task
    return measure.paired(queries, whose, part.read_all(), which)


def _scan(ask: Query, task: tuple[int, Shard, int, Block]) -> tuple[LoosePairs, int]:
    first_row, shard, first_query, queries = task
    pairs, compared = shard.search(queries, ask)
    return LoosePairs(
        pairs.queries + first_query, pairs.rows + first_row, pairs.distances
    ), compared


def _scan_stored(measure: Measure, ask: Query, task: Any) -> tuple[LoosePairs, int]:
    first_row, part, first_query, queries = task
    return _scan(ask, (first_row, Shard(part.read_all(), measure), first_query, queries))
