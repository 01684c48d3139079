"""Numbered tasks that all need one large object, which each worker is sent only once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from salsa_dr import progress
from salsa_dr.execution.blocks import Pieces
from salsa_dr.execution.executor import Executor
from salsa_dr.storage.checkpoints import Checkpoint

_SLOTS = 64  # for each worker, so that threads finish a round together
_ROUND_SECONDS = 3.0, 60.0  # at first, and at most


@dataclass(frozen=True)
class Tasks:
    """`work(start, stop)` for ranges of `step` out of `count`, which takes a core `seconds` in all.

    `join` turns a list of results into one `storable` result of the same kind. A worker does at
    `most` so many tasks between two joins.
    """

    work: Callable[[int, int], Any]
    count: int
    step: int
    seconds: float
    join: Callable[[list[Any]], Any]
    most: int = 1 << 30

    def run(
        self, executor: Executor, checkpoint: Checkpoint, title: str, unit: str = "rows"
    ) -> Any:
        """Return the joined results. A cut run resumes after its last whole round."""
        workers, results, began = executor.n_workers, [], monotonic()
        pieces = Pieces(partial(_constant, self.work), [0] * (workers * _SLOTS), True)
        pace = self.seconds / workers / self.count
        with (
            executor.load(pieces, self.seconds, keep=False) as loaded,
            progress.task(title, self.count, unit) as task,
        ):

            def one_round() -> tuple[int, Any]:
                nonlocal pace
                start, now = task.done, monotonic()
                # Rounds lengthen, since each ends in a wait and a checkpoint of all before it.
                seconds = min(max(_ROUND_SECONDS[0], (now - began) / 5), _ROUND_SECONDS[1])
                each = max(1, min(self.most, int(seconds / pace / self.step / workers)))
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


def _constant(value: Any, number: int, kept: bool) -> Any:
    return value


def _share(starts: range, workers: int, work: Any, slot: int) -> list[tuple[int, Any]]:
    """Do one slot's tasks. A worker holds a run of slots, and gets every so-manieth task."""
    own = starts[slot % _SLOTS * workers + slot // _SLOTS :: workers * _SLOTS]
    return [(start, work(start, min(start + starts.step, starts.stop))) for start in own]
