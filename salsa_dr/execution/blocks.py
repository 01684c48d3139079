"""How work is cut into blocks of rows or other partitions, and one process's share of them."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor as Pool
from concurrent.futures import wait
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from time import perf_counter
from typing import Any, Self, TypeAlias

from salsa_dr.execution import tree
from salsa_dr.storage.rows import RowSource, arrays_of

# It is given a block and its first row's number, or a partition and its number.
BlockFunction: TypeAlias = Callable[[Any, int], Any]
Report: TypeAlias = Callable[[int], None]

_FEWEST_ROWS, _MOST_ROWS = 512, 16384
_MOST_DENSE_VALUES = 1 << 22
_WANTED_BLOCKS = 12
_MANY_ROUNDS = 4
_READ_BYTES = 256 << 20


def block_rows(source: RowSource, whole: bool = True) -> int:
    """Return the rows in a block: a power of two that depends on the data's shape alone.

    A `whole` source is cut into enough blocks to share out; a part that one worker has is not.
    """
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
class RowBlocks:
    """The blocks of `step` rows in a source, which begins with block number `first`."""

    source: RowSource
    step: int
    first: int = 0

    def __len__(self) -> int:
        """The rows, by which progress is counted."""
        return len(self.source)

    @property
    def in_memory(self) -> bool:
        return self.source.in_memory

    @property
    def read_together(self) -> int:
        return read_rows(self.source, self.step) // self.step

    def for_worker(self, numbers: range) -> Self:
        """Return what a worker must be sent to have these blocks."""
        start, stop = (min(n * self.step, len(self)) for n in (numbers.start, numbers.stop))
        return replace(self, source=self.source.part(start, stop), first=numbers.start)

    def fetch(self, numbers: range, may_keep: Callable[[int], bool]) -> tuple[list[object], bool]:
        """Return some consecutive blocks, and whether `may_keep` granted their bytes."""
        start = (numbers.start - self.first) * self.step
        rows = self.source.read(start, min(start + len(numbers) * self.step, len(self)))
        kept = may_keep(sum(array.nbytes for array in arrays_of(rows)))
        return [rows[n * self.step : (n + 1) * self.step] for n in range(len(numbers))], kept


@dataclass(frozen=True)
class Partitions:
    """Work that is cut up beforehand, such as tiles of pairs.

    Attributes
    ----------
    make : `make(number, kept)` builds a partition on its worker. Unless the partition will be
        `kept` between passes, it may reuse memory.
    sizes : the bytes that each partition takes if it is kept
    in_memory : whether `make` holds data, which is then sent to each worker outside Dask's graph
    """

    make: Callable[[int, bool], object]
    sizes: list[int]
    in_memory: bool = True

    step, read_together = 1, 1

    def __len__(self) -> int:
        return len(self.sizes)

    def for_worker(self, numbers: range) -> "Partitions":
        """Return what a worker must be sent to make these partitions. A subclass may send less."""
        return self

    def fetch(self, numbers: range, may_keep: Callable[[int], bool]) -> tuple[list[object], bool]:
        kept = may_keep(self.sizes[numbers.start])
        return [self.make(numbers.start, kept)], kept


Work: TypeAlias = RowBlocks | Partitions


@dataclass(frozen=True)
class Assignment:
    """The `numbers` of one process's blocks or partitions, and whether to keep them."""

    work: Work
    numbers: range
    keep: bool

    @classmethod
    def of(cls, work: Work, numbers: range, keep: bool) -> Self:
        return cls(work.for_worker(numbers), numbers, keep)


def share_out(work: Work, weights: list[int]) -> list[range]:
    """Share the numbers of blocks or partitions out in order, in proportion to `weights`.

    The weights are the processes' threads. Each share is rounded up, a large one to whole rounds
    of its threads, so the last may be short or empty. That takes no longer, and such shares join
    into fewer partial sums.
    """
    count, total = -(-len(work) // work.step), sum(weights)
    in_whole_rounds = total * -(-count // total)
    count_with_spares = in_whole_rounds if count >= _MANY_ROUNDS * total else count
    sizes = (-(-count_with_spares * weight // total) for weight in weights)
    edges = [min(reached, count) for reached in accumulate(sizes, initial=0)]
    return [range(start, stop) for start, stop in pairwise(edges)]


class MemoryBudget:
    """The bytes that a process may still spend on keeping blocks."""

    def __init__(self, size: int) -> None:
        self._left = size
        self._lock = threading.Lock()

    def take(self, size: int) -> bool:
        with self._lock:
            if granted := size <= self._left:
                self._left -= size
        return granted


class WorkerBlocks:
    """One process's blocks. Each is read on first use, and kept if the budget allows."""

    def __init__(self, assignment: Assignment, budget: MemoryBudget) -> None:
        self.assignment = assignment
        self._budget = budget
        self._kept: dict[int, object] = {}
        self._spent: list[int] = []

    def release(self) -> None:
        self._kept.clear()
        self._budget.take(-sum(self._spent))
        self._spent.clear()

    def reduce(
        self, function: BlockFunction, pool: Pool, n_threads: int, report: Report
    ) -> tree.TimedPartials:
        """Sum `function(block, first_row)` over the blocks; also return the seconds it took.

        `report` is told, in the calling thread, of the rows done since it was last told.
        """
        began = perf_counter()
        pending = self._groups()[::-1]
        step = self.assignment.work.step
        partials: tree.Partials = {}
        lock = threading.Lock()
        done = reported = 0

        def take_group() -> range | None:
            with lock:
                return pending.pop() if pending else None

        def work() -> None:
            nonlocal done
            try:
                for group in iter(take_group, None):
                    for number, block in zip(group, self._read(group), strict=True):
                        value = function(block, number * step)
                        with lock:
                            tree.insert(partials, (0, number), value)
                            done = min(done + step, len(self.assignment.work))
            finally:  # after an error, the other threads stop too
                with lock:
                    pending.clear()

        futures = [pool.submit(work) for _ in range(min(n_threads, len(pending)))]
        running = set(futures)
        try:
            while running:
                running = wait(futures, timeout=0.25).not_done
                newly_done = done - reported
                report(newly_done)
                reported += newly_done
        finally:
            with lock:
                pending.clear()
        for future in futures:
            future.result()
        return partials, perf_counter() - began

    def _groups(self) -> list[range]:
        """Return the blocks' numbers, with those that are best read at once in one range."""
        groups: list[range] = []
        together = self.assignment.work.read_together
        for number in self.assignment.numbers:
            unread = number not in self._kept and number - 1 not in self._kept
            if groups and unread and number % together:
                groups[-1] = range(groups[-1].start, number + 1)
            else:
                groups.append(range(number, number + 1))
        return groups

    def _read(self, group: range) -> list[object]:
        if group.start in self._kept:
            return [self._kept[group.start]]
        blocks, kept = self.assignment.work.fetch(group, self._may_keep)
        if kept:
            self._kept.update(zip(group, blocks, strict=True))
        return blocks

    def _may_keep(self, size: int) -> bool:
        if granted := self.assignment.keep and self._budget.take(size):
            self._spent.append(size)
        return granted
