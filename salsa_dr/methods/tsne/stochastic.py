"""What SNE and t-SNE share: the perplexity, the start, and placing new rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from salsa_dr import old_parameters as declare
from salsa_dr.errors import InputError
from salsa_dr.methods.base import neighbor_embedding
from salsa_dr.methods.base.neighbor_embedding import Estimate, NeighborEmbedding, require_more_rows
from salsa_dr.methods.tsne.probabilities import PLACING_NEIGHBORS, among_neighbors
from salsa_dr.neighbors.pivot_mds import principal_coordinates
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.storage.rows import Block
from salsa_dr.storage.serialization import storable

PERPLEXITY = 30
_JITTER = 0.01  # of the start's spread, so that no two points begin together

PARAMETERS = neighbor_embedding.PARAMETERS | {
    "n_components": declare.whole("The map's dimensions.", 1, 3),
    "perplexity": declare.number(
        f"About how many neighbours a row has.  [default: {PERPLEXITY}, or less for few rows]",
        "above 0",
        lambda value: value > 0,
        optional=True,
    ),
    "init": declare.either(
        declare.choice("The start.", "pca", "random"),
        "an array of coordinates",
        lambda value: not isinstance(value, str) and np.ndim(value) == 2,
    ),
}


@storable("StochasticLayout")
@dataclass(frozen=True)
class StochasticLayout:
    coordinates: np.ndarray
    divergence: float
    perplexity: float
    n_iter: int
    converged: bool | None = None


class StochasticEmbedding(NeighborEmbedding):
    """A method that matches each row's probabilities of picking the others as its neighbour."""

    perplexity: float | None
    init: Any

    def _require_size(self, n_rows: int) -> None:
        require_more_rows("perplexity", self.perplexity, n_rows)

    def _perplexity(self, n_points: int) -> float:
        """A very few points all attract each other: else pairs of them would merge."""
        others = n_points - 1
        default = min(PERPLEXITY, max(others / 3, 0.9 * min(others, 5), 1))
        given = self.perplexity
        return float(default if given is None or given > others else given)

    def _start(self, points: DistinctRows, seed: int, spread: float) -> np.ndarray:
        """Return coordinates with the standard deviation `spread` along their widest axis."""
        noise = np.random.default_rng(seed).standard_normal((len(points), self.n_components))
        if not isinstance(self.init, str):
            start = self._given_start(len(points.places))[points.firsts]
        elif self.init == "pca":
            start = principal_coordinates(points, self.n_components, seed)
        else:
            start = noise
        start = (start - start.mean(axis=0)) / (start.std(axis=0).max() or 1)
        return np.asarray(spread * (start + _JITTER * noise))

    def _given_start(self, n_rows: int) -> np.ndarray:
        given = np.asarray(self.init, np.float64)
        if given.shape != (n_rows, self.n_components) or not np.isfinite(given).all():
            raise InputError(
                f"init needs finite coordinates for every embedded row, in the shape ({n_rows}, "
                f"{self.n_components}); it has {given.shape}. With landmarks, use 'pca'."
            )
        return given

    def _estimate(self) -> tuple[int, Estimate]:
        return PLACING_NEIGHBORS, partial(_attracted, self._model.layout.coordinates)

    def _results(self) -> dict[str, Any]:
        layout = self._model.layout
        return super()._results() | {
            "kl_divergence_": layout.divergence,
            "perplexity_": layout.perplexity,
            "n_iter_": layout.n_iter,
        }

    def _headlines(self) -> dict[str, Any]:
        names = "perplexity", "kl_divergence", "n_iter"
        return super()._headlines() | {name: getattr(self, f"{name}_") for name in names}


def _attracted(
    coordinates: np.ndarray, block: Block, distances: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    return among_neighbors(coordinates, distances, indices)
