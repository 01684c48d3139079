"""The Dask engine. A long pass is one task for each worker; a short one is relayed among them.

Workers keep their blocks between tasks. The blocks are shared out again whenever a worker leaves
or joins, and since sums follow a fixed tree, the result is the same.
"""

import logging
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import get_address_host

from salsa_dr.errors import SalsaError
from salsa_dr.execution import dask_shares, spreading, tree
from salsa_dr.execution.blocks import Assignment, BlockFunction, Report, Work, share_out
from salsa_dr.execution.dask_shares import BlocksLost, Opaque, Pickled, Share
from salsa_dr.execution.executor import Executor, Item, Pass, Result
from salsa_dr.execution.spreading import PassCost, Process
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

PASS_OVERHEAD_SECONDS = 0.01  # what the scheduler adds to a pass
# A longer pass is the cluster's work, however many cores the driver has.
_BRIEF_SECONDS = 0.2
# A longer pass is one task for each worker, so that the scheduler knows that they are busy.
_MOST_RELAYED_SECONDS = 5.0
_FAN_IN = 8
_MOST_LOSSES = 10  # in a row, in one pass
_ROSTER_SECONDS = 1.0
_MOST_SENT_BYTES = 8 << 20  # in a pass, through the scheduler; beyond it workers tell each other
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1PB"}
_GONE = "The Dask scheduler is gone. Run again to resume."
_DYING = "See their logs; if they ran out of memory, lower --memory."


@dataclass
class _Load:
    """Work that is given out, the shares that workers hold, and how long its last pass took."""

    work: Work
    cost: PassCost
    keep: bool
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    held: list[Share] = field(default_factory=list)
    addresses: set[str] = field(default_factory=set)  # of all that have ever held a share
    seconds: float = 0.0


