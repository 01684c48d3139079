"""Progress of long work, passed to whoever listens. Nobody does by default."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(eq=False)
class Task:
    """One stage of a run. `total` is None where it is not known beforehand."""

    description: str
    total: int | None = None
    unit: str = "rows"
    done: int = 0
    note: str = ""
    finished: bool = False

    def advance(self, amount: int = 1, note: str | None = None) -> None:
        """Count work done. Call it from the thread that opened the task."""
        self.done += amount
        if note is not None:
            self.note = note
        _listener.get()(self)


_listener: ContextVar[Callable[[Task], None]] = ContextVar("listener", default=lambda task: None)


@contextmanager
def listening(listener: Callable[[Task], None]) -> Iterator[None]:
    """Call `listener` with each task whenever it starts, advances or finishes."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def task(description: str, total: int | None = None, unit: str = "rows") -> Iterator[Task]:
    """Report one stage of a run."""
    stage = Task(description, total, unit)
    stage.advance(0)
    yield stage
    stage.finished = True
    stage.advance(0)
