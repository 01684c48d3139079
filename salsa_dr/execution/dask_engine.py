"""The Dask engine: one task for each worker process in each pass.

Workers keep their blocks between tasks. The blocks are shared out again whenever a worker leaves
or joins, and since sums follow a fixed tree, the result is the same.
"""

import logging
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import deepcopy
from functools import partial
from pickle import PickleBuffer
from time import monotonic
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, KilledWorker, Worker, get_worker
from distributed.comm import get_address_host
from distributed.protocol import pickle

from salsa_dr.errors import SalsaError
from salsa_dr.execution import tree
from salsa_dr.execution.blas import compute_pool, single_threaded_blas
from salsa_dr.execution.blocks import (
    Assignment,
    BlockFunction,
    MemoryBudget,
    Report,
    Work,
    WorkerBlocks,
    share_out,
)
from salsa_dr.execution.executor import Executor, Item, Pass, Result
from salsa_dr.execution.resources import default_budget
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

PASS_OVERHEAD_SECONDS = 0.02  # what the scheduler adds to a pass
_BRIEF_OVERHEADS = 10  # a longer pass is the cluster's work, however many cores the driver has
_FAN_IN = 8
_MOST_LOSSES = 10  # in a row, in one pass
_ROSTER_SECONDS = 1.0
_ABANDONED_SECONDS = 1800.0
_MOST_SENT_BYTES = 8 << 20  # in a pass, through the scheduler; beyond it workers tell each other
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1PB"}
_GONE = "The Dask scheduler is gone. Run again to resume."
_DYING = "See their logs; if they ran out of memory, lower --memory."


class _Opaque:
    """Hides a value from Dask, which would search it for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Pickled:
    """A value that is pickled once, however many tasks take it, and opened only by a worker."""

    def __init__(self, value: Any) -> None:
        buffers: list[PickleBuffer] = []
        head = pickle.dumps(value, buffer_callback=buffers.append)
        # As arrays, Dask sends them on without a copy.
        self.parts = [np.frombuffer(one, np.uint8) for one in (head, *(b.raw() for b in buffers))]

    @property
    def value(self) -> Any:
        return pickle.loads(self.parts[0], buffers=self.parts[1:])


class _BlocksLost(Exception):
    """A task ran on a worker that does not have its blocks."""


class _WorkerState:
    """What one worker process keeps for us between tasks."""

    def __init__(self, worker: Worker, memory: int | None, sharers: int) -> None:
        self.threads = worker.state.nthreads
        self.pool = compute_pool(self.threads)
        limit = worker.memory_manager.memory_limit  # Dask pauses a worker at 80% of this
        self.budget = MemoryBudget(
            memory if memory is not None else limit // 3 if limit else default_budget(sharers)
        )
        self.shares: dict[str, WorkerBlocks] = {}
        self.used = monotonic()


def _states(worker: Worker) -> dict[str, _WorkerState]:
    states: dict[str, _WorkerState] = vars(worker).setdefault("_salsa_dr", {})
    return states


def _sum(
    owner: str,
    key: str,
    numbers: tuple[int, int],
    budget: tuple[int | None, int],
    *given: _Opaque | _Pickled,
) -> _Opaque:
    """Sum over a worker's blocks. `given` is the function, then the blocks if they are new."""
    worker = get_worker()
    states = _states(worker)
    state = states.get(owner) or states.setdefault(owner, _WorkerState(worker, *budget))
    state.used = monotonic()
    for name, other in list(states.items()):
        if state.used - other.used > _ABANDONED_SECONDS:
            states.pop(name, None)  # its driver was killed; if not, its blocks are read again
    if len(given) > 1:
        _release(owner, key, worker)
        state.shares[key] = WorkerBlocks(given[1].value, state.budget)
    if key not in state.shares or state.shares[key].assignment.numbers != range(*numbers):
        raise _BlocksLost
    with single_threaded_blas():
        share = state.shares[key]
        return _Opaque(share.reduce(given[0].value, state.pool, state.threads, lambda rows: None))


def _merge(*sums: _Opaque) -> _Opaque:
    # Copied, because adding is done in place and Dask may run a task again.
    parts, seconds = zip(*(deepcopy(one.value) for one in sums), strict=True)
    return _Opaque((tree.merge(parts), max(seconds)))


def _release(owner: str, key: str | None, dask_worker: Worker) -> None:
    """Drop the blocks of one `load`, or everything that an executor left on a worker."""
    if state := _states(dask_worker).get(owner):
        if key is None:
            _states(dask_worker).pop(owner).pool.shutdown(wait=False)
        elif share := state.shares.pop(key, None):
            share.release()


def _apply(task: _Pickled) -> object:
    with single_threaded_blas():
        return task.value()


