"""What the command says on stderr: messages, progress and failures."""

import html
import logging
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from salsa_dr import progress
from salsa_dr.errors import InputError, Interrupted, SalsaError

if TYPE_CHECKING:
    from IPython.display import DisplayHandle

_QUIET_SECONDS = 1.0  # shorter tasks show nothing
_LINE_SECONDS = 10.0


def speaks() -> bool:
    """Tell whether this process writes messages: of several launched together, one does."""
    from salsa_dr.execution.resources import launcher_rank

    return launcher_rank() == 0


def report_failure(error: BaseException) -> int:
    """Say why the command stopped, and return its exit status."""
    if isinstance(error, KeyboardInterrupt | click.Abort):
        cause = error.signal if isinstance(error, Interrupted) else signal.SIGINT
        message = f"Stopped by {cause.name}. Run the same command again to resume."
        status = 128 + cause
    elif isinstance(error, SalsaError):
        message, status = f"Error: {error}", 2 if isinstance(error, InputError) else 1
    elif isinstance(error, OSError) or type(error).__module__ == "botocore.exceptions":
        message, status = f"Error: {error}. Put that right and run the same command again.", 1
    else:
        traceback.print_exception(error)
        return 1
    if speaks():
        click.echo(message, err=True)
    return status


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


class _Lines:
    """Progress as plain lines, for a job's log."""

    def __init__(self) -> None:
        self._times: dict[progress.Task, tuple[float, float]] = {}

    def __call__(self, task: progress.Task) -> None:
        now = time.monotonic()
        began, due = self._times.setdefault(task, (now, now + _QUIET_SECONDS))
        if now >= due or (task.finished and now - began >= _QUIET_SECONDS):
            self._times[task] = began, now + _LINE_SECONDS
            ending = f"done in {now - began:.1f} s" if task.finished else f"{now - began:.0f} s"
            click.echo(f"{task.description}: {_count(task)}, {ending}", err=True)


class _Bars:
    """Progress as bars, for a terminal."""

    def __init__(self, stack: ExitStack) -> None:
        from rich import progress as rich
        from rich.console import Console

        columns = (
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TextColumn("{task.fields[count]}", markup=False),
            rich.TimeElapsedColumn(),
        )
        self._display = rich.Progress(
            *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
        )
        self._bars: dict[progress.Task, rich.TaskID] = {}
        stack.callback(self._display.stop)

    def __call__(self, task: progress.Task) -> None:
        if task not in self._bars:
            self._display.start()
            self._bars[task] = self._display.add_task(task.description, total=task.total, count="")
        self._display.update(self._bars[task], completed=task.done, count=_count(task))
        if task.finished:
            self._display.remove_task(self._bars.pop(task))
            if not self._bars:
                self._display.stop()


class _NotebookBars:
    """Progress as plain HTML bars, which need no notebook extension."""

    def __init__(self) -> None:
        self._display: DisplayHandle | None = None
        self._bars: dict[progress.Task, str] = {}
        self._due = 0.0

    def __call__(self, task: progress.Task) -> None:
        from IPython.display import HTML, display

        share = 1 if task.finished else task.done / task.total if task.total else None
        value = "" if share is None else f' value="{share:.3f}"'
        text = html.escape(f"{task.description}: {_count(task)}")
        self._bars[task] = f"<div><progress{value}></progress> {text}</div>"
        if task.finished or time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            bars = HTML("".join([*self._bars.values()][-8:]))
            self._display = self._display or display(bars, display_id=True)
            self._display.update(bars)


def _listener(stack: ExitStack) -> Callable[[progress.Task], None]:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if hasattr(shell, "kernel"):
        return _NotebookBars()
    return _Bars(stack) if sys.stderr.isatty() else _Lines()


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the progress of the work inside a ``with`` block.

    It appears as bars in a notebook or on a terminal, and else as lines on stderr.

    Examples
    --------
    >>> import numpy as np
    >>> import salsa_dr as sd
    >>> with sd.show_progress():
    ...     pca = sd.PCA().fit(np.eye(5))
    """
    with ExitStack() as stack, progress.listening(_listener(stack)):
        yield


def _count(task: progress.Task) -> str:
    total = f" of {task.total:,}" if task.total is not None else ""
    return f"{task.done:,}{total} {task.unit}" + (f" ({task.note})" if task.note else "")


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's messages, warnings and progress on stderr."""
    log = logging.getLogger("salsa_dr")
    with ExitStack() as stack:
        log.addHandler(handler := _Messages())
        log.setLevel(logging.INFO)
        stack.callback(log.removeHandler, handler)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
        stack.enter_context(show_progress())
        yield
