"""The MPI engine. Every rank computes; rank 0 also drives, and the others follow its orders.

Only main threads call MPI, and they wait by polling. So signals are handled, idle ranks leave
their cores alone, and rank 0 hands out work while its own threads compute.
"""

import os
import socket
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal, NoReturn

from salsa_dr.errors import InputError, Interrupted, SalsaError
from salsa_dr.execution import resources, spreading, tree
from salsa_dr.execution.blocks import (
    Assignment,
    BlockFunction,
    Report,
    Work,
    WorkerBlocks,
    share_out,
)
from salsa_dr.execution.executor import Executor, Item, Pass, Result
from salsa_dr.execution.spreading import PassCost, Process

try:
    from mpi4py import MPI
    from mpi4py.util import pkl5  # arrays travel as buffers, in pieces above 2 GiB
except (ImportError, RuntimeError) as error:
    raise InputError(
        f"MPI is not available ({str(error).splitlines()[0]}). Install the extra 'mpi' "
        "(pip install '.[mpi]'), and load your site's MPI or pip install mpich."
    ) from None

_ORDER, _SUM, _ANSWER = range(3)
_SPIN_SECONDS = 0.002


@dataclass(frozen=True)
class _Failure:
    """An error on its way from a rank to the driver, or back to every rank."""

    error: BaseException


def _attempt(function: Callable[..., Result], *arguments: object) -> Result | _Failure:
    try:
        return function(*arguments)
    except Exception as error:
        if not isinstance(error, SalsaError):
            error.add_note(f"On rank {MPI.COMM_WORLD.rank}:\n{traceback.format_exc()}")
        return _Failure(error)


def _poll(ready: Callable[[], Any]) -> Any:
    """Wait until `ready()` is true: eagerly at first, then with naps that grow with the wait."""
    began = time.perf_counter()
    while not (found := ready()):
        if (waited := time.perf_counter() - began) < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 50, 0.002))
    return found


