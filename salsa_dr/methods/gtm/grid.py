"""GTM's latent grid and its basis of Gaussians, which factors by axis."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from salsa_dr.methods.gtm.posterior_kernels import AxisTables, lay_out
from salsa_dr.numerics.products import along_axes
from salsa_dr.storage.serialization import storable

_WEAKEST = 1e-6  # basis directions weaker than this, beside the strongest, are dropped


@storable("Axis")
@dataclass(frozen=True)
class GridAxis:
    """One axis's nodes and Gaussians, and the orthonormal functions that are mixed from them."""

    n_nodes: int
    deviation: float
    mixing: np.ndarray  # (Gaussians, functions); a column of zeros is padding

    @classmethod
    def of(cls, n_nodes: int, n_basis: int, width: float) -> Self:
        """Take the Gaussians' singular vectors over the nodes, even and odd by turns."""
        n_pairs = (min(n_nodes, n_basis) + 1) // 2
        mirror = np.eye(n_basis)[::-1]
        axis = cls(n_nodes, width * 2 / (n_basis - 1), np.zeros((n_basis, 2 * n_pairs)))
        for parity, sign in enumerate((1, -1)):
            part = axis.gaussians(ticks(n_nodes)) @ (np.eye(n_basis) + sign * mirror) / 2
            _, strengths, directions = np.linalg.svd(part, full_matrices=False)
            kept = np.flatnonzero(strengths[:n_pairs] > _WEAKEST * max(strengths[0], 1))
            axis.mixing[:, 2 * kept + parity] = directions[kept].T / strengths[kept]
        return axis

    def gaussians(self, points: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * ((points[:, None] - ticks(len(self.mixing))) / self.deviation) ** 2)

    @cached_property
    def functions(self) -> np.ndarray:
        """The functions at the nodes, made exactly even or odd."""
        values = self.gaussians(ticks(self.n_nodes)) @ self.mixing
        return (values + values[::-1] * np.resize([1, -1], values.shape[1])) / 2

    @cached_property
    def pairs(self) -> np.ndarray:
        """The product of every two functions, at each node."""
        return (self.functions[:, :, None] * self.functions[:, None, :]).reshape(self.n_nodes, -1)

    @property
    def stiffness(self) -> np.ndarray:
        squares = np.square(self.mixing).sum(axis=0)
        return np.where(squares > 0, squares, 1.0)


@storable("Grid")
@dataclass(frozen=True)
class Grid:
    """Nodes on a regular grid in [-1, 1]^L, and Gaussians on a coarser one.

    In the Gaussians' place the solver uses their singular vectors over the nodes: the same maps
    in an orthonormal basis, which keeps float32 accurate and makes the prior on the Gaussians'
    weights diagonal.
    """

    axes: tuple[GridAxis, ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], basis_shape: tuple[int, ...], width: float) -> Self:
        """`width` is the Gaussians' standard deviation over their spacing."""
        return cls(tuple(GridAxis.of(k, m, width) for k, m in zip(shape, basis_shape, strict=True)))

    def __reduce__(self) -> tuple[object, ...]:
        """Send workers the axes alone, without all that is cached."""
        return Grid, (tuple(GridAxis(a.n_nodes, a.deviation, a.mixing) for a in self.axes),)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.n_nodes for axis in self.axes)

    @property
    def n_nodes(self) -> int:
        return math.prod(self.shape)

    @property
    def n_functions(self) -> int:
        return len(self.stiffness)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The nodes' coordinates, (K, L); the last axis varies fastest."""
        mesh = np.meshgrid(*map(ticks, self.shape), indexing="ij")
        return np.stack(mesh, axis=-1).reshape(self.n_nodes, -1)

    @property
    def functions(self) -> list[np.ndarray]:
        """For each axis, its functions at its nodes: even and odd by turns, or zero as padding."""
        return [axis.functions for axis in self.axes]

    @cached_property
    def stiffness(self) -> np.ndarray:
        """The squared norm of the Gaussians' weights that make up each function, (M,)."""
        return reduce(np.kron, [axis.stiffness for axis in self.axes])

    def laid_out(self, dtype: DTypeLike, returning: bool) -> AxisTables:
        """Return the basis as the kernel takes it, on the way to the nodes or back from them."""
        if (dtype, returning) not in self._layouts:
            self._layouts[dtype, returning] = lay_out(self.functions, dtype, returning)
        return self._layouts[dtype, returning]

    @cached_property
    def _layouts(self) -> dict[tuple[DTypeLike, bool], AxisTables]:
        return {}

    def functions_at(self, points: np.ndarray) -> np.ndarray:
        """Return the basis at any latent points, (n, M)."""
        values = np.ones((len(points), 1))
        for axis, coordinates in zip(self.axes, points.T, strict=True):
            along = axis.gaussians(coordinates) @ axis.mixing
            values = (values[:, :, None] * along[:, None, :]).reshape(len(points), -1)
        return values

    def expand(self, weights: np.ndarray) -> np.ndarray:
        """Return `basis @ weights`: from (M, ...) to (K, ...)."""
        return along_axes(self.functions, weights)

    def contract(self, values: np.ndarray) -> np.ndarray:
        """Return `basis.T @ values`: from (K, ...) to (M, ...)."""
        return along_axes([functions.T for functions in self.functions], values)

    def gram(self, mass: np.ndarray) -> np.ndarray:
        """Return `basis.T @ diag(mass) @ basis`, (M, M)."""
        sizes = [functions.shape[1] for functions in self.functions]
        paired = along_axes([axis.pairs.T for axis in self.axes], mass)
        order = [*range(0, 2 * len(sizes), 2), *range(1, 2 * len(sizes), 2)]
        return paired.reshape(np.repeat(sizes, 2)).transpose(order).reshape(self.n_functions, -1)

    def diagonal(self, matrix: np.ndarray) -> np.ndarray:
        """Return the diagonal of `basis @ matrix @ basis.T`, (K,)."""
        sizes = [functions.shape[1] for functions in self.functions]
        order = np.arange(2 * len(sizes)).reshape(2, -1).T.ravel()
        paired = matrix.reshape(sizes * 2).transpose(order).ravel()
        return along_axes([axis.pairs for axis in self.axes], paired)


def ticks(count: int) -> np.ndarray:
    """Return evenly spaced points in [-1, 1] that mirror each other exactly."""
    return (2 * np.arange(count) - (count - 1)) / max(count - 1, 1)
