"""EM at one temperature, with momentum."""

import math
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr import progress
from salsa_dr.solvers.topographic.gtm_steps import Problem
from salsa_dr.solvers.topographic.sheet import Sheet
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.values import storable

_STRETCH = 1.3  # EM's steps are too short; beyond 4/3, momentum makes longer ones unstable
_LONG_PASS_ROWS = 2_000_000  # such a pass reports its own progress


@storable("Settling")
@dataclass(frozen=True)
class Settling:
    """Where EM stands.

    Attributes
    ----------
    sheet : the last M-step's result, whose free energy is at most `free_energy`
    trial : where the next pass starts, which is `sheet` carried further by momentum
    stretched : the weights at the end of the last step, made `_STRETCH` times as long
    run : the steps since momentum was last dropped
    """

    sheet: Sheet
    trial: Sheet
    stretched: np.ndarray | None = None
    free_energy: float = math.inf
    run: int = 0
    passes: int = 0
    converged: bool = False
    done: bool = False


@dataclass(frozen=True)
class Settler:
    """Runs EM until a pass lowers the penalised free energy by under `tol` a row and column."""

    tol: float
    max_iter: int
    checkpoint: Checkpoint
    task: progress.Task

    def settle(
        self, problem: Problem, sheet: Sheet, temperature: float, name: str = "em"
    ) -> Settling:
        def step(state: Settling) -> Settling:
            state = self.step(problem, state, temperature)
            self.task.advance(note=f"{problem.table.n_rows:,} rows at T = {temperature:.3g}")
            return replace(state, done=state.converged or state.passes >= self.max_iter)

        return self.checkpoint.iterate(name, Settling(sheet, sheet), step)

    def step(self, problem: Problem, state: Settling, temperature: float) -> Settling:
        """Make one pass. Momentum that raised the free energy is undone."""
        n_rows, least = problem.table.n_rows, self.tol * problem.table.n_features
        if long := n_rows > _LONG_PASS_ROWS:
            with progress.task("  This pass", n_rows) as task:
                step = problem.em_step(state.trial, temperature, task)
        else:
            step = problem.em_step(state.trial, temperature)
        fall, passes = state.free_energy - step.free_energy, state.passes + 1
        if fall < 0 and state.run:
            return replace(state, trial=state.sheet, stretched=None, run=0, passes=passes)
        if long and passes == 1:  # too dear to repeat just to learn that it changed nothing
            fall = 2 * problem.gain(state.trial, step)
        stretched = state.trial.weights + _STRETCH * (step.sheet.weights - state.trial.weights)
        weights, run = stretched, state.run + 1
        if state.stretched is not None:
            weights = stretched + (run - 1) / run * (stretched - state.stretched)
        trial, converged = Sheet(weights, step.sheet.variance), abs(fall) < least
        return Settling(step.sheet, trial, stretched, step.free_energy, run, passes, converged)
