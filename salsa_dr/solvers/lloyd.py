"""Moving free centres to the means of their rows, at one temperature, with momentum."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr import progress
from salsa_dr.solvers.voronoi import Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.values import storable

_STRETCH = 1.3  # a step to the means is too short; beyond 4/3, momentum makes it unstable
_HOPE = 10  # a run is given up if this many more falls like its last would not reach its goal


@storable
@dataclass(frozen=True)
class Clusters:
    """Centres, their rows' mass, and a cost for a row that is no less than theirs."""

    centres: np.ndarray
    mass: np.ndarray
    cost: float


@storable
@dataclass(frozen=True)
class Moving:
    """Where a run stands.

    Attributes
    ----------
    best : the last means
    trial : where the next pass starts, which is those means carried further by momentum
    stretched : the end of the last step, made `_STRETCH` times as long
    run : the steps since momentum was last dropped
    """

    best: Clusters
    trial: np.ndarray
    stretched: np.ndarray | None = None
    run: int = 0
    passes: int = 0
    converged: bool = False
    done: bool = False


def weight_handicaps(mass: np.ndarray, temperature: float) -> np.ndarray:
    """Return the handicaps that weigh each centre's memberships by its share of the mass."""
    return np.asarray(-temperature * np.log(np.maximum(mass / mass.sum(), 1e-30)))


def settle(
    voronoi: Voronoi,
    start: Clusters,
    tol: float,
    max_iter: int,
    checkpoint: Checkpoint,
    task: progress.Task,
    temperature: float = 0.0,
    weighted: bool = False,
    goal: float = math.inf,
) -> Moving:
    """Make passes until one lowers the cost by under `tol` of it, or `goal` is out of reach.

    At a temperature of zero this is Lloyd's algorithm. `weighted` centres have prior weights.
    """

    def step(state: Moving) -> Moving:
        best, passes = state.best, state.passes + 1
        handicaps = weight_handicaps(best.mass, temperature) if weighted else 0.0
        scale = voronoi.floor(temperature or best.cost)
        cells = voronoi.cells(state.trial, scale, temperature, handicaps)
        task.advance()
        fall, spent = best.cost - cells.cost if state.passes else math.inf, passes >= max_iter
        if fall < 0 and state.run:  # momentum overshot
            return Moving(best, best.centres, None, 0, passes, False, spent)
        means = cells.means(state.trial)
        trial = stretched = state.trial + _STRETCH * (means - state.trial)
        if state.stretched is not None:
            trial = stretched + state.run / (state.run + 2) * (stretched - state.stretched)
        converged = fall <= voronoi.floor(tol * max(cells.cost, temperature))
        done = converged or spent or cells.cost - _HOPE * fall > goal
        best = Clusters(means, cells.mass, cells.cost)
        return Moving(best, trial, stretched, state.run + 1, passes, converged, done)

    return checkpoint.iterate("settling", Moving(start, start.centres), step)