class DaskExecutor(Executor):
    """Runs passes on the workers of a Dask client."""

    engine = "dask"

    def __init__(self, client: Client, threads: int | None = None, memory: int | None = None):
        super().__init__(threads, memory)
        self._client, self._memory, self._name = client, memory, uuid.uuid4().hex
        self._roster: dict[str, int] = {}
        self._roster_time = -float("inf")
        self._host_cores: dict[str, int] = {}

    @property
    def n_workers(self) -> int:
        return sum(self._workers().values())

    def for_light_work(self, source: RowSource) -> AbstractContextManager[Executor]:
        """Rows that are in the driver's memory would take longer to send."""
        return nullcontext(self.on_driver if source.in_memory else self)

    def close(self, error: BaseException | None = None) -> None:
        self._release(None, None)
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

    def _pass_seconds(self, cost: PassCost, workers: dict[str, int]) -> list[float]:
        """Return the time of a pass on the first worker, on the first two, and so on."""
        hosts = {address: get_address_host(address) for address in workers}
        if new := {host: one for one, host in hosts.items() if host not in self._host_cores}:
            counts = self._client.run(os.cpu_count, workers=[*new.values()], on_error="ignore")
            self._host_cores |= {host: counts.get(one) or workers[one] for host, one in new.items()}
        processes = [
            Process(workers[address], host, self._host_cores[host])
            for address, host in hosts.items()
        ]
        return spreading.pass_seconds(cost, processes, spreading.HOP_SECONDS[self.engine])

    def _release(self, load: str | None, addresses: list[str] | None) -> None:
        """Have some workers drop the blocks of one load; or with None, have all drop everything."""
        if self._client.status == "running":
            with suppress(OSError):  # a cluster that is gone holds nothing
                release = dask_shares.release
                self._client.run(release, self._name, load, workers=addresses, on_error="ignore")

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Any:
        return self._task(dask_shares.apply, Pickled(partial(function, item)))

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
    def _hold(self, work: Work, cost: PassCost, keep: bool) -> Iterator[Pass]:
        there = min(self._pass_seconds(cost, self._workers())) + PASS_OVERHEAD_SECONDS
        there += 2 * cost.message_bytes / spreading.BYTES_A_SECOND
        if cost.seconds / self.threads < min(there, _BRIEF_SECONDS):
            with super()._hold(work, cost, keep) as run:
                yield run
            return
        load = _Load(work, cost, keep)
        try:
            yield partial(self._run, load)
        finally:
            self._release(load.name, [*load.addresses & set(self._roster)])

    def _run(self, load: _Load, function: BlockFunction, report: Report) -> tree.TimedPartials:
        """Make one pass, and begin it again if a worker is lost."""
        pickled = Pickled(function)
        for _ in range(_MOST_LOSSES):
            shares = self._shares(load)
            load.addresses |= (addresses := {share.address for share in shares})
            try:
                if shares == load.held and load.seconds < _MOST_RELAYED_SECONDS:
                    relay = dask_shares.sum_relayed, Opaque(shares), pickled
                    sums = [self._task(*relay, workers=shares[0].address)]
                else:
                    sums = self._task_for_each(load, shares, pickled)
                outcomes = self._gather(sums, addresses)
            except (BlocksLost, KilledWorker, CancelledError) as error:
                if self._client.status != "running":
                    raise SalsaError(_GONE) from error
                self._roster_time = -float("inf")
                load.held = []
                log.warning("A Dask worker was lost. Its blocks will be read again.")
                continue
            report(len(load.work))
            partials, load.seconds = tree.merge_timed(outcome.value for outcome in outcomes)
            load.held = shares
            return partials, load.seconds
        raise SalsaError(f"Dask workers died {_MOST_LOSSES} times in one pass. {_DYING}")

    def _shares(self, load: _Load) -> list[Share]:
        """Share the blocks out among as many of the present workers as pay."""
        workers = self._workers()
        count = spreading.processes_that_pay(self._pass_seconds(load.cost, workers))
        ranges = share_out(load.work, [*workers.values()][:count])
        shares = map(partial(Share, self._name, load.name), workers, ranges)
        return [share for share in shares if share.numbers]

    def _task_for_each(self, load: _Load, shares: list[Share], function: Pickled) -> list[Future]:
        """Give each worker a task, with its blocks if they are new to it."""
        is_large = sum(map(len, function.parts)) * (len(shares) - 2) > _MOST_SENT_BYTES
        given = self._scatter(function, shares[0].address) if is_large else function
        sharers, held = Counter(map(get_address_host, self._roster)), set(load.held)
        sums = []
        for share in shares:
            about = Opaque((share, self._memory, sharers[get_address_host(share.address)]))
            blocks = None if share in held else self._deliver(load, share)
            task = dask_shares.sum_own, about, given, blocks
            sums.append(self._task(*task, workers=share.address))
        return sums

    def _deliver(self, load: _Load, share: Share) -> Future | Pickled:
        """Return what gives a worker its blocks. Rows in memory go outside the task graph."""
        assignment = Assignment.of(load.work, share.numbers, load.keep)
        if assignment.work.in_memory:
            return self._scatter(Opaque(assignment), share.address)
        return Pickled(assignment)

    def _scatter(self, value: Opaque | Pickled, address: str) -> Future:
        try:
            return self._client.scatter(value, workers=address, hash=False, timeout=5)
        except OSError as error:
            raise BlocksLost from error

    def _gather(self, sums: list[Future], addresses: set[str]) -> list[Opaque]:
        """Fetch the workers' sums; neighbours join theirs first where there are many."""
        while len(sums) > _FAN_IN:
            groups = (sums[n : n + _FAN_IN] for n in range(0, len(sums), _FAN_IN))
            sums = [self._task(dask_shares.merge, *group) for group in groups]
        while True:
            try:
                for future in sums:
                    future.exception(timeout=_ROSTER_SECONDS)
            except TimeoutError:  # a task tied to a dead worker would wait for ever
                if not addresses <= set(self._workers()):
                    raise BlocksLost from None
            else:  # which raises a task's own error, even if that is a TimeoutError
                return list(self._client.gather(sums))