class MPIExecutor(Executor):
    """Runs passes on the ranks of a communicator. Every rank must make one, and call `lead`."""

    engine = "mpi"

    def __init__(
        self,
        comm: MPI.Intracomm | None = None,
        threads: int | None = None,
        memory: int | None = None,
    ):
        if MPI.COMM_WORLD.size < (tasks := resources.launcher_tasks()):
            if resources.launcher_rank():
                time.sleep(5)  # the first exit ends all tasks, and task 0 has to say why
            raise InputError(
                f"The launcher started {tasks} tasks, but MPI sees a world of "
                f"{MPI.COMM_WORLD.size}, so each would do the whole job. Use the mpiexec of the "
                "MPI that mpi4py loads, or give srun the matching --mpi (see srun --mpi=list)."
            )
        self._comm = pkl5.Intracomm((MPI.COMM_WORLD if comm is None else comm).Dup())
        self._rank, self._size = self._comm.rank, self._comm.size
        node = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        neighbors = node.allgather(cores := resources.allowed_cores())
        node.Free()
        fair = len(cores) // sum(bool(cores & others) for others in neighbors)
        super().__init__(
            threads or max(1, min(fair, resources.core_count())),
            resources.default_budget(len(neighbors)) if memory is None else memory,
        )
        own = Process(self.threads, socket.gethostname(), len(frozenset().union(*neighbors)))
        self._processes: list[Process] = MPI.Intracomm.allgather(self._comm, own)
        self._threads_of = [process.threads for process in self._processes]
        self._shares: dict[int, WorkerBlocks] = {}
        self._keys = count()
        self._leading = False
        self._mid_order = False  # an order was cut short, so the ranks no longer agree
        self._shared_error: BaseException | None = None
        self._sends: list[pkl5.Request] = []
        self._waiting: deque[tuple[Future[object], Any, Any]] = deque()
        self._given: list[dict[int, Future[object]]] = [{} for _ in range(self._size)]
        # An item comes straight from rank 0, and may overtake the end of the `lead` before its own.
        self._running: dict[int, Future[object]] = {}

    @property
    def n_workers(self) -> int:
        return sum(self._threads_of)

    def lead(self, work: Callable[[], Result]) -> Result:
        if self._leading:
            return work()
        self._leading = True
        try:
            outcome: Result | _Failure
            if self._rank:
                outcome = super().lead(self._follow)
            else:
                outcome = _attempt(super().lead, work)
                if self._mid_order:
                    self._abort(
                        outcome.error if isinstance(outcome, _Failure) else SystemExit(outcome)
                    )
                self._drain()
                self._order(self._size, "finish", outcome)
        finally:
            self._leading = False
        if isinstance(outcome, _Failure):
            self._shared_error = outcome.error
            raise outcome.error
        return outcome

    def close(self, error: BaseException | None = None) -> None:
        clean_exit = isinstance(error, SystemExit) and not error.code
        if error not in (None, self._shared_error) and self._size > 1 and not clean_exit:
            self._abort(error)  # the other ranks would wait for this one for ever
        super().close(error)
        self._comm.Free()

    def _abort(self, error: BaseException | None) -> NoReturn:
        status = 1
        if isinstance(error, Interrupted):
            status = 128 + error.signal
        elif isinstance(error, SystemExit):
            status = error.code if isinstance(error.code, int) and error.code else 1
        else:
            traceback.print_exception(error)
        sys.stderr.flush()
        time.sleep(0.2)  # the launcher drops output that it has not yet forwarded
        MPI.COMM_WORLD.Abort(status)
        os._exit(status)

    def _children(self, size: int) -> list[int]:
        """Return this rank's children in the binomial tree of the first `size` ranks."""
        branch = min(self._rank & -self._rank or size, size - self._rank)
        return [self._rank + step for step in tree.doublings(branch)]

    def _send(self, message: object, rank: int, tag: int) -> None:
        self._sends.append(self._comm.isend(message, rank, tag))

    def _flush(self) -> None:
        def sent() -> bool:
            self._sends = [request for request in self._sends if not request.test()[0]]
            return not self._sends

        _poll(sent)

    def _order(self, size: int, name: str, *arguments: object) -> None:
        """Pass an order for the first `size` ranks to this rank's children, who pass it on."""
        for child in reversed(self._children(size)):
            self._send((name, size, *arguments), child, _ORDER)
        self._flush()

    def _follow(self) -> Any:
        running = self._running

        def next_order() -> Any:
            for key in [key for key, future in running.items() if future.done()]:
                self._send((self._rank, key, running.pop(key).result()), 0, _ANSWER)
                self._flush()
            return self._comm.improbe(tag=_ORDER)

        parent = self._rank & self._rank - 1
        while True:
            name, *arguments = _poll(next_order).recv()
            if name == "task":
                running[arguments[0]] = self._pool.submit(_attempt, *arguments[1:])
            elif name == "hold":
                self._shares[arguments[0]] = WorkerBlocks(arguments[1], self._budget)
                self._send(None, 0, _SUM)
                self._flush()
            else:
                size, *arguments = arguments
                self._order(size, name, *arguments)
                if name == "finish":
                    return arguments[0]
                if name == "release":
                    self._shares.pop(arguments[0]).release()
                else:
                    self._send(self._sum(size, arguments[0], arguments[1]), parent, _SUM)
                    self._flush()

    def _sum(
        self, size: int, key: int, function: BlockFunction, report: Report = lambda rows: None
    ) -> Any:
        """Return the partial sums of this rank's subtree and its slowest time, or a failure."""
        outcomes: list[Any] = [
            _attempt(self._shares[key].reduce, function, self._pool, self.threads, report)
        ]
        outcomes += [self._receive(child, _SUM) for child in self._children(size)]
        for outcome in outcomes:
            if isinstance(outcome, _Failure):
                return outcome
        return tree.merge_timed(outcomes)

    def _receive(self, rank: int, tag: int) -> Any:
        return _poll(lambda: self._comm.improbe(rank, tag)).recv()

    @contextmanager
    def _ordering(self) -> Iterator[None]:
        self._drain()
        self._mid_order = True
        yield
        self._mid_order = False

    @contextmanager
    def _hold(self, work: Work, cost: PassCost, keep: bool) -> Iterator[Pass]:
        key = next(self._keys)
        times = spreading.pass_seconds(cost, self._processes, spreading.HOP_SECONDS[self.engine])
        numbers = share_out(work, self._threads_of[: spreading.processes_that_pay(times)])
        size = max(1, sum(map(bool, numbers)))
        own = Assignment.of(work, numbers[0], keep)
        self._shares[key] = WorkerBlocks(own, self._budget)
        with self._ordering():
            for rank in range(1, size):
                self._send(("hold", key, Assignment.of(work, numbers[rank], keep)), rank, _ORDER)
            self._flush()
            for rank in range(1, size):  # no pass may overtake a rank's blocks
                self._receive(rank, _SUM)

        def run(function: BlockFunction, report: Report) -> Any:
            scale = len(work) / len(own.work)  # this rank's progress stands for all
            with self._ordering():
                self._order(size, "sum", key, function)
                outcome = self._sum(size, key, function, lambda rows: report(round(rows * scale)))
            if isinstance(outcome, _Failure):
                raise outcome.error
            return outcome

        try:
            yield run
        finally:
            self._shares.pop(key).release()
            if not self._mid_order:
                self._order(size, "release", key)

    # `map` hands each item to the rank with the least to do.

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        future: Future[Any] = Future()
        self._waiting.append((future, function, item))
        self._deal()
        return future

    def _wait(self, future: Future[Result]) -> Result:
        _poll(lambda: self._deal() and future.done())
        outcome = future.result()
        if isinstance(outcome, _Failure):
            raise outcome.error
        return outcome

    def _abandon(self, futures: list[Future[Result]], finish: bool) -> None:
        begun = [future for future in futures if not future.cancel()]
        if finish and not self._mid_order:
            _poll(lambda: self._deal() and all(future.done() for future in begun))

    def _deal(self) -> Literal[True]:
        """Take in finished answers, and give out waiting items."""
        cut_short, self._mid_order = self._mid_order, True
        while message := self._comm.improbe(tag=_ANSWER):
            rank, key, outcome = message.recv()
            self._given[rank].pop(key).set_result(outcome)
        self._given[0] = {key: f for key, f in self._given[0].items() if not f.done()}
        while self._waiting:
            loads = [len(g) / n for g, n in zip(self._given, self._threads_of, strict=True)]
            if min(loads) >= 2:
                break
            rank, (future, function, item) = loads.index(min(loads)), self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                self._given[rank][key := next(self._keys)] = future
                if rank:
                    self._send(("task", key, function, item), rank, _ORDER)
                else:
                    self._pool.submit(_settle, future, function, item)
        self._sends = [request for request in self._sends if not request.test()[0]]
        self._mid_order = cut_short
        return True

    def _drain(self) -> None:
        """Wait for the items that other ranks still work on."""
        _poll(lambda: self._deal() and not any(self._given[1:]))


def _settle(future: Future[object], function: Callable[[Item], object], item: Item) -> None:
    future.set_result(_attempt(function, item))
