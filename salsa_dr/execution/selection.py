"""Which engine runs the work."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import core_count

_current: ContextVar[Executor | None] = ContextVar("executor", default=None)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _current.set(None))  # its threads stay behind


@contextmanager
def using(
    engine: object = "threads", *, workers: int | None = None, memory: int | str | None = None
) -> Iterator[Executor]:
    """Run the work inside a ``with`` block on an engine. Every engine gives the same bits.

    Parameters
    ----------
    engine : {"threads", "dask", "mpi"}, Dask Client or mpi4py communicator, default="threads"
        "dask" starts worker processes on this machine. Under MPI every rank runs the block.
    workers : int, default=None
        Threads in this process (in each rank, under MPI); for "dask", worker processes.
        By default the cores are shared out.
    memory : int or str, default=None
        Bytes of rows that each process may keep, such as "8GB". Rows beyond it are read again in
        each pass. By default, half of the machine's memory (a third of a Dask worker's limit).

    Yields
    ------
    Executor
        The engine. Its `n_workers` counts the compute threads of all processes.

    Examples
    --------
    >>> with using("threads", workers=2) as executor:
    ...     executor.n_workers
    2
    """
    if workers is not None and not (isinstance(workers, Integral) and workers >= 1):
        raise InputError(f"workers must be a whole number of at least 1, not {workers!r}.")
    with ExitStack() as stack:
        executor = _start(engine, workers and int(workers), parse_memory(memory), stack)
        stack.push(lambda kind, error, traceback: executor.close(error))
        stack.callback(_current.reset, _current.set(executor))
        yield executor


@contextmanager
def current_executor(data: object = None) -> Iterator[Executor]:
    """Give the executor of the enclosing `using`, else of an active Dask client, else threads.

    A Dask collection that is persisted on a cluster brings that cluster's client with it.
    """
    if (executor := _current.get()) is not None:
        yield executor
        return
    with using(_active_client(data) or "threads") as executor:
        yield executor


def _active_client(data: object) -> Any:
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    try:
        distributed.get_worker()
    except ValueError:
        try:
            held = distributed.futures_of(data) if hasattr(data, "__dask_graph__") else ()
            client = held[0].client if held else distributed.default_client()
        except ValueError:
            return None
        # A client that failed to start stays Dask's default until it is collected.
        return client if _is_usable(client) else None
    return None  # inside a task, waiting for other tasks could deadlock


def _is_usable(client: Any) -> bool:
    """Tell whether a Dask client can be waited for: an asynchronous one returns coroutines."""
    return client.status == "running" and not client.asynchronous


def _start(engine: Any, workers: int | None, memory: int | None, stack: ExitStack) -> Executor:
    library = type(engine).__module__.partition(".")[0]
    name = engine if isinstance(engine, str) else None
    if name == "threads":
        return Executor(workers, memory)
    if name == "mpi" or library == "mpi4py":
        from salsa_dr.execution.mpi_engine import MPIExecutor

        return MPIExecutor(None if name else engine, workers, memory)
    if name == "dask" or hasattr(engine, "scheduler_info"):
        from salsa_dr.execution.dask_clusters import client_of, local_client
        from salsa_dr.execution.dask_engine import DaskExecutor

        if name:
            engine = stack.enter_context(local_client(workers or core_count()))
        elif not hasattr(engine, "submit"):  # a cluster
            engine = stack.enter_context(client_of(engine))
        if not _is_usable(engine):
            raise InputError("The Dask client is closed or asynchronous. Give an ordinary one.")
        return DaskExecutor(engine, workers, memory)
    raise InputError(
        f"{engine!r} is not an engine. Give 'threads', 'dask', 'mpi', a Dask Client or an mpi4py "
        "communicator."
    )


def parse_memory(size: int | str | None) -> int | None:
    if not isinstance(size, str):
        return size
    from dask.utils import parse_bytes

    try:
        return parse_bytes(size)
    except ValueError:
        raise InputError(f"{size!r} is not an amount of memory. Write it like 8GB.") from None
