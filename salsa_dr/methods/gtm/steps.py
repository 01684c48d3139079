"""GTM's two kinds of pass: an EM step, and a power iteration on the nodes' Hessian blocks."""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from salsa_dr import progress
from salsa_dr.methods.gtm.expectation_kernels import Curvature, Expectation, curvature, expectation
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.mixture import GTMParameters
from salsa_dr.numerics.centered_rows import CenteredRows
from salsa_dr.numerics.cooling import Transitions
from salsa_dr.numerics.tiles import as_table

# Of the columns' mean variance. Without it, a sheet through every row would have no noise at all.
LEAST_VARIANCE = 1e-8


class EMStep(NamedTuple):
    """An EM step's new sheet, with the old sheet's penalised free energy per row and node mass."""

    sheet: GTMParameters
    free_energy: float
    mass: np.ndarray


@dataclass(frozen=True)
class GTMProblem:
    """Rows, a grid, and the precision `alpha` of the prior on the Gaussians' weights."""

    table: CenteredRows
    grid: Grid
    alpha: float

    def em_step(
        self, sheet: GTMParameters, temperature: float, task: progress.Task | None = None
    ) -> EMStep:
        """Make one E-step and one M-step from `sheet`."""
        logits = sheet.logits(self.grid, self.table.frame, temperature)
        back = self.grid.laid_out(logits.frame.dtype, returning=True)
        sums = self.table.sum(partial(expectation, logits, back), task)
        return EMStep(
            self._maximise(sheet, sums), self._free_energy(sheet, temperature, sums), sums.mass
        )

    def log_likelihood(self, sheet: GTMParameters) -> float:
        """Return the mean log-likelihood of the centred, scaled rows. One pass."""
        penalty = self._penalty(sheet.weights) / (2 * self.table.n_rows)
        return penalty - self.em_step(sheet, 1.0).free_energy

    def gain(self, sheet: GTMParameters, step: EMStep) -> float:
        """Return about how much `step` lowered the free energy at least, with no further pass."""
        moves = step.sheet.centres(self.grid) - sheet.centres(self.grid)
        shift = step.mass @ np.einsum("kd,kd->k", moves, moves) / self.table.n_rows
        widening = math.log(step.sheet.variance / sheet.variance)
        return float(shift / (2 * sheet.variance) + self.table.n_features * widening**2 / 4)

    def _penalty(self, weights: np.ndarray) -> float:
        norms = np.einsum("ij,ij->i", weights[:-1], weights[:-1])
        return float(self.alpha * self.grid.stiffness @ norms)

    def _free_energy(self, sheet: GTMParameters, temperature: float, sums: Expectation) -> float:
        table, gap = self.table, self.table.mean - sheet.weights[-1]
        mixing = math.log(self.grid.n_nodes) - math.log(2) * sums.log2_sum / table.n_rows
        shared = (table.spread + gap @ gap) / sheet.variance
        normaliser = table.n_features * math.log(2 * math.pi * sheet.variance)
        penalty = self._penalty(sheet.weights) / table.n_rows
        return float(temperature * mixing + (shared + normaliser + penalty) / 2)

    def _maximise(self, sheet: GTMParameters, sums: Expectation) -> GTMParameters:
        """Solve `(Phi' G Phi + variance A) W = Phi' R' X`, then find the variance around W.

        With the basis and the rows both measured from their means, the bias drops out.
        """
        table, grid, frame = self.table, self.grid, self.table.frame
        basis_sum = grid.contract(sums.mass)
        basis_mean = basis_sum / sums.mass.sum()
        gram = grid.gram(sums.mass) - np.outer(basis_sum, basis_mean)
        gram[np.diag_indices_from(gram)] += sheet.variance * self.alpha * grid.stiffness
        moments = sums.moments[:, : grid.n_functions].T * frame.factor - np.outer(
            basis_sum, frame.shift + table.mean
        )
        weights = np.empty_like(sheet.weights)
        weights[:-1] = cho_solve(cho_factor(gram, check_finite=False), moments, check_finite=False)
        weights[-1] = table.mean - basis_mean @ weights[:-1]
        explained = np.vdot(weights[:-1], moments) + sheet.variance * self._penalty(weights)
        variance = (table.spread - explained / table.n_rows) / table.n_features
        return GTMParameters(weights, max(float(variance), LEAST_VARIANCE))

    def hessian_step(
        self, sheet: GTMParameters, temperature: float, directions: np.ndarray
    ) -> tuple[Transitions, np.ndarray]:
        """Make one power iteration on each node's Hessian block, from its row of `directions`.

        Returns the new directions, and each block's critical temperature
        `lambda_max(sum_n r (1 - r) (x - y)(x - y)') / (variance g)`, approached from below.
        """
        logits = sheet.logits(self.grid, self.table.frame, temperature)
        frame, centres = logits.frame, sheet.centres(self.grid) + logits.frame.shift
        back = self.grid.laid_out(frame.dtype, returning=True)
        table = as_table((directions * frame.factor).T, frame.dtype)
        offsets = as_table(np.einsum("kd,kd->k", centres, directions)[None], frame.dtype)
        sums: Curvature = self.table.sum(partial(curvature, logits, back, table, offsets))
        product = sums.product[:, : len(centres)].T * frame.factor - sums.pull[:, None] * centres
        lengths = np.sqrt(np.einsum("kd,kd->k", product, product))
        moved = (lengths > 1e-20)[:, None]
        directions = np.divide(product, lengths[:, None], out=directions.copy(), where=moved)
        critical = lengths / (sheet.variance * np.maximum(sums.mass, 1e-20))
        return Transitions(critical, sums.mass), directions