class DaskExecutor(Executor):
    """Runs passes on the workers of a Dask client."""

    engine = "dask"

    def __init__(self, client: Client, threads: int | None = None, memory: int | None = None):
        super().__init__(threads, memory)
        self._client, self._memory, self._name = client, memory, uuid.uuid4().hex
        self._roster: dict[str, int] = {}
        self._roster_time = -float("inf")

    @property
    def n_workers(self) -> int:
        return sum(self._workers().values())

    def for_light_work(self, source: RowSource) -> AbstractContextManager[Executor]:
        """Rows that are in the driver's memory would take longer to send."""
        return nullcontext(self.on_driver if source.in_memory else self)

    def close(self, error: BaseException | None = None) -> None:
        self._tell_workers_to_release(None)
        super().close(error)

    def _workers(self) -> dict[str, int]:
        """Return each worker's threads, as of a moment ago; wait if there is no worker."""
        if monotonic() - self._roster_time > _ROSTER_SECONDS:
            if self._client.status != "running":
                raise SalsaError(_GONE)
            while not (roster := self._client.nthreads()):
                log.info("Waiting for a Dask worker.")
                self._wait(self._task(int))  # a cluster that adapts starts workers only for a task
            self._roster, self._roster_time = dict(sorted(roster.items())), monotonic()
        return self._roster

    def _tell_workers_to_release(self, key: str | None) -> None:
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is gone holds nothing
                self._client.run(_release, self._name, key, on_error="ignore")

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Any:
        return self._task(_apply, _Pickled(partial(function, item)))

    def _task(
        self, function: Callable[..., object], *arguments: object, workers: str | None = None
    ) -> Future:
        with dask.config.set(_NO_SIZE_WARNING):  # its advice is for whoever wrote the task
            return self._client.submit(function, *arguments, pure=False, workers=workers)

    def _wait(self, future: Any) -> Any:
        try:
            return future.result()
        except KilledWorker as error:
            raise SalsaError(f"Dask workers kept dying on one piece of work. {_DYING}") from error
        except CancelledError as error:
            raise SalsaError(_GONE) from error

    def _abandon(self, futures: list[Any], finish: bool) -> None:
        # Cancelling would not stop a task that has begun, and would hide when it ends.
        for future in futures:
            if finish and self._client.status == "running":
                with suppress(CancelledError, OSError):
                    future.exception()
            future.release()

    @contextmanager
    def _hold(self, work: Work, pass_seconds: float, keep: bool) -> Iterator[Pass]:
        here, there = pass_seconds / self.threads, pass_seconds / self.n_workers
        if here < min(there + PASS_OVERHEAD_SECONDS, _BRIEF_OVERHEADS * PASS_OVERHEAD_SECONDS):
            with super()._hold(work, pass_seconds, keep) as run:
                yield run
            return
        key = uuid.uuid4().hex
        try:
            yield partial(self._run, work, keep, key, {})
        finally:
            self._tell_workers_to_release(key)

    def _run(
        self,
        work: Work,
        keep: bool,
        key: str,
        held: dict[str, range],
        function: BlockFunction,
        report: Report,
    ) -> tuple[tree.Partials, float]:
        """Make one pass. `held` says which blocks each worker has, and is kept up to date."""
        pickled = _Pickled(function)
        for _ in range(_MOST_LOSSES):
            workers = self._workers()
            shares = zip(workers, share_out(work, list(workers.values())), strict=True)
            plan = {address: numbers for address, numbers in shares if numbers}
            sums, sharers = [], Counter(map(get_address_host, workers))
            try:
                large = sum(map(len, pickled.parts)) * (len(plan) - 2) > _MOST_SENT_BYTES
                shared = self._scatter(pickled, next(iter(plan))) if large else pickled
                for address, numbers in plan.items():
                    given = [shared]
                    if held.get(address) != numbers:
                        given.append(self._deliver(Assignment.of(work, numbers, keep), address))
                    budget = self._memory, sharers[get_address_host(address)]
                    task = (self._name, key, (numbers.start, numbers.stop), budget, *given)
                    sums.append(self._task(_sum, *task, workers=address))
                outcomes = self._gather(sums, set(plan))
            except (_BlocksLost, KilledWorker, CancelledError) as error:
                if self._client.status != "running":
                    raise SalsaError(_GONE) from error
                self._roster_time = -float("inf")
                held.clear()
                log.warning("A Dask worker was lost. Its blocks will be read again.")
                continue
            held.clear()
            held.update(plan)
            report(len(work))
            parts, seconds = zip(*(outcome.value for outcome in outcomes), strict=True)
            return tree.merge(parts), max(seconds)
        raise SalsaError(f"Dask workers died {_MOST_LOSSES} times in one pass. {_DYING}")

    def _deliver(self, assignment: Assignment, address: str) -> Future | _Pickled:
        """Return what gives a worker its blocks. Rows in memory go outside the task graph."""
        if assignment.work.in_memory:
            return self._scatter(_Opaque(assignment), address)
        return _Pickled(assignment)

    def _scatter(self, value: _Opaque | _Pickled, address: str) -> Future:
        try:
            return self._client.scatter(value, workers=address, hash=False, timeout=5)
        except OSError as error:
            raise _BlocksLost from error

    def _gather(self, sums: list[Future], addresses: set[str]) -> list[_Opaque]:
        """Fetch the workers' sums; neighbours join theirs first where there are many."""
        while len(sums) > _FAN_IN:
            groups = (sums[n : n + _FAN_IN] for n in range(0, len(sums), _FAN_IN))
            sums = [self._task(_merge, *group) for group in groups]
        while True:
            try:
                for future in sums:
                    future.exception(timeout=_ROSTER_SECONDS)
            except TimeoutError:  # a task tied to a dead worker would wait for ever
                if not addresses <= set(self._workers()):
                    raise _BlocksLost from None
            else:  # which raises a task's own error, even if that is a TimeoutError
                return list(self._client.gather(sums))
