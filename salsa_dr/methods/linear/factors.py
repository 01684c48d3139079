"""Pivoted Cholesky factors of covariances and kernel matrices, which may be singular."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular


@dataclass(frozen=True)
class CholeskyFactor:
    """`matrix[order][:, order]` is `L @ L.T`, where L is `top` above `bottom` and has full rank."""

    order: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, tolerance: float) -> Self:
        """Stop where what is left of the diagonal is below `tolerance` times its largest value."""
        least = tolerance * max(matrix.diagonal().max(), 0)
        factor, order, rank, _ = lapack.dpstrf(matrix.T, least, lower=True)
        return cls(order - 1, np.asfortranarray(factor[:rank, :rank]), factor[rank:, :rank].copy())

    @property
    def rank(self) -> int:
        return len(self.top)

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Return `W.T @ vectors`, for the W that makes `W.T @ matrix @ W` the identity."""
        pivots = vectors[self.order[: self.rank]]
        return solve_triangular(self.top, pivots, lower=True, check_finite=False)

    def axes(self, whitened: np.ndarray) -> np.ndarray:
        """Return `W @ whitened`."""
        axes = np.zeros((len(self.order), whitened.shape[1]))
        axes[self.order[: self.rank]] = solve_triangular(
            self.top, whitened, "T", lower=True, check_finite=False
        )
        return axes

    def whitener(self) -> np.ndarray:
        """Return W itself."""
        whole = np.zeros((len(self.order), self.rank))
        whole[self.order[: self.rank]] = np.tril(lapack.dtrtri(self.top, lower=True)[0]).T
        return whole

    def null_space(self) -> np.ndarray:
        """Return an orthonormal basis of the directions that the matrix sends to zero."""
        basis = -self.axes(self.bottom.T)
        basis[self.order[self.rank :]] = np.eye(len(self.bottom))
        return np.linalg.qr(basis).Q
