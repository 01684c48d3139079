"""How rows are cut into blocks, and one process's share of them."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor as Pool
from concurrent.futures import wait
from dataclasses import dataclass
from itertools import pairwise
from time import perf_counter
from typing import Any, TypeAlias

from salsa_dr.execution import tree
from salsa_dr.storage.rows import Block, RowSource, arrays_of

BlockFunction: TypeAlias = Callable[[Block, int], Any]

_FEWEST_ROWS, _MOST_ROWS = 512, 16384
_MOST_DENSE_VALUES = 1 << 22
_WANTED_BLOCKS = 12
_READ_BYTES = 256 << 20


class Pieces(RowSource):
    """Work that is cut up beforehand, such as tiles of pairs. Each piece is a block by itself.

    `make(number, kept)` builds a piece on its worker, to which it is sent once. `sizes` are the
    bytes that each piece takes if it is kept between passes.
    """

    form, row_bytes = "dense", 1

    def __init__(self, make: Callable[[int, bool], Any], sizes: list[int], in_memory: bool) -> None:
        self.make, self.sizes, self.in_memory, self.shape = make, sizes, in_memory, (len(sizes), 1)

    def read(self, start: int, stop: int) -> Any:
        return [self.make(number, False) for number in range(start, stop)]

    def part(self, start: int, stop: int) -> RowSource:
        return self


def block_rows(source: RowSource, whole: bool = True) -> int:
    """Return the rows in a block: a power of two that depends on the data's shape alone.

    A `whole` source is cut into enough blocks to share out; a part that one worker has is not.
    """
    if isinstance(source, Pieces):
        return 1
    n_rows, n_features = source.shape
    # A block's sums grow with the columns, so wide rows that are cheap need more to pay for them.
    fewest = max(_FEWEST_ROWS, 0 if source.form == "dense" else n_features)
    rows = min(max(n_rows // _WANTED_BLOCKS, fewest), _MOST_ROWS) if whole else _MOST_ROWS
    if source.form == "dense":
        rows = min(rows, _MOST_DENSE_VALUES // n_features)
    return 1 << max(rows, 16).bit_length() - 1


def read_rows(source: RowSource, rows: int) -> int:
    """Return a multiple of `rows` to read at once, so that a large chunk is decoded only once."""
    return rows * max(1, min(source.chunk_rows, _READ_BYTES // source.row_bytes) // rows)


@dataclass(frozen=True)
class BlockRange:
    """Consecutive blocks of `rows` rows, a source of just those, and whether to keep them."""

    source: RowSource
    numbers: range
    rows: int
    keep: bool


def spans(source: RowSource, weights: list[int]) -> list[range]:
    """Share a source's block numbers out in order, in proportion to `weights`."""
    n_blocks, reached, edges = -(-len(source) // block_rows(source)), 0, [0]
    for weight in weights:
        reached += weight
        edges.append(-(-n_blocks * reached // sum(weights)))
    return [range(start, stop) for start, stop in pairwise(edges)]


def cut(source: RowSource, numbers: range, keep: bool) -> BlockRange:
    rows = block_rows(source)
    start, stop = (min(n * rows, len(source)) for n in (numbers.start, numbers.stop))
    return BlockRange(source.part(start, stop), numbers, rows, keep)


class MemoryBudget:
    """The bytes that a process may still spend on keeping blocks."""

    def __init__(self, size: int) -> None:
        self._left, self._lock = size, threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if granted := size <= self._left:
                self._left -= size
        return granted

    def give_back(self, size: int) -> None:
        self.take(-size)


class WorkerBlocks:
    """One process's blocks. Each is read on first use, and kept if the budget allows."""

    def __init__(self, span: BlockRange, budget: MemoryBudget) -> None:
        self.span, self._budget = span, budget
        self._kept: dict[int, Block] = {}
        self._spent: list[int] = []
        self._together = read_rows(span.source, span.rows) // span.rows

    def release(self) -> None:
        self._kept.clear()
        self._budget.give_back(sum(self._spent))
        self._spent.clear()

    def reduce(
        self, function: BlockFunction, pool: Pool, n_threads: int, report: Callable[[int], None]
    ) -> tuple[tree.Partials, float]:
        """Sum `function(block, first_row)` over the share; also return the seconds it took.

        `report` is told, in the calling thread, of the rows done since it was last told.
        """
        began, pending = perf_counter(), self._groups()[::-1]
        partials: tree.Partials = {}
        lock, done, reported = threading.Lock(), [0], 0

        def work() -> None:
            try:
                while True:
                    with lock:
                        if not pending:
                            return
                        group = pending.pop()
                    for number, block in zip(group, self._read(group), strict=True):
                        value = function(block, number * self.span.rows)
                        with lock:
                            tree.insert(partials, (0, number), value)
                            done[0] += 1 if self.span.rows == 1 else block.shape[0]
            except BaseException:
                with lock:
                    pending.clear()
                raise

        futures = [pool.submit(work) for _ in range(min(n_threads, len(pending)))]
        try:
            while True:
                running = wait(futures, timeout=0.25).not_done
                report((rows := done[0]) - reported)
                reported = rows
                if not running:
                    break
        finally:
            with lock:
                pending.clear()
        for future in futures:
            future.result()
        return partials, perf_counter() - began

    def _groups(self) -> list[range]:
        groups: list[range] = []
        for number in self.span.numbers:
            unread = number not in self._kept and number - 1 not in self._kept
            if groups and unread and number % self._together:
                groups[-1] = range(groups[-1].start, number + 1)
            else:
                groups.append(range(number, number + 1))
        return groups

    def _read(self, group: range) -> list[Block]:
        if group.start in self._kept:
            return [self._kept[group.start]]
        source, rows = self.span.source, self.span.rows
        if isinstance(source, Pieces):
            size = source.sizes[group.start]
            if not (self.span.keep and self._budget.take(size)):
                return [source.make(group.start, False)]
            self._spent.append(size)
            return [self._kept.setdefault(group.start, source.make(group.start, True))]
        start = (group.start - self.span.numbers.start) * rows
        read = source.read(start, min(start + len(group) * rows, len(source)))
        blocks = [read[n * rows : (n + 1) * rows] for n in range(len(group))]
        size = sum(array.nbytes for array in arrays_of(read))
        if self.span.keep and self._budget.take(size):
            self._spent.append(size)
            self._kept.update(zip(group, blocks, strict=True))
        return blocks
