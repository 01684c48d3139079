"""A trained network's forward pass, which gives a row the same result wherever it stands."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from salsa_dr.numerics.centers import Centres
from salsa_dr.numerics.tiles import Centering, DenseTile, Tile

Array = np.ndarray

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.maximum(x, 0) + (np.exp(np.minimum(x, 0)) - 1),
    "tanh": np.tanh,
    "sigmoid": expit,
}


@dataclass(frozen=True)
class Layers:
    """Affine maps, each followed by an activation."""

    maps: tuple[Centres, ...]
    activations: tuple[str, ...]

    @classmethod
    def of(
        cls,
        weights: tuple[Array, ...],
        biases: tuple[Array, ...],
        activations: tuple[str, ...],
        frame: Centering | None = None,
    ) -> "Layers":
        """Lay out (outputs, inputs) matrices, for the tiles of `frame` or for dense float32."""
        plain = Centering(np.zeros(0), np.ones(0), "dense", frame.dtype if frame else np.float32)
        frames = [frame or plain] + [plain] * (len(weights) - 1)
        maps = map(Centres.linear, weights, map(np.negative, biases), frames)
        return cls(tuple(maps), activations)

    def __call__(self, tile: Tile) -> Array:
        for affine, activation in zip(self.maps, self.activations, strict=True):
            tile = DenseTile(values := ACTIVATIONS[activation](affine.scores(tile)))
        return values
