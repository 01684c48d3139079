"""The Dask engine: one task for each worker process in each pass.

Workers keep their blocks between tasks. The blocks are shared out again whenever a worker leaves
or joins, and since sums follow a fixed tree, the result is the same.
"""

import logging
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from time import monotonic
from typing import Any

from distributed import Client, KilledWorker, get_worker

from salsa_dr.errors import SalsaError
from salsa_dr.execution import tree
from salsa_dr.execution.blas import single_threaded_blas
from salsa_dr.execution.blocks import BlockFunction, Budget, Share, Span, cut, spans
from salsa_dr.execution.executor import Executor, Item, Pass, Report, Result
from salsa_dr.execution.resources import default_budget
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

PASS_OVERHEAD_SECONDS = 0.02  # what the scheduler adds to a pass
_FAN_IN = 8
_MOST_LOSSES = 10  # in a row, in one pass
_ROSTER_SECONDS = 1.0
_ABANDONED_SECONDS = 1800.0


class _Sealed:
    """Hides a value from Dask, which would search it for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Lost(Exception):
    """A task ran on a worker that does not have its blocks."""


class _Home:
    """What one worker process keeps for us between tasks."""

    def __init__(self, worker: Any, memory: int | None) -> None:
        self.threads = worker.state.nthreads
        self.pool = ThreadPoolExecutor(self.threads, "salsa-dr")
        limit = worker.memory_manager.memory_limit  # Dask pauses a worker at 80% of this
        self.budget = Budget(
            memory if memory is not None else limit // 3 if limit else default_budget()
        )
        self.shares: dict[str, Share] = {}
        self.used = monotonic()


def _homes(worker: Any) -> dict[str, _Home]:
    homes: dict[str, _Home] = vars(worker).setdefault("_salsa_dr", {})
    return homes


def _sum(owner: str, key: str, numbers: tuple[int, int], memory: int | None, *given: Any) -> Any:
    """Sum over a worker's blocks. `given` is the function, then the blocks if they are new."""
    worker = get_worker()
    homes = _homes(worker)
    home = homes.get(owner) or homes.setdefault(owner, _Home(worker, memory))
    home.used = monotonic()
    for other in [name for name, one in homes.items() if home.used - one.used > _ABANDONED_SECONDS]:
        del homes[other]  # its driver was killed; if not, its blocks are read again
    if len(given) > 1:
        _release(owner, key, worker)
        home.shares[key] = Share(given[1].value, home.budget)
    if key not in home.shares or home.shares[key].span.numbers != range(*numbers):
        raise _Lost
    with single_threaded_blas():
        share = home.shares[key]
        return _Sealed(share.reduce(given[0].value, home.pool, home.threads, lambda rows: None))


def _merge(*sums: _Sealed) -> _Sealed:
    # Copied, because adding is done in place and Dask may run a task again.
    parts, seconds = zip(*(deepcopy(one.value) for one in sums), strict=True)
    return _Sealed((tree.merge(parts), max(seconds)))


def _release(owner: str, key: str | None, dask_worker: Any) -> None:
    """Drop the blocks of one `load`, or everything that an executor left on a worker."""
    if home := _homes(dask_worker).get(owner):
        if key is None:
            _homes(dask_worker).pop(owner).pool.shutdown(wait=False)
        elif share := home.shares.pop(key, None):
            share.release()


def _apply(task: _Sealed) -> Any:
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

    def close(self, error: BaseException | None = None) -> None:
        self._tell_workers_to_release(None)
        super().close(error)

    def _workers(self) -> dict[str, int]:
        """Return each worker's threads, as of a moment ago; wait if there is no worker."""
        if monotonic() - self._roster_time > _ROSTER_SECONDS:
            while not (roster := self._client.nthreads()):
                log.info("Waiting for a Dask worker.")
                self._client.wait_for_workers(1)
            self._roster, self._roster_time = dict(sorted(roster.items())), monotonic()
        return self._roster

    def _tell_workers_to_release(self, key: str | None) -> None:
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is gone holds nothing
                self._client.run(_release, self._name, key, on_error="ignore")

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Any:
        return self._client.submit(_apply, _Sealed(partial(function, item)), pure=False)

    @contextmanager
    def _hold(self, source: RowSource, pass_seconds: float, keep: bool) -> Iterator[Pass]:
        here = pass_seconds / self.threads
        if here < pass_seconds / self.n_workers + PASS_OVERHEAD_SECONDS:
            with self._hold_here(source, keep) as run:
                yield run
            return
        key = uuid.uuid4().hex
        try:
            yield partial(self._run, source, keep, key, {})
        finally:
            self._tell_workers_to_release(key)

    def _run(
        self,
        source: RowSource,
        keep: bool,
        key: str,
        held: dict[str, range],
        function: BlockFunction,
        report: Report,
    ) -> Any:
        """Make one pass. `held` says which blocks each worker has, and is kept up to date."""
        for _ in range(_MOST_LOSSES):
            workers = self._workers()
            shares = zip(workers, spans(source, list(workers.values())), strict=True)
            plan = {address: numbers for address, numbers in shares if numbers}
            sums = []
            try:
                for address, numbers in plan.items():
                    given = [_Sealed(function)]
                    if held.get(address) != numbers:
                        given.append(self._deliver(cut(source, numbers, keep), address))
                    task = (self._name, key, (numbers.start, numbers.stop), self._memory, *given)
                    sums.append(self._client.submit(_sum, *task, workers=address, pure=False))
                outcomes = self._gather(sums, set(plan))
            except (_Lost, KilledWorker, CancelledError) as error:
                if self._client.status != "running":
                    raise SalsaError("The Dask scheduler is gone. Run again to resume.") from error
                self._roster_time = -float("inf")
                held.clear()
                log.warning("A Dask worker was lost. Its blocks will be read again.")
                continue
            held.clear()
            held.update(plan)
            report(len(source))
            parts, seconds = zip(*(outcome.value for outcome in outcomes), strict=True)
            return tree.merge(parts), max(seconds)
        raise SalsaError(
            f"Dask workers died {_MOST_LOSSES} times in one pass. See their logs; if they ran out "
            "of memory, lower --memory."
        )

    def _deliver(self, span: Span, address: str) -> Any:
        """Return what gives a worker its blocks. Rows in memory go outside the task graph."""
        if not span.source.in_memory:
            return _Sealed(span)
        try:
            return self._client.scatter(_Sealed(span), workers=address, hash=False, timeout=5)
        except (OSError, TimeoutError) as error:
            raise _Lost from error

    def _gather(self, sums: list[Any], addresses: set[str]) -> list[_Sealed]:
        """Fetch the workers' sums; neighbours join theirs first where there are many."""
        while len(sums) > _FAN_IN:
            groups = (sums[n : n + _FAN_IN] for n in range(0, len(sums), _FAN_IN))
            sums = [self._client.submit(_merge, *group, pure=False) for group in groups]
        while True:
            try:
                for future in sums:
                    future.exception(timeout=_ROSTER_SECONDS)
                return list(self._client.gather(sums))
            except TimeoutError:  # a task tied to a dead worker would wait for ever
                if not addresses <= set(self._workers()):
                    raise _Lost from None
