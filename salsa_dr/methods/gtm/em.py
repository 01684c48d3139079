"""The EM algorithm for a GTM at one temperature: one step, and the loop that repeats it."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from salsa_dr import progress
from salsa_dr.methods.gtm.expectation_kernels import Expectation, curvature, expectation
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.model import GTMParameters
from salsa_dr.numerics.centered_rows import CenteredRows
from salsa_dr.numerics.cooling import Transitions
from salsa_dr.numerics.tiles import as_table
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

# As a share of the columns' mean variance. Without it, a map through every row would have no noise.
LEAST_VARIANCE = 1e-8
# EM's steps are too short, so they are lengthened. Beyond 4/3, momentum would make them unstable.
_STRETCH = 1.3
_LONG_PASS_ROWS = 2_000_000  # a pass over more rows reports its own progress


class EMStep(NamedTuple):
    """The new parameters; and of the old ones, the free energy per row and each node's mass."""

    parameters: GTMParameters
    free_energy: float
    mass: np.ndarray


@dataclass(frozen=True)
class GTMProblem:
    """Rows, a grid, and the precision `alpha` of the prior on the basis functions' weights."""

    rows: CenteredRows
    grid: Grid
    alpha: float

    def em_step(
        self, old: GTMParameters, temperature: float, task: progress.Task | None = None
    ) -> EMStep:
        """Make one E-step, which is a pass over the rows, and one M-step."""
        logits = old.logits(self.grid, self.rows.centering, temperature)
        back = self.grid.laid_out(logits.centering.dtype, returning=True)
        # The responsibilities of all nodes for all rows are too many to keep. Only sums of them
        # leave a block.
        sums = self.rows.sum(partial(expectation, logits, back), task)
        return EMStep(self.m_step(old, sums), self._free_energy(old, temperature, sums), sums.mass)

    def m_step(self, old: GTMParameters, sums: Expectation) -> GTMParameters:
        """Solve `(Phi' G Phi + variance A) W = Phi' R' X`, and then find the variance around W.

        Phi is the basis, R the responsibilities, G their sums by node and A the prior's precision.
        The basis and the rows are both measured from their means, so that the bias drops out.
        """
        rows, grid = self.rows, self.grid
        basis_sum = grid.contract(sums.mass)
        basis_mean = basis_sum / sums.mass.sum()
        gram = grid.gram(sums.mass) - np.outer(basis_sum, basis_mean)
        gram[np.diag_indices_from(gram)] += old.noise_variance * self.alpha * grid.stiffness
        by_column = sums.moments[:, : grid.n_functions] * rows.centering.factor[:, None]
        by_column -= np.outer(rows.centering.shift + rows.mean, basis_sum)
        moments = by_column.T  # in the order that LAPACK reads
        weights = np.empty_like(old.weights)
        weights[:-1] = cho_solve(cho_factor(gram, check_finite=False), moments, check_finite=False)
        weights[-1] = rows.mean - basis_mean @ weights[:-1]
        explained = np.vdot(weights[:-1], moments) + old.noise_variance * self._penalty(weights)
        variance = (rows.spread - explained / rows.n_rows) / rows.n_features
        return GTMParameters(weights, max(float(variance), LEAST_VARIANCE))

    def log_likelihood(self, parameters: GTMParameters) -> float:
        """Return the mean log-likelihood of the centred, scaled rows. It takes one pass."""
        penalty = self._penalty(parameters.weights) / (2 * self.rows.n_rows)
        return penalty - self.em_step(parameters, 1.0).free_energy

    def least_gain(self, old: GTMParameters, step: EMStep) -> float:
        """Estimate, without a pass, the least by which `step` has lowered the free energy."""
        moves = step.parameters.centers(self.grid) - old.centers(self.grid)
        shift = step.mass @ np.einsum("kd,kd->k", moves, moves) / self.rows.n_rows
        widening = math.log(step.parameters.noise_variance / old.noise_variance)
        return float(shift / (2 * old.noise_variance) + self.rows.n_features * widening**2 / 4)

    def _penalty(self, weights: np.ndarray) -> float:
        norms = np.einsum("ij,ij->i", weights[:-1], weights[:-1])
        return float(self.alpha * self.grid.stiffness @ norms)

    def _free_energy(self, old: GTMParameters, temperature: float, sums: Expectation) -> float:
        """Return the free energy per row, with the prior's penalty."""
        rows = self.rows
        gap = rows.mean - old.weights[-1]
        mixing = math.log(self.grid.n_nodes) - math.log(2) * sums.log2_sum / rows.n_rows
        shared = (rows.spread + gap @ gap) / old.noise_variance
        normalizer = rows.n_features * math.log(2 * math.pi * old.noise_variance)
        penalty = self._penalty(old.weights) / rows.n_rows
        return float(temperature * mixing + (shared + normalizer + penalty) / 2)

    def hessian_step(
        self, parameters: GTMParameters, temperature: float, directions: np.ndarray
    ) -> tuple[Transitions, np.ndarray]:
        """Make one power iteration on each node's Hessian block, from its row of `directions`.

        Return each node's critical temperature, approached from below, and the new directions.
        With r a node's responsibilities and y its centre, that temperature is
        `lambda_max(sum_n r (1 - r) (x - y)(x - y)') / (variance sum_n r)`.
        """
        logits = parameters.logits(self.grid, self.rows.centering, temperature)
        centering = logits.centering
        centers = parameters.centers(self.grid) + centering.shift
        back = self.grid.laid_out(centering.dtype, returning=True)
        table = as_table((directions * centering.factor).T, centering.dtype)
        offsets = as_table(np.einsum("kd,kd->k", centers, directions)[None], centering.dtype)
        sums = self.rows.sum(partial(curvature, logits, back, table, offsets))
        product = sums.product[:, : len(centers)].T * centering.factor
        product = product - sums.pull[:, None] * centers
        lengths = np.sqrt(np.einsum("kd,kd->k", product, product))
        moved = (lengths > 1e-20)[:, None]
        directions = np.divide(product, lengths[:, None], out=directions.copy(), where=moved)
        critical = lengths / (parameters.noise_variance * np.maximum(sums.mass, 1e-20))
        return Transitions(critical, sums.mass), directions


