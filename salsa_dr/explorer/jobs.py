"""Work on a thread of its own, which goes on only while somebody waits for it."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Generic, TypeVar

from salsa_dr import progress
from salsa_dr.execution.selection import using
from salsa_dr.explorer.messages import Answer

Result = TypeVar("Result")

PATIENCE_SECONDS = 2.0  # for which a job goes on after the last wait for it
_RELAY_SECONDS = 0.1


class Dropped(Exception):
    """Nobody waits for the job any longer."""


class Job(Generic[Result]):
    """Runs `work`, and stops it at its next report of progress once nobody has waited for a while.

    It computes on this machine's threads, whatever the caller's engine is: the index is local.

    Attributes
    ----------
    future : what the work returns or raises
    task : its latest report of progress
    interim : what it has last given to `publish`
    """

    def __init__(self, work: Callable[[], Result]) -> None:
        self.future: Future[Result] = Future()
        self.task = progress.Task("Working")
        self.interim: Answer = {}
        self._wanted_until = time.monotonic() + PATIENCE_SECONDS
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    @property
    def is_abandoned(self) -> bool:
        return time.monotonic() > self._wanted_until

    @property
    def has_failed(self) -> bool:
        return self.future.done() and self.future.exception() is not None

    def wait(self, seconds: float) -> bool:
        """Keep the job going, and tell whether it has ended within so many seconds."""
        self._wanted_until = time.monotonic() + seconds + PATIENCE_SECONDS
        return bool(wait([self.future], seconds).done)

    def finish_unasked(self) -> None:
        self._wanted_until = math.inf

    def drop(self) -> None:
        self._wanted_until = 0.0

    def result(self) -> Result:
        """Wait for the result, and report the job's progress as the caller's own."""
        while not self.wait(_RELAY_SECONDS):
            task = self.task
            with progress.task(task.description, task.total, task.unit) as relayed:
                while not self.wait(_RELAY_SECONDS) and self.task is task:
                    relayed.advance(task.done - relayed.done)
                relayed.advance(task.done - relayed.done)
        return self.future.result()

    def _run(self, work: Callable[[], Result]) -> None:
        _current.set(self)
        try:
            with progress.listening(self._hear), using("threads"):
                result = work()
        except BaseException as error:
            self.future.set_exception(error)
        else:
            self.future.set_result(result)

    def _hear(self, task: progress.Task) -> None:
        if self.is_abandoned:
            raise Dropped
        self.task = task


_current: ContextVar[Job] = ContextVar("job")


def publish(answer: Answer) -> None:
    """Offer the current job's result so far to those who wait for it."""
    _current.get().interim = answer


class SharedResults(Generic[Result]):
    """Results that are made once, by a job that all who need them wait for.

    Only the `most` that were last used are kept. A failure is not kept.
    """

    def __init__(self, most: int = 256) -> None:
        self._most = most
        self._jobs: OrderedDict[Hashable, Job[Result]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Result]) -> Result:
        while True:
            job = self._job(key, make)
            try:
                return job.result()
            except Dropped:
                if not job.has_failed:  # it is the caller that was dropped
                    raise

    def _job(self, key: Hashable, make: Callable[[], Result]) -> Job[Result]:
        with self._lock:
            if key not in self._jobs or self._jobs[key].has_failed:
                self._jobs[key] = Job(make)
            self._jobs.move_to_end(key)
            if len(self._jobs) > self._most:
                self._jobs.popitem(last=False)
            return self._jobs[key]
