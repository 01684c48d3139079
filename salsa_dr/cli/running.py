"""What every computing command shares: the engine's options, signals and reporting."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import TYPE_CHECKING

import click

from salsa_dr.cli import options
from salsa_dr.cli.reporting import report_failure, reporting, speaks
from salsa_dr.errors import STOP_SIGNALS, InputError, Interrupted
from salsa_dr.io.endings import PICTURES, STRUCTURE_FILES, TABLES

if TYPE_CHECKING:
    from distributed import Client

    from salsa_dr.execution.executor import Executor

# The names of the parameters that say what to write, and of those that may name a file to read.
_OUTPUTS = ("output", "outputs", "predictions", "save", "members", "scaffolds")
_PERHAPS_FILES = ("y", "near")


def _stop(number: int, frame: object) -> None:
    for each in STOP_SIGNALS:  # a launcher may forward a signal that we already have
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


def _listen() -> None:
    for number in STOP_SIGNALS:  # under MPI, rank 0 saves and then stops the others
        signal.signal(number, _stop if speaks() else lambda *_: None)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Turn the signals into `Interrupted`, and restore their handlers unless one has come."""

    def signal_again(lost: "sys.UnraisableHookArgs") -> None:
        # Python drops an error that is raised in a finaliser or a callback from C.
        if not isinstance(lost.exc_value, Interrupted):
            return hook(lost)
        threading.Timer(0.05, os.kill, (os.getpid(), lost.exc_value.signal)).start()
        return _listen()

    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    hook, sys.unraisablehook = sys.unraisablehook, signal_again
    _listen()
    try:
        yield
    finally:
        sys.unraisablehook = hook
        for number, handler in handlers.items():
            if signal.getsignal(number) is _stop:
                signal.signal(number, handler)


_add_engine_options = options.together(
    options.choice(
        "--backend",
        "threads dask mpi",
        "The engine.  [default: mpi under mpiexec or srun, dask with --scheduler, else threads]",
    ),
    options.count(
        "--workers",
        "Threads (of each rank, under MPI), or local Dask workers.  [default: all cores]",
    ),
    options.value("--scheduler", "ADDRESS", "A running Dask scheduler."),
    options.value(
        "--memory",
        "SIZE",
        "Rows that each process keeps in memory, such as 8GB; the rest are streamed.",
    ),
)


def computing(body: options.Body) -> options.Body:
    """Give a command the engine's options, and run its body once, as that engine's driver."""

    @wraps(body)
    def command(
        backend: str | None,
        workers: int | None,
        scheduler: str | None,
        memory: str | None,
        **arguments: object,
    ) -> None:
        context = click.get_current_context()

        def drive() -> int:
            try:
                with reporting():
                    check_outputs(context)
                    body(**arguments)
            except (Exception, KeyboardInterrupt) as error:
                return report_failure(error)
            return 0

        with _stoppable(), ExitStack() as stack:
            from salsa_dr.execution.selection import using

            engine: str | Client = _backend(backend, scheduler)
            if scheduler:
                from salsa_dr.execution.dask_clusters import connect

                engine = stack.enter_context(connect(scheduler))
            context.obj = stack.enter_context(using(engine, workers=workers, memory=memory))
            _listen()  # MPI libraries set handlers of their own as they start
            status = command_executor().lead(drive)
        context.exit(status)

    return _add_engine_options(command)


def command_executor() -> "Executor":
    """Return the executor whose driver is running the command's body."""
    return click.get_current_context().obj


def _backend(backend: str | None, scheduler: str | None) -> str:
    """Return the backend that the options and the launcher call for, unless they disagree."""
    from salsa_dr.execution.resources import launcher_tasks

    tasks = launcher_tasks()
    backend = backend or ("dask" if scheduler else "mpi" if tasks > 1 else "threads")
    if tasks > 1 and backend != "mpi":
        raise InputError(
            f"The launcher started {tasks} tasks, and with the {backend} backend each would do "
            "the whole job. Start one task, or use --backend mpi."
        )
    if scheduler and backend != "dask":
        raise InputError(f"--scheduler names a Dask scheduler. Leave out --backend {backend}.")
    return backend


def inputs_of(context: click.Context) -> list[str]:
    """Return the paths that a command was given to read."""
    return _values(
        context, (one.name for one in context.command.params if one.type is options.INPUT)
    )


def check_outputs(context: click.Context) -> None:
    """Refuse a command's outputs before any work, if they are inputs or may not be replaced."""
    from salsa_dr.storage import outputs

    written = _values(context, _OUTPUTS)
    outputs.require_apart(written, [inputs_of(context), _values(context, _PERHAPS_FILES)])
    for path in written:
        if path.lower().endswith(PICTURES):
            outputs.require_writable(path, context.params["overwrite"], outputs.PICTURE)
        elif path.lower().endswith((*TABLES, *STRUCTURE_FILES)):
            outputs.require_writable(path, context.params["overwrite"], outputs.FILE)


def _values(context: click.Context, names: Iterable[str | None]) -> list[str]:
    values = (context.params.get(name or "") or () for name in names)
    return [one for value in values for one in ([value] if isinstance(value, str) else value)]
