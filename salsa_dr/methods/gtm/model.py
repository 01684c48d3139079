"""The parameters of a GTM's mixture, and the fitted model that places rows."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.methods.gtm.expectation_kernels import Logits
from salsa_dr.methods.gtm.grid import Grid, ticks
from salsa_dr.methods.gtm.posterior_kernels import fold_constants, lay_out
from salsa_dr.methods.gtm.row_results import GTMPlacer
from salsa_dr.numerics.tiles import Centering, as_table
from salsa_dr.storage.rows import Form
from salsa_dr.storage.serialization import storable

# A step of a fit: its stage, temperature, free energy, noise variance, passes and rows.
HistoryEntry: TypeAlias = tuple[str, float, float, float, int, int]


@storable("Sheet", noise_variance="variance")
@dataclass(frozen=True)
class GTMParameters:
    """What EM learns: a smooth map from the nodes to centres, and the noise around those.

    They describe the centred, scaled rows. The last row of `weights` is the bias.
    """

    weights: np.ndarray
    noise_variance: float

    def centers(self, grid: Grid) -> np.ndarray:
        """Return `basis @ weights + bias`, of shape (n_nodes, n_features)."""
        return grid.expand(self.weights[:-1]) + self.weights[-1]

    def logits(self, grid: Grid, centering: Centering, temperature: float = 1.0) -> Logits:
        """Lay out `-|x - y_k|^2 / (2 variance T)`, less the `|x - bias|^2` that all nodes share."""
        weights, bias = self.weights[:-1], self.weights[-1]
        variance = self.noise_variance * temperature
        centering = centering.precise_for(len(bias), variance)
        sharpness = math.log2(math.e) / variance
        constants = grid.diagonal(weights @ weights.T) / 2
        constants += grid.expand(weights @ (centering.shift + bias))
        return Logits(
            centering,
            table=as_table((weights * (sharpness * centering.factor)).T, centering.dtype),
            constants=fold_constants(-sharpness * constants, grid.shape[-1], centering.dtype),
            outward=grid.laid_out(centering.dtype, returning=False),
        )


def flat_parameters(
    grid: Grid, mean: np.ndarray, spans: np.ndarray, variance: float
) -> GTMParameters:
    """Put the centres on the plane through `mean` whose standard deviations are `spans`."""
    nodes = grid.nodes / np.maximum(grid.nodes.std(axis=0), 1e-300)
    return GTMParameters(np.vstack([grid.contract(nodes) @ spans, mean]), variance)


@storable("GTMModel", parameters="sheet")
@dataclass(frozen=True)
class GTMModel:
    """A fitted GTM. Its `parameters` have no bias, and describe the rows `(x - origin) * scale`.

    `percentiles` are the training rows' log-likelihoods at even ranks from 0 to 100.
    """

    grid: Grid
    origin: np.ndarray
    scale: np.ndarray
    parameters: GTMParameters
    critical_temperature: float
    history: tuple[HistoryEntry, ...]
    passes: int
    converged: bool
    percentiles: np.ndarray

    @property
    def space(self) -> Standardizer:
        return Standardizer(self.origin, self.scale)

    @property
    def log_jacobian(self) -> float:
        """What turns a log-density of scaled rows into one in the data's units."""
        return float(np.log(self.scale).sum())

    def restore(self, positions: np.ndarray) -> np.ndarray:
        """Return the images of positions on the map, in the data's units."""
        return self.space.undo(self.grid.functions_at(positions) @ self.parameters.weights[:-1])

    def placer(self, form: Form, outputs: tuple[str, ...], temperature: float = 1.0) -> GTMPlacer:
        """Above a `temperature` of 1 the posteriors are wider, and likelihoods mean nothing."""
        centering = Centering(self.origin, self.scale, form)
        logits = self.parameters.logits(self.grid, centering, temperature)
        powers = np.arange(4 if "spread" in outputs else 2)
        functions = [ticks(count)[:, None] ** powers for count in self.grid.shape]
        variance = self.parameters.noise_variance
        normalizer = len(self.origin) / 2 * math.log(2 * math.pi * variance)
        return GTMPlacer(
            logits,
            back=lay_out(functions, logits.centering.dtype, returning=True),
            outputs=outputs,
            variance=variance,
            log_scale=self.log_jacobian - normalizer - math.log(self.grid.n_nodes),
            percentiles=self.percentiles,
        )
