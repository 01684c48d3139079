"""Numbered tasks that all need one large object, which each worker is sent only once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Generic

from salsa_dr import progress
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor, Result
from salsa_dr.storage.checkpoints import Checkpoint

_SLOTS = 64  # for each worker, so that threads finish a round together
_ROUND_SECONDS = 3.0, 60.0  # at first, and at most


@dataclass(frozen=True)
class Tasks(Generic[Result]):
    """`work(start, stop)` for ranges of `step` out of `count`, which takes a core `seconds` in all.

    `join` turns a list of results into one `storable` result of the same kind. A worker does at
    `most` so many tasks between two joins.
    """

    work: Callable[[int, int], Result]
    count: int
    step: int
    seconds: float
    join: Callable[[list[Result]], Result]
    most: int = 1 << 30

    def run(
        self, executor: Executor, checkpoint: Checkpoint, title: str, unit: str = "rows"
    ) -> Result:
        """Return the joined results. A cut run resumes after its last whole round."""
        workers = executor.n_workers
        results = []
        began = monotonic()
        slots = Partitions(partial(_constant, self.work), [0] * (workers * _SLOTS))
        pace = self.seconds / workers / self.count
        with (
            executor.load_partitions(slots, self.seconds, keep=False) as loaded,
            progress.task(title, self.count, unit) as task,
        ):

            def one_round() -> tuple[int, Result]:
                nonlocal pace
                start, now = task.done, monotonic()
                # Rounds lengthen, since each ends in a wait and a checkpoint of all before it.
                seconds = min(max(_ROUND_SECONDS[0], (now - began) / 5), _ROUND_SECONDS[1])
                each = max(1, min(self.most, int(seconds / max(pace, 1e-12) / self.step / workers)))
                stop = min(self.count, start + each * workers * self.step)
                share = partial(_share, range(start, stop, self.step), workers)
                done = dict(executor.map_reduce(share, loaded))
                pace = (monotonic() - now) / (stop - start)
                return stop, self.join([done[first] for first in sorted(done)])

            while task.done < self.count:
                stop, result = checkpoint.remember(f"{title} from {task.done}", one_round)
                results.append(result)
                task.advance(stop - task.done)
        return self.join(results)


def _constant(value: Result, number: int, kept: bool) -> Result:
    return value


def _share(
    starts: range, workers: int, work: Callable[[int, int], Result], slot: int
) -> list[tuple[int, Result]]:
    """Do one slot's tasks. A worker holds a run of slots, and gets every so-manieth task."""
    own = starts[slot % _SLOTS * workers + slot // _SLOTS :: workers * _SLOTS]
    return [(start, work(start, min(start + starts.step, starts.stop))) for start in own]
