"""A fitted GTM, and how it places rows."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr.methods.gtm.annealing import AnnealingRun
from salsa_dr.methods.gtm.grid import Grid, ticks
from salsa_dr.methods.gtm.mixture import GTMParameters
from salsa_dr.methods.gtm.posterior_kernels import lay_out
from salsa_dr.methods.gtm.row_results import GTMPlacer
from salsa_dr.numerics.tiles import Centering
from salsa_dr.storage.rows import Form
from salsa_dr.storage.serialization import storable


@storable("GTMModel")
@dataclass(frozen=True)
class GTMModel:
    """A sheet with no bias, in the space of the rows `(x - origin) * scale`.

    `percentiles` are the training rows' log-likelihoods at even ranks from 0 to 100.
    """

    grid: Grid
    origin: np.ndarray
    scale: np.ndarray
    sheet: GTMParameters
    critical_temperature: float
    history: tuple[tuple[str, float, float, float, int, int], ...]
    passes: int
    converged: bool
    percentiles: np.ndarray

    @classmethod
    def of(
        cls, grid: Grid, frame: Centering, run: AnnealingRun, critical_temperature: float
    ) -> "GTMModel":
        weights = run.sheet.weights.copy()
        origin = frame.mean + weights[-1] / frame.scale
        weights[-1] = 0
        sheet = GTMParameters(weights, run.sheet.variance)
        record = critical_temperature, run.history, run.passes, run.converged
        return cls(grid, origin, frame.scale, sheet, *record, np.zeros(1))

    @property
    def log_jacobian(self) -> float:
        """What turns a log-density of scaled rows into one in the data's units."""
        return float(np.log(self.scale).sum())

    def in_data_units(self, scaled: np.ndarray) -> np.ndarray:
        return np.asarray(self.origin + scaled / self.scale)

    def placer(self, form: Form, outputs: tuple[str, ...], temperature: float = 1.0) -> GTMPlacer:
        """Above a `temperature` of 1 the posteriors are wider, and likelihoods mean nothing."""
        logits = self.sheet.logits(self.grid, Centering(self.origin, self.scale, form), temperature)
        powers = np.arange(4 if "spread" in outputs else 2)
        functions = [ticks(count)[:, None] ** powers for count in self.grid.shape]
        normaliser = len(self.origin) / 2 * math.log(2 * math.pi * self.sheet.variance)
        return GTMPlacer(
            logits,
            lay_out(functions, logits.frame.dtype, returning=True),
            outputs,
            self.sheet.variance,
            self.log_jacobian - normaliser - math.log(self.grid.n_nodes),
            self.percentiles,
        )
