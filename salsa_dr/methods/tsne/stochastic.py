"""What SNE, t-SNE and UMAP share: the start, the room that they need, and placing new rows."""

from abc import abstractmethod
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import memory_size, require_memory
from salsa_dr.methods.base.neighbor_embedding import (
    Estimate,
    Layout,
    NeighborEmbedding,
    require_more_rows,
)
from salsa_dr.methods.tsne.probabilities import PLACING_NEIGHBORS, among_neighbors
from salsa_dr.neighbors.pivot_mds import principal_coordinates
from salsa_dr.neighbors.points import DistinctRows, held_row_bytes
from salsa_dr.neighbors.weights import listed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Block, RowSource
from salsa_dr.storage.serialization import storable

PERPLEXITY = 30
_BAND_ROWS = 8192
_JITTER = 0.01  # of the start's spread, so that no two points begin together
_ROW_BYTES, _NEIGHBOR_BYTES = 150, 48  # at the peak of a fit


class AttractionEmbedding(NeighborEmbedding[Layout]):
    """A method whose map balances the attraction of neighbours with the repulsion of all rows."""

    n_components: int
    init: Literal["spectral", "pca", "random"] | np.ndarray

    @abstractmethod
    def _neighbor_count(self, n_points: int) -> int:
        """Return how many neighbours each of so many distinct rows is given."""

    def _memory_needed(self, n_rows: int) -> int:
        """Return the bytes of the graph and its layout."""
        return n_rows * (_ROW_BYTES + _NEIGHBOR_BYTES * self._neighbor_count(n_rows))

    def _limits(self, source: RowSource) -> tuple[float, int]:
        most, landmarks = super()._limits(source)
        if callable(self.metric) or self._takes_matrix:
            return most, landmarks

        def needed(n_rows: int) -> int:
            return self._memory_needed(n_rows) + n_rows * held_row_bytes(source)

        fitting = bisect(range(1, 2**30), memory_size(), key=needed)
        return max(fitting, landmarks), landmarks

    def _require_size(self, n_rows: int) -> None:
        what = f"{type(self).__name__} of {n_rows:,} rows"
        require_memory(self._memory_needed(n_rows), what, "Give fewer landmarks or neighbours.")

    def _graph(
        self,
        points: DistinctRows,
        executor: Executor,
        checkpoint: Checkpoint,
        *,
        weigh: Callable[[np.ndarray], np.ndarray],
        join: Callable[[sparse.csr_array], sparse.csr_array],
    ) -> sparse.csr_array:
        """Return the symmetric graph of neighbours.

        `weigh` turns rows of distances into weights, and `join` merges an edge's two directions.
        Each stage is remembered by itself, so that its input is freed when it ends.
        """

        def one_way() -> sparse.csr_array:
            count = self._neighbor_count(len(points))
            distances, indices = self._nearest(points, count, executor, checkpoint)
            bands = np.array_split(distances, 1 + len(points) // _BAND_ROWS)
            weights = np.vstack([one[:, :count] for one in executor.on_driver.map(weigh, bands)])
            graph = listed(weights, indices, len(points))
            graph.sort_indices()
            return graph

        return checkpoint.remember("graph", lambda: join(checkpoint.remember("one way", one_way)))

    def _start(self, points: DistinctRows, seed: int, numbers: np.ndarray) -> np.ndarray:
        """Return coordinates for some points, with a standard deviation of 1 on the widest axis."""
        noise = np.random.default_rng(seed).standard_normal((len(numbers), self.n_components))
        if not isinstance(self.init, str):
            start = self._given_start(len(points.places))[points.firsts[numbers]]
        elif self.init == "random":
            start = noise
        else:
            start = principal_coordinates(points.subset(numbers), self.n_components, seed)
        start = (start - start.mean(axis=0)) / (start.std(axis=0).max() or 1)
        return np.asarray(start + _JITTER * noise)

    def _given_start(self, n_rows: int) -> np.ndarray:
        given = np.asarray(self.init, np.float64)
        if given.shape != (n_rows, self.n_components) or not np.isfinite(given).all():
            raise InputError(
                f"init needs finite coordinates for every embedded row, in the shape ({n_rows}, "
                f"{self.n_components}); it has {given.shape}. With landmarks, use 'pca'."
            )
        return given

    def _placing_unit(self) -> float:
        """Return the distance on the map beyond which a neighbour's pull on a new row weakens."""
        return 1.0

    def _estimate(self) -> tuple[int, Estimate]:
        unit = self._placing_unit()
        return PLACING_NEIGHBORS, partial(_attracted, self._model.layout.coordinates, unit)


@storable("StochasticLayout")
@dataclass(frozen=True)
class StochasticLayout:
    """The distinct rows' places, and how the descent to them ended."""

    coordinates: np.ndarray
    divergence: float
    perplexity: float
    n_iter: int
    converged: bool | None = None


class StochasticEmbedding(AttractionEmbedding[StochasticLayout]):
    """A method that matches each row's probabilities of picking the others as its neighbour."""

    perplexity: float | None

    def _require_size(self, n_rows: int) -> None:
        require_more_rows("perplexity", self.perplexity, n_rows)
        super()._require_size(n_rows)

    def _perplexity(self, n_points: int) -> float:
        others = n_points - 1
        if self.perplexity is not None and self.perplexity <= others:
            return float(self.perplexity)
        # A very few points must all attract each other, or pairs of them would merge.
        return float(min(PERPLEXITY, max(others / 3, 0.9 * min(others, 5), 1)))

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.kl_divergence_ = self._model.layout.divergence
        self.perplexity_ = self._model.layout.perplexity
        self.n_iter_ = self._model.layout.n_iter

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("perplexity", "kl_divergence", "n_iter")


def _attracted(
    coordinates: np.ndarray, unit: float, block: Block, distances: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    return among_neighbors(coordinates[indices] / unit, distances) * unit
