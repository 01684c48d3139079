"""Following a job's log until the job ends."""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from salsa_dr.execution.jobs.script import STATUS_LINE
from salsa_dr.execution.jobs.system import State, System

_TICK = 0.25
# A shared file system may show a log's last lines a little after the job has left the queue.
_TICKS_FOR_LAST_LINES = 12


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
        for _ in range(int(next(waits) / _TICK) if state.active else _TICKS_FOR_LAST_LINES):
            ended = reader.read()
            if ended or (reader.status is not None and not state.active):
                waits = pauses()
                break
            time.sleep(_TICK)
    if reader.status is None:
        show(f"Job {job_id} is {state.description}, and left no exit status.")
        return 1
    return reader.status


class _Log:
    def __init__(self, path: Path, show: Callable[[str], None]) -> None:
        self.path, self.show = path, show
        self.position = 0
        self.status: int | None = None

    def read(self) -> bool:
        """Show the new whole lines, and say whether the job's exit status was among them."""
        if not self.path.exists():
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
