"""GTM's model: a smooth sheet of Gaussian centres in the space of the centred, scaled rows."""

import math
from dataclasses import dataclass

import numpy as np

from salsa_dr.methods.gtm.expectation_kernels import Logits
from salsa_dr.methods.gtm.grid import Grid
from salsa_dr.methods.gtm.posterior_kernels import fold_constants
from salsa_dr.numerics.tiles import Centering, as_table
from salsa_dr.storage.serialization import storable


@storable("Sheet")
@dataclass(frozen=True)
class GTMParameters:
    """Centres `basis @ weights[:-1] + weights[-1]`, and the noise variance around each."""

    weights: np.ndarray
    variance: float

    def centres(self, grid: Grid) -> np.ndarray:
        return np.asarray(grid.expand(self.weights[:-1]) + self.weights[-1])

    def logits(self, grid: Grid, frame: Centering, temperature: float = 1.0) -> Logits:
        """Lay out `-|x - y_k|^2 / (2 variance T)`, less the `|x - bias|^2` that nodes share."""
        weights, bias = self.weights[:-1], self.weights[-1]
        frame = frame.precise_for(len(bias), self.variance * temperature)
        sharpness = math.log2(math.e) / (self.variance * temperature)
        constants = grid.diagonal(weights @ weights.T) / 2
        constants += grid.expand(weights @ (frame.shift + bias))
        return Logits(
            frame,
            as_table((weights * (sharpness * frame.factor)).T, frame.dtype),
            fold_constants(-sharpness * constants, grid.shape[-1], frame.dtype),
            grid.laid_out(frame.dtype, returning=False),
        )


def plane(grid: Grid, mean: np.ndarray, spans: np.ndarray, variance: float) -> GTMParameters:
    """Return the flat sheet whose nodes deviate from `mean` by the (L, D) rows of `spans`."""
    nodes = grid.nodes / np.maximum(grid.nodes.std(axis=0), 1e-300)
    return GTMParameters(np.vstack([grid.contract(nodes) @ spans, mean]), variance)
