"""Following a job's log until the job ends, and finding out how earlier jobs ended."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from salsa_dr.errors import InputError
from salsa_dr.execution.jobs.script import STATUS_LINE
from salsa_dr.execution.jobs.system import State, System

_TICK = 0.25
# A shared file system may show a log's last lines a little after the job has left the queue.
_TICKS_FOR_LAST_LINES = 12
# NFS may remember for a minute that a file was not there.
_TICKS_FOR_A_FIRST_LOOK = 300


def pauses() -> Iterator[float]:
    """Yield seconds between questions to a batch system: few at first, then sparing it."""
    return (min(1 + asked / 4, 30) for asked in itertools.count())


def follow(system: System, job_id: str, log: Path, show: Callable[[str], None]) -> int:
    """Pass a job's log and changes of state to `show`; return the job's exit status."""
    reader = _Log(log, show)
    state, waits = State("", active=True), pauses()
    while state.active:
        previous, state = state, system.state(job_id)
        if state != previous and state.active and reader.status is None:
            show(f"Job {job_id} is {state.description}.")
        ticks = int(next(waits) / _TICK) if state.active else _TICKS_FOR_LAST_LINES
        # A job that failed may have been dropped before it could begin a log.
        if not (state.active or state.succeeded is False or reader.is_visible()):
            show(f"Job {job_id} has ended. Waiting for its log to appear.")
            ticks = _TICKS_FOR_A_FIRST_LOOK
        for _ in range(ticks):
            ended = reader.read()
            if ended or (reader.status is not None and not state.active):
                waits = pauses()
                break
            time.sleep(_TICK)
    if reader.status is None:
        show(f"Job {job_id} is {state.description}, and left no exit status.")
        return 0 if state.succeeded else 1
    return reader.status


def still_awaited(system: System, job_ids: Sequence[str]) -> list[str]:
    """Return the jobs that have not ended, and refuse to go on unless the others succeeded.

    Batch systems forget a job soon after its end, and then refuse or drop whatever waits for it.
    """
    states = {job_id: system.state(job_id) for job_id in job_ids}
    for job_id, state in states.items():
        if state.active:
            continue
        succeeded = _logged_success(system, job_id) if state.succeeded is None else state.succeeded
        if succeeded is None:
            raise InputError(
                f"Job {job_id} is {state.description}, and no log in {system.config.logs} says "
                f"how it ended. If it succeeded, leave out --after {job_id}."
            )
        if not succeeded:
            raise InputError(
                f"Job {job_id} did not succeed, so a job behind it would never start. Submit its "
                "command again, and give --after the new id."
            )
    return [job_id for job_id, state in states.items() if state.active]


def _logged_success(system: System, job_id: str) -> bool | None:
    for path in system.config.logs.glob(f"*-{job_id}.log"):
        log = _Log(path, show=lambda line: None)
        log.read()
        return log.status == 0
    return None


class _Log:
    def __init__(self, path: Path, show: Callable[[str], None]) -> None:
        self.path, self.show = path, show
        self.position = 0
        self.status: int | None = None

    def is_visible(self) -> bool:
        return self.path.exists()

    def read(self) -> bool:
        """Show the new whole lines, and say whether the job's exit status was among them."""
        if not self.is_visible():
            return False
        ended = False
        # Opening anew makes NFS fetch what another node wrote.
        with self.path.open("rb") as file:
            file.seek(self.position)
            for raw in itertools.takewhile(lambda raw: raw.endswith(b"\n"), file):
                self.position += len(raw)
                line = raw.decode(errors="replace").rstrip()
                self.show(line)
                if match := STATUS_LINE.search(line):
                    self.status, ended = int(match[1]), True
        return ended
