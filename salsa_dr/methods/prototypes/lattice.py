"""A self-organising map's lattice of nodes, and Gaussian smoothing over it."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import numpy as np

from salsa_dr.numerics.products import along_axes
from salsa_dr.storage.serialization import storable

_ROW_GAP = math.sqrt(3) / 2  # the distance between the rows of a hexagonal lattice


@storable("Lattice")
@dataclass(frozen=True)
class Lattice:
    """Nodes one unit apart; the last axis varies fastest.

    A `hexagonal` lattice has two axes, and its odd rows are moved half a unit along the first.
    """

    shape: tuple[int, ...]
    hexagonal: bool

    @property
    def n_nodes(self) -> int:
        return math.prod(self.shape)

    @property
    def overlap(self) -> float:
        """What turns the sum of an offset's positive projections on sides into the offset."""
        return 2 / 3 if self.hexagonal else 1.0

    @cached_property
    def _indices(self) -> np.ndarray:
        return np.indices(self.shape).reshape(len(self.shape), -1).T

    @cached_property
    def nodes(self) -> np.ndarray:
        """The nodes' coordinates, (K, L)."""
        if not self.hexagonal:
            return self._indices.astype(np.float64)
        across, up = self._indices.T
        return np.column_stack([across + up % 2 / 2, up * _ROW_GAP])

    @cached_property
    def neighbors(self) -> np.ndarray:
        """The nodes one unit from each node, (K, 2 L) or (K, 6). At an edge it lists itself."""
        own = np.arange(self.n_nodes)
        found = []
        for move in product((-1, 0, 1), repeat=len(self.shape)):
            other = np.ravel_multi_index(tuple((self._indices + move).T), self.shape, mode="clip")
            inside = (self._indices[other] == self._indices + move).all(axis=1)
            found.append(
                np.where(inside & (np.abs(self.distances(own, other) - 1) < 1e-6), other, -1)
            )
        most = 6 if self.hexagonal else 2 * len(self.shape)
        listed = -np.sort(-np.column_stack(found))[:, :most]
        return np.where(listed < 0, own[:, None], listed)

    def distances(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.nodes[some] - self.nodes[others], axis=-1)

    def touch(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Tell whether the cells of two nodes meet, if only at a corner."""
        if self.hexagonal:
            return self.distances(some, others) < 1.001
        return np.abs(self._indices[some] - self._indices[others]).max(axis=-1) <= 1

    def thinned(self, stride: int) -> np.ndarray:
        """Return every `stride`-th node along each axis, evenly within it."""
        some = tuple(slice((size - 1) % stride // 2, None, stride) for size in self.shape)
        return np.arange(self.n_nodes).reshape(self.shape)[some].ravel()

    def smooth(self, values: np.ndarray, width: float) -> np.ndarray:
        """Return `H @ values`, where `H` is `exp(-gap^2 / (2 width^2))`, an axis at a time."""
        if not self.hexagonal:
            return along_axes([_gaussian(size, width) for size in self.shape], values)
        grid = values.reshape(*self.shape, -1)
        rows = _gaussian(self.shape[1], width, _ROW_GAP)
        smoothed = np.zeros(grid.shape)
        for to, of in product((0, 1), repeat=2):  # even and odd rows are two rectangular lattices
            across = _gaussian(self.shape[0], width, offset=(to - of) / 2)
            smoothed[:, to::2] += np.tensordot(across, rows[to::2, of::2] @ grid[:, of::2], 1)
        return smoothed.reshape(values.shape)


@lru_cache(4)  # a pass asks for the same few again and again
def _gaussian(size: int, width: float, spacing: float = 1.0, offset: float = 0.0) -> np.ndarray:
    distances = (spacing * np.subtract.outer(np.arange(size), np.arange(size)) + offset) / width
    return np.where(np.abs(distances) < 8, np.exp(-(distances.clip(-8, 8) ** 2) / 2), 0)
