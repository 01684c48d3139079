"""An autoencoder's layers: where their weights lie in one vector, and their forward pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import expit

from salsa_dr.numerics.centers import CenterTable
from salsa_dr.numerics.tiles import Centering, DenseTile, Tile
from salsa_dr.storage.serialization import storable

_Array = TypeVar("_Array", bound=Any)  # NumPy's or torch's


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
        biases = [shape[:1] for shape in matrices]
        return [*biases, *(matrices[: self.depth] if self.tied else matrices)]

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def unflatten(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return views of the vector, in the `shapes`."""
        parts = np.split(weights, np.cumsum(self.sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def layers(self, parts: list[_Array]) -> tuple[list[_Array], list[_Array], tuple[str, ...]]:
        """Return all layers' matrices, biases and activations, from arrays or from tensors."""
        biases, matrices = parts[: 2 * self.depth], parts[2 * self.depth :]
        mirrored = [matrix.T for matrix in matrices[::-1]] if self.tied else []
        hidden = (self.activation,) * (self.depth - 1)
        activations = (*hidden, "sigmoid" if self.sparsity else "identity", *hidden, "identity")
        return matrices + mirrored, biases, activations

    def initial_weights(self, seed: int) -> np.ndarray:
        """Draw Glorot's random weights. A sparse code starts as sparse as it should be."""
        rng = np.random.default_rng(seed)
        weights = np.zeros(sum(self.sizes), np.float32)
        parts = self.unflatten(weights)
        for matrix in parts[2 * self.depth :]:
            matrix[:] = rng.normal(0, math.sqrt(2 / sum(matrix.shape)), matrix.shape)
        if self.sparsity:
            parts[self.depth - 1][:] = math.log(self.sparsity / (1 - self.sparsity))
        return weights


ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.maximum(x, 0) + (np.exp(np.minimum(x, 0)) - 1),
    "tanh": np.tanh,
    "sigmoid": expit,
}


@dataclass(frozen=True)
class DenseLayers:
    """Affine maps, each followed by an activation. A row's result does not depend on others."""

    maps: tuple[CenterTable, ...]
    activations: tuple[str, ...]

    @classmethod
    def of(
        cls,
        weights: list[np.ndarray],
        biases: list[np.ndarray],
        activations: tuple[str, ...],
        centering: Centering | None = None,
    ) -> Self:
        """Lay out (outputs, inputs) matrices, for the tiles of `centering` or for dense float32."""
        dtype = centering.dtype if centering else np.float32
        plain = Centering(np.zeros(0), np.ones(0), "dense", dtype)
        centerings = [centering or plain] + [plain] * (len(weights) - 1)
        maps = map(CenterTable.linear, weights, map(np.negative, biases), centerings)
        return cls(tuple(maps), activations)

    def __call__(self, tile: Tile) -> np.ndarray:
        for affine, activation in zip(self.maps, self.activations, strict=True):
            values = ACTIVATIONS[activation](affine.scores(tile))
            tile = DenseTile(values)
        return values


@storable("Training")
@dataclass(frozen=True)
class TrainingState:
    """The weights and Adam's two means, stacked; the steps and rows so far; each round's error."""

    state: np.ndarray
    steps: int = 0
    rows: int = 0
    errors: tuple[float, ...] = ()
    done: bool = False
