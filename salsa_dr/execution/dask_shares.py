"""What runs on a Dask worker: it keeps its share of the blocks, sums over them, and relays passes.

In a relayed pass only one worker gets a task. It calls others directly, along a binomial tree, so
neither the driver nor the scheduler has work that grows with the cluster.
"""

import asyncio
from collections.abc import Sequence
from copy import deepcopy
from pickle import PickleBuffer
from time import monotonic
from types import MethodType
from typing import Any, NamedTuple

import numpy as np
from distributed import Worker, get_worker, secede
from distributed.protocol import pickle, to_serialize
from distributed.utils import sync

from salsa_dr.execution import tree
from salsa_dr.execution.blas import compute_pool, single_threaded_blas
from salsa_dr.execution.blocks import MemoryBudget, WorkerBlocks
from salsa_dr.execution.resources import default_budget

_ABANDONED_SECONDS = 1800.0


class Opaque:
    """Hides a value from Dask, which would search it for keys and collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Pickled:
    """A value that is pickled once, however many tasks take it, and opened only by a worker."""

    def __init__(self, value: Any) -> None:
        buffers: list[PickleBuffer] = []
        head = pickle.dumps(value, buffer_callback=buffers.append)
        # As arrays, Dask sends them on without a copy.
        self.parts = [np.frombuffer(one, np.uint8) for one in (head, *(b.raw() for b in buffers))]

    @property
    def value(self) -> Any:
        return pickle.loads(self.parts[0], buffers=self.parts[1:])


class BlocksLost(Exception):
    """A worker is gone, or does not have its blocks."""


class Share(NamedTuple):
    """The worker at `address` has these `numbers` of the blocks that one `load` gave out."""

    executor: str
    load: str
    address: str
    numbers: range


class _WorkerState:
    """What one worker process keeps for one executor between tasks."""

    def __init__(self, worker: Worker, memory: int | None, sharers: int) -> None:
        self.threads = worker.state.nthreads
        self.pool = compute_pool(self.threads)
        limit = worker.memory_manager.memory_limit  # Dask pauses a worker at 80% of this
        self.budget = MemoryBudget(
            memory if memory is not None else limit // 3 if limit else default_budget(sharers)
        )
        self.blocks: dict[str, WorkerBlocks] = {}
        self.used = monotonic()
        worker.handlers["salsa_dr_relay"] = MethodType(_answer_parent, worker)


def _states(worker: Worker) -> dict[str, _WorkerState]:
    states: dict[str, _WorkerState] = vars(worker).setdefault("_salsa_dr", {})
    return states


def sum_own(about: Opaque, function: Pickled, assignment: Opaque | Pickled | None = None) -> Opaque:
    """The task of one worker. It takes an `assignment` of blocks if they are new to it.

    `about` holds its `Share`, its memory if that was given, and the workers on its machine.
    """
    share, memory, sharers = about.value
    worker = get_worker()
    states = _states(worker)
    for name, state in list(states.items()):
        if monotonic() - state.used > _ABANDONED_SECONDS and name != share.executor:
            states.pop(name, None)  # its driver was killed; if not, its blocks are read again
    if assignment is not None:
        release(share.executor, share.load, worker)
        state = states.get(share.executor) or states.setdefault(
            share.executor, _WorkerState(worker, memory, sharers)
        )
        state.blocks[share.load] = WorkerBlocks(assignment.value, state.budget)
    return Opaque(_reduce(worker, share, function))


def sum_relayed(shares: Opaque, function: Pickled) -> Opaque:
    """The task of the first of some workers, all of which have their blocks."""
    worker = get_worker()
    if len(shares.value) == 1:
        return Opaque(_reduce(worker, shares.value[0], function))
    secede()  # if another worker never answers, this one can still take tasks
    return Opaque(sync(worker.loop, _relay, worker, shares.value, function))


def merge(*sums: Opaque) -> Opaque:
    """The task that joins the sums of others."""
    # Copied, because adding is done in place and Dask may run a task again.
    return Opaque(tree.merge_timed([deepcopy(one.value) for one in sums]))


def release(executor: str, load: str | None, dask_worker: Worker) -> None:
    """Drop the blocks of one `load`, or everything that an executor left on a worker."""
    if state := _states(dask_worker).get(executor):
        if load is None:
            _states(dask_worker).pop(executor).pool.shutdown(wait=False)
        elif blocks := state.blocks.pop(load, None):
            blocks.release()


def apply(task: Pickled) -> object:
    """The task for one item of a `map`."""
    with single_threaded_blas():
        return task.value()


def _reduce(worker: Worker, share: Share, function: Pickled) -> tree.TimedPartials:
    state = _states(worker).get(share.executor)
    blocks = state and state.blocks.get(share.load)
    if not state or not blocks or blocks.assignment.numbers != share.numbers:
        raise BlocksLost
    state.used = monotonic()
    with single_threaded_blas():
        return blocks.reduce(function.value, state.pool, state.threads, lambda rows: None)


async def _relay(worker: Worker, shares: Sequence[Share], function: Pickled) -> tree.TimedPartials:
    """Sum over the first share, which is this worker's, and have its children sum the others."""
    branches = [shares[step : 2 * step] for step in reversed(tree.doublings(len(shares)))]
    calls = [_ask_child(worker, branch, function) for branch in branches]
    own = asyncio.to_thread(_reduce, worker, shares[0], function)
    outcomes = []
    for outcome in reversed(await asyncio.gather(*calls, own, return_exceptions=True)):
        if isinstance(outcome, BaseException):
            raise outcome
        outcomes.append(outcome)
    return tree.merge_timed(outcomes)


async def _ask_child(worker: Worker, shares: Sequence[Share], function: Pickled) -> Any:
    order = to_serialize(Opaque((shares, function)))
    try:
        answer = await worker.rpc(shares[0].address).salsa_dr_relay(order=order)
    except OSError as error:
        raise BlocksLost from error
    if isinstance(answer.value, Exception):
        raise answer.value
    return answer.value


async def _answer_parent(worker: Worker, order: Opaque) -> object:
    """An error goes back as a value, or it could be taken for one of the network."""
    try:
        return to_serialize(Opaque(await _relay(worker, *order.value)))
    except Exception as error:
        return to_serialize(Opaque(error))
