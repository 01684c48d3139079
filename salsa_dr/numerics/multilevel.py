"""The force layout of a large graph, begun on coarser graphs where steps are cheap (Walshaw).

The exaggeration falls slowly, from the coarsest graph to the finest, so that the map's regions
settle before its detail does.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import orthogonal_procrustes

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.numerics.coarsening import Coarser, coarsen
from salsa_dr.numerics.force_layout import Forces, LayoutStage, relax
from salsa_dr.storage.checkpoints import Checkpoint

_COARSEST = 40_000  # points at most
_LARGEST_GROUPS = 30  # points on average; a graph of a few hubs has no useful coarser form
_OPENING_SHARE, _SETTLING_SHARE = 0.8, 0.04  # of the steps
_ROOM = {1: 1.0, 2: 0.3, 3: 0.5}  # a map is helped to open to this times the root of its points
_JITTER = 0.003  # of the map's size, to part the members of a group
_MOST_JITTER = 0.1


@dataclass(frozen=True)
class Schedule:
    """How many steps are taken on all levels together, and how their exaggeration falls."""

    n_steps: int
    early_exaggeration: float
    exaggeration: float = 1.0
    rate: float = 1.0

    def stages(self, n_levels: int, size: float) -> list[list[LayoutStage]]:
        """Return the stages of each level, the coarsest first."""
        shares = np.arange(n_levels, 0, -1)  # a coarser level is cheaper, and takes more steps
        opening = (_OPENING_SHARE * self.n_steps * shares / shares.sum()).astype(int).tolist()
        settling = int(_SETTLING_SHARE * self.n_steps)
        rest = self.n_steps - sum(opening) - settling
        falling = np.geomspace(self.early_exaggeration, self.exaggeration, n_levels + 1)
        stage = partial(LayoutStage, rate=self.rate, open_to=size)
        levels = [
            [stage(opening[level], falling[level], momentum=0.95, until=falling[level + 1])]
            for level in range(n_levels)
        ]
        levels[-1].append(stage(rest, self.exaggeration, momentum=0.9))
        levels[-1].append(stage(settling, self.exaggeration, momentum=0.7, open_to=0.0))
        return levels


def lay_out(
    start: Callable[[np.ndarray], np.ndarray],
    forces: Forces,
    schedule: Schedule,
    *,
    title: str,
    seed: int,
    executor: Executor,
    checkpoint: Checkpoint,
) -> np.ndarray:
    """Return the layout of a graph, turned to face the way that its start does.

    `start` gives first coordinates, with a standard deviation near 1, for the numbers of points.
    """
    n_points = forces.graph.shape[0]
    masses = np.ones(n_points, np.float32) if forces.masses is None else forces.masses
    levels = [Coarser(forces.graph, masses, groups=np.arange(0))]
    representatives = np.arange(n_points)
    while _COARSEST < len(representatives) < levels[-1].graph.nnz:
        coarser = coarsen(levels[-1].graph, levels[-1].masses)
        if len(coarser.masses) * _LARGEST_GROUPS < len(representatives):
            break
        levels.append(coarser)
        representatives = representatives[np.unique(coarser.groups, return_index=True)[1]]
        del coarser  # each level is freed once it is laid out

    points = first = start(representatives)
    n_axes, done = points.shape[1], 0
    size = _ROOM[n_axes] * math.pow(n_points, 1 / max(2, n_axes))
    rng = np.random.default_rng(seed)
    with progress.task(title, schedule.n_steps, "steps") as task:

        def report(steps: int) -> None:
            task.advance(done + steps - task.done)

        for stages in schedule.stages(len(levels), size):
            graph, masses, groups = levels.pop()
            level = replace(forces, graph=graph, masses=masses)
            work = partial(relax, points, level, stages, executor, checkpoint=checkpoint)
            points = checkpoint.remember(f"level {len(levels)}", partial(work, report=report))
            done += sum(stage.n_steps for stage in stages)
            if levels:
                jitter = min(_JITTER * points.std(), _MOST_JITTER)
                points = points[groups] + rng.normal(0, jitter, (len(groups), n_axes))
    points = points - points.mean(axis=0, dtype=np.float64)
    return np.asarray(points @ orthogonal_procrustes(points[representatives], first)[0])
