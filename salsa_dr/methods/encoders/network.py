"""An autoencoder's layers, and where each one's weights lie in the vector of them all."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from salsa_dr.storage.serialization import storable


@storable("Design")
@dataclass(frozen=True)
class Architecture:
    """The encoder's `widths`, from the rows' to the code's. The decoder mirrors them."""

    widths: tuple[int, ...]
    activation: str
    tied: bool
    sparsity: float | None
    sparsity_weight: float

    @property
    def depth(self) -> int:
        return len(self.widths) - 1

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Every layer's biases, then the (outputs, inputs) matrices; if `tied`, the encoder's."""
        matrices = [(b, a) for a, b in pairwise(self.widths + self.widths[-2::-1])]
        return [*(shape[:1] for shape in matrices), *matrices[: self.depth * (2 - self.tied)]]

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def cut(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return views of the vector, in the `shapes`."""
        parts = np.split(weights, np.cumsum(self.sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def layers(self, parts: list[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...], tuple[str, ...]]:
        """Return all layers' matrices, biases and activations, from arrays or from tensors."""
        biases, matrices = parts[: 2 * self.depth], parts[2 * self.depth :]
        mirrored = [matrix.T for matrix in matrices[::-1]] if self.tied else []
        hidden = (self.activation,) * (self.depth - 1)
        activations = (*hidden, "sigmoid" if self.sparsity else "identity", *hidden, "identity")
        return (*matrices, *mirrored), tuple(biases), activations

    def start(self, seed: int) -> np.ndarray:
        """Draw Glorot's random weights. A sparse code starts as sparse as it should be."""
        weights, rng = np.zeros(sum(self.sizes), np.float32), np.random.default_rng(seed)
        parts = self.cut(weights)
        for matrix in parts[2 * self.depth :]:
            matrix[:] = rng.normal(0, math.sqrt(2 / sum(matrix.shape)), matrix.shape)
        if self.sparsity:
            parts[self.depth - 1][:] = math.log(self.sparsity / (1 - self.sparsity))
        return weights


@storable("Training")
@dataclass(frozen=True)
class TrainingState:
    """The weights and Adam's two means, stacked; the steps and rows so far; each round's error."""

    state: np.ndarray
    steps: int = 0
    rows: int = 0
    errors: tuple[float, ...] = ()
    done: bool = False