@storable("Settling", parameters="sheet", momentum_steps="run")
@dataclass(frozen=True)
class EMState:
    """Where EM stands.

    Attributes
    ----------
    parameters : the last M-step's result, whose free energy is at most `free_energy`
    trial : where the next pass starts, which is `parameters` carried further by momentum
    stretched : the weights at the end of the last step, made `_STRETCH` times as long
    momentum_steps : the steps since momentum was last dropped
    """

    parameters: GTMParameters
    trial: GTMParameters
    stretched: np.ndarray | None = None
    free_energy: float = math.inf
    momentum_steps: int = 0
    passes: int = 0
    converged: bool = False
    done: bool = False


@dataclass(frozen=True)
class EMSolver:
    """Runs EM until a pass lowers the free energy by less than `tol` per row and column."""

    tol: float
    max_iter: int
    checkpoint: Checkpoint
    task: progress.Task

    def solve(
        self, problem: GTMProblem, start: GTMParameters, temperature: float, name: str = "em"
    ) -> EMState:
        """Step from `start` until EM has converged. The checkpoint keeps the state as `name`."""

        def step(state: EMState) -> EMState:
            state = self.step(problem, state, temperature)
            self.task.advance(note=f"{problem.rows.n_rows:,} rows at T = {temperature:.3g}")
            return replace(state, done=state.converged or state.passes >= self.max_iter)

        return self.checkpoint.iterate(name, EMState(start, start), step)

    def step(self, problem: GTMProblem, state: EMState, temperature: float) -> EMState:
        """Make one EM step with Nesterov's momentum."""
        is_long = problem.rows.n_rows > _LONG_PASS_ROWS
        with (
            progress.task("  This pass", problem.rows.n_rows) if is_long else nullcontext() as task
        ):
            step = problem.em_step(state.trial, temperature, task)
        fall = state.free_energy - step.free_energy
        passes = state.passes + 1
        if fall < 0 and state.momentum_steps:  # momentum overshot, so go back and drop it
            back = replace(state, trial=state.parameters, stretched=None)
            return replace(back, momentum_steps=0, passes=passes)
        if is_long and passes == 1:  # a second pass is too dear, only to learn that nothing changed
            fall = 2 * problem.least_gain(state.trial, step)
        stretched = state.trial.weights + _STRETCH * (step.parameters.weights - state.trial.weights)
        weights = stretched
        if state.stretched is not None:
            momentum = state.momentum_steps / (state.momentum_steps + 1)
            weights = stretched + momentum * (stretched - state.stretched)
        return EMState(
            step.parameters,
            trial=GTMParameters(weights, step.parameters.noise_variance),
            stretched=stretched,
            free_energy=step.free_energy,
            momentum_steps=state.momentum_steps + 1,
            passes=passes,
            converged=abs(fall) < self.tol * problem.rows.n_features,
        )
