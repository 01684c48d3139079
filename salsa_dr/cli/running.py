"""What every computing command shares: the engine's options, signals and reporting."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import click

from salsa_dr.cli.paths import check_outputs
from salsa_dr.cli.reporting import report_failure, reporting, speaks
from salsa_dr.errors import InputError, Interrupted

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


def _stop(number: int, frame: Any) -> None:
    for each in _STOP_SIGNALS:  # a launcher may forward a signal that we already have
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


def _listen() -> None:
    for number in _STOP_SIGNALS:  # under MPI, rank 0 saves and then stops the others
        signal.signal(number, _stop if speaks() else lambda *_: None)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Turn the signals into `Interrupted`, and restore their handlers unless one has come."""

    def signal_again(lost: Any) -> None:
        # Python drops an error that is raised in a finaliser or a callback from C.
        if not isinstance(lost.exc_value, Interrupted):
            return hook(lost)
        threading.Timer(0.05, os.kill, (os.getpid(), lost.exc_value.signal)).start()
        return _listen()

    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    hook, sys.unraisablehook = sys.unraisablehook, signal_again
    _listen()
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            if signal.getsignal(number) is _stop:
                signal.signal(number, handler)


def computing(body: Callable[..., None]) -> Callable[..., None]:
    """Give a command the engine's options, and run its body once, as that engine's driver."""

    @wraps(body)
    def command(
        backend: str | None,
        workers: int | None,
        scheduler: str | None,
        memory: str | None,
        **arguments: Any,
    ) -> None:
        def drive() -> int:
            try:
                with reporting():
                    check_outputs(click.get_current_context())
                    body(**arguments)
            except (Exception, KeyboardInterrupt) as error:
                return report_failure(error)
            return 0

        with _stoppable(), ExitStack() as stack:
            from salsa_dr.execution.selection import using

            engine = _engine(backend, scheduler, stack)
            executor = stack.enter_context(using(engine, workers=workers, memory=memory))
            _listen()  # MPI libraries set handlers of their own as they start
            status = executor.lead(drive)
        click.get_current_context().exit(status)

    options = (
        click.option(
            "--backend",
            type=click.Choice(["threads", "dask", "mpi"]),
            help="The engine.  [default: mpi under mpiexec or srun, dask with --scheduler, "
            "else threads]",
        ),
        click.option(
            "--workers",
            type=click.IntRange(min=1),
            metavar="N",
            help="Threads (of each rank, under MPI), or local Dask workers.  [default: all cores]",
        ),
        click.option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler."),
        click.option(
            "--memory",
            metavar="SIZE",
            help="Rows that each process keeps in memory, such as 8GB; the rest are streamed.",
        ),
    )
    for option in reversed(options):
        option(command)
    return command


def _engine(backend: str | None, scheduler: str | None, stack: ExitStack) -> Any:
    from salsa_dr.execution.resources import launcher_tasks

    tasks = launcher_tasks()
    backend = backend or ("dask" if scheduler else "mpi" if tasks > 1 else "threads")
    if tasks > 1 and backend != "mpi":
        raise InputError(
            f"The launcher started {tasks} tasks, and with the {backend} backend each would do "
            "the whole job. Start one task, or use --backend mpi."
        )
    if scheduler is None:
        return backend
    if backend != "dask":
        raise InputError(f"--scheduler names a Dask scheduler. Leave out --backend {backend}.")
    from salsa_dr.execution.dask_clusters import connect

    return stack.enter_context(connect(scheduler))
