"""EM at one temperature, with momentum."""

import math
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr import progress
from salsa_dr.methods.gtm.mixture import GTMParameters
from salsa_dr.methods.gtm.steps import GTMProblem
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

_STRETCH = 1.3  # EM's steps are too short; beyond 4/3, momentum makes longer ones unstable
_LONG_PASS_ROWS = 2_000_000  # such a pass reports its own progress


@storable("Settling")
@dataclass(frozen=True)
class EMState:
    """Where EM stands.

    Attributes
    ----------
    sheet : the last M-step's result, whose free energy is at most `free_energy`
    trial : where the next pass starts, which is `sheet` carried further by momentum
    stretched : the weights at the end of the last step, made `_STRETCH` times as long
    run : the steps since momentum was last dropped
    """

    sheet: GTMParameters
    trial: GTMParameters
    stretched: np.ndarray | None = None
    free_energy: float = math.inf
    run: int = 0
    passes: int = 0
    converged: bool = False
    done: bool = False


@dataclass(frozen=True)
class EMSolver:
    """Runs EM until a pass lowers the penalised free energy by under `tol` a row and column."""

    tol: float
    max_iter: int
    checkpoint: Checkpoint
    task: progress.Task

    def settle(
        self, problem: GTMProblem, sheet: GTMParameters, temperature: float, name: str = "em"
    ) -> EMState:
        def step(state: EMState) -> EMState:
            state = self.step(problem, state, temperature)
            self.task.advance(note=f"{problem.table.n_rows:,} rows at T = {temperature:.3g}")
            return replace(state, done=state.converged or state.passes >= self.max_iter)

        return self.checkpoint.iterate(name, EMState(sheet, sheet), step)

    def step(self, problem: GTMProblem, state: EMState, temperature: float) -> EMState:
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
        trial, converged = GTMParameters(weights, step.sheet.variance), abs(fall) < least
        return EMState(step.sheet, trial, stretched, step.free_energy, run, passes, converged)
