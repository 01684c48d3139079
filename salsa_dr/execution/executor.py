"""The one way to run a pass. This base class is also the threads engine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

from salsa_dr.execution import tree
from salsa_dr.execution.blas import compute_pool, single_threaded_blas
from salsa_dr.execution.blocks import (
    Assignment,
    BlockFunction,
    MemoryBudget,
    Partitions,
    Report,
    RowBlocks,
    Work,
    WorkerBlocks,
    block_rows,
    share_out,
)
from salsa_dr.execution.resources import core_count, default_budget
from salsa_dr.execution.spreading import PassCost
from salsa_dr.storage.rows import RowSource

Item = TypeVar("Item")
Result = TypeVar("Result")
Pass: TypeAlias = Callable[[BlockFunction, Report], tree.TimedPartials]


@dataclass
class Usage:
    """Where an executor's time went. Compute is the slowest worker's; the rest is overhead."""

    passes: int = 0
    compute_seconds: float = 0.0
    communication_seconds: float = 0.0


@dataclass(frozen=True)
class Loaded:
    """Partitions that the workers hold, ready for passes."""

    _run: Pass = field(repr=False)


@dataclass(frozen=True)
class LoadedRows(Loaded):
    """Rows that the workers hold, ready for passes."""

    source: RowSource


class Executor:
    """Runs passes over blocks of rows, on this process's threads.

    Parameters
    ----------
    threads : int, optional
        Compute threads in this process. By default, one for each core.
    memory : int, optional
        Bytes of blocks that this process may keep; the rest are read again in each pass.
    """

    engine = "threads"

    def __init__(self, threads: int | None = None, memory: int | None = None) -> None:
        self.threads = threads or core_count()
        self.usage = Usage()
        self.memory = default_budget() if memory is None else memory
        self._budget = MemoryBudget(self.memory)
        self._pool = compute_pool(self.threads)

    @property
    def n_workers(self) -> int:
        """The compute threads of all processes together."""
        return self.threads

    def lead(self, work: Callable[[], Result]) -> Result:
        """Run `work` once, as the driver, and give every caller its result or its error.

        Everything that uses the executor or writes a file belongs inside. Calls may be nested.
        """
        with single_threaded_blas():
            return work()

    @contextmanager
    def load(
        self,
        source: RowSource,
        pass_seconds: float = float("inf"),
        keep: bool = True,
        message_bytes: int = 0,
    ) -> Iterator[LoadedRows]:
        """Give each worker its blocks of `source`, to read once and keep within its budget.

        `pass_seconds` is about what one core needs for a pass, and `message_bytes` is the size of
        its function. By them, an engine uses only as many workers as pay, or the driver alone.
        For a single pass, say `keep=False`.
        """
        cost = PassCost(pass_seconds, message_bytes)
        with self._hold(RowBlocks(source, block_rows(source)), cost, keep) as run:
            yield LoadedRows(run, source)

    @contextmanager
    def load_partitions(
        self,
        partitions: Partitions,
        pass_seconds: float = float("inf"),
        keep: bool = True,
        message_bytes: int = 0,
    ) -> Iterator[Loaded]:
        """Load work that is not rows. A pass over it calls `function(partition, number)`."""
        with self._hold(partitions, PassCost(pass_seconds, message_bytes), keep) as run:
            yield Loaded(run)

    def sum_partitions(
        self,
        function: Callable[[int], Result],
        count: int,
        seconds: float = float("inf"),
        in_memory: bool = True,
    ) -> Result:
        """Return the sum of `function(number)` for `count` numbers. It goes to each worker once.

        Lists add up to one list, in order. `seconds` is about what one core needs for them all.
        """
        partitions = Partitions(partial(_call_with_number, function), [0] * count, in_memory)
        with self.load_partitions(partitions, seconds, keep=False) as loaded:
            total: Result = self.map_reduce(_itself, loaded)
        return total

    def map_reduce(
        self, function: BlockFunction, rows: Loaded, report: Report = lambda rows: None
    ) -> Any:
        """Return the sum of `function(block, first_row)` over all blocks, in `tree`'s order.

        The function must return new objects, which may be added to in place. `report` is told
        of rows as they are done.
        """
        began = perf_counter()
        partials, computing = rows._run(function, report)
        self._account(began, computing)
        self.usage.passes += 1
        return tree.total(partials)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each item, in order, taking only a few items ahead.

        An error is raised only when no item is under way: it might write where the caller tidies.
        """
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(self._submit(function, item))
                while len(running) >= self._look_ahead() or (running and running[0].done()):
                    yield self._await(running)
            while running:
                yield self._await(running)
        except BaseException as error:
            self._abandon(list(running), finish=isinstance(error, Exception))
            raise

    def stream(
        self,
        produce: Callable[[Item], Iterable[Result]],
        items: Iterable[Item],
        consume: Callable[[Result], None],
    ) -> Iterator[None]:
        """Give `consume` all that `produce(item)` yields, and yield once for each item done.

        Threads call `consume` side by side, which saves a copy; other engines, on the driver.
        """
        if self.on_driver is self:
            yield from self.map(partial(_pass_on, produce, consume), items)
            return
        for results in self.map(partial(_listed, produce), items):
            for result in results:
                consume(result)
            yield

    @cached_property
    def on_driver(self) -> "Executor":
        """The executor of the driver's own threads, for work on what only its memory holds."""
        return self if self.engine == "threads" else Executor(self.threads, self.memory)

    def for_light_work(self, source: RowSource) -> AbstractContextManager["Executor"]:
        """Return the executor for work on `source` that costs about as much as copying its rows."""
        return nullcontext(self)

    def close(self, error: BaseException | None = None) -> None:
        """Stop the engine; `error` is what ended the work, if anything did."""
        self._pool.shutdown(wait=not isinstance(error, KeyboardInterrupt), cancel_futures=True)

    def _look_ahead(self) -> int:
        return 3 * self.n_workers

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        return self._pool.submit(function, item)

    def _wait(self, future: Future[Result]) -> Result:
        return future.result()

    def _abandon(self, futures: list[Future[Result]], finish: bool) -> None:
        """Drop items that have not begun; with `finish`, wait for those that have."""
        begun = [future for future in futures if not future.cancel()]
        if finish:
            wait(begun)

    def _await(self, running: deque[Future[Result]]) -> Result:
        began = perf_counter()
        result = self._wait(running[0])
        running.popleft()
        self.usage.compute_seconds += perf_counter() - began
        return result

    def _account(self, began: float, computing: float) -> None:
        self.usage.compute_seconds += computing
        self.usage.communication_seconds += max(0.0, perf_counter() - began - computing)

    @contextmanager
    def _hold(self, work: Work, cost: PassCost, keep: bool) -> Iterator[Pass]:
        """Give the workers their blocks, and yield what makes a pass over them."""
        (numbers,) = share_out(work, [1])
        blocks = WorkerBlocks(Assignment.of(work, numbers, keep), self._budget)
        try:
            yield lambda function, report: blocks.reduce(function, self._pool, self.threads, report)
        finally:
            blocks.release()


def _call_with_number(function: Callable[[int], Result], number: int, kept: bool) -> Result:
    return function(number)


def _itself(partition: Result, number: int) -> Result:
    return partition


def _listed(produce: Callable[[Item], Iterable[Result]], item: Item) -> list[Result]:
    return list(produce(item))


def _pass_on(
    produce: Callable[[Item], Iterable[Result]], consume: Callable[[Result], None], item: Item
) -> None:
    for result in produce(item):
        consume(result)
