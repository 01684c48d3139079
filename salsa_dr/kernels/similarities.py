"""Kernel functions, as formulas on the metrics' tiles.

Every kernel method centres its feature space. So a kernel is needed only up to terms that depend
on one of its two rows alone, and a dot product is as good as minus half a squared distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.kernels.moments import block_moments
from salsa_dr.kernels.projecting import Projection
from salsa_dr.storage.rows import Bits, Block, to_dense
from salsa_dr.storage.values import storable

NAMES = ("linear", "poly", "rbf", "sigmoid", "tanimoto", "intersection", "precomputed")
ALIASES = {"polynomial": "poly", "gaussian": "rbf", "histogram": "intersection"}
_OF_DOT_PRODUCTS = ("poly", "sigmoid")
_LEAST_EXPONENT = -50  # beyond it, products would be denormal and slow
_VALUES_AT_ONCE = 1 << 19


@storable
@dataclass(frozen=True)
class Kernel:
    """A kernel by name. `flat` says that a Gaussian is so wide that it is 1 but for rounding."""

    name: str
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    flat: bool = False

    @classmethod
    def of(cls, name: str, rows: Block, gamma: float | None, degree: int, coef0: float) -> "Kernel":
        """Suit the kernel to `rows`, unless `gamma` is given."""
        if name not in ("rbf", *_OF_DOT_PRODUCTS):
            return cls(name)
        moments = block_moments(rows, 0)
        size = moments.scatter.sum() / moments.count
        size += 0 if name == "rbf" else moments.mean @ moments.mean
        gamma = float(gamma or 1 / size)
        return cls(name, gamma, int(degree), float(coef0), bool(gamma * size < 0.01))

    @property
    def metric(self) -> str:
        return {"tanimoto": "tanimoto", "intersection": "manhattan"}.get(self.name, "sqeuclidean")

    def norms(self, block: Any) -> np.ndarray:
        """Return the rows' squared lengths, if the formula needs them."""
        if self.name not in _OF_DOT_PRODUCTS:
            return np.zeros(block.shape[0])
        if isinstance(block, Bits):
            return np.asarray(np.bitwise_count(block.packed).sum(axis=1, dtype=np.float64))
        return np.asarray((block.astype(np.float64, copy=False) ** 2).sum(axis=1))

    def values(
        self, apart: np.ndarray, unit: float, down: np.ndarray, across: np.ndarray, dtype: Any
    ) -> np.ndarray:
        """Return the kernel of rows that are `apart * unit`, and have these `norms`.

        It is in `dtype`, unless that would not do.
        """
        dtype = dtype if 1e-20 < unit < 1e20 else np.float64
        if self.gamma is None:
            return np.multiply(apart, -unit if self.name == "tanimoto" else -unit / 2, dtype=dtype)
        if self.name == "rbf":
            values = np.multiply(apart, -self.gamma * unit, dtype=dtype)
            np.maximum(values, _LEAST_EXPONENT, out=values)
            return np.asarray((np.expm1 if self.flat else np.exp)(values, out=values))
        values = np.multiply(apart, -self.gamma * unit / 2, dtype=np.float64)
        values += (self.gamma / 2 * down + self.coef0)[:, None]
        values += self.gamma / 2 * across
        if self.name == "sigmoid":
            return np.asarray(np.tanh(values, out=values))
        powers = values.copy()
        with np.errstate(over="ignore"):
            for _ in range(self.degree - 1):
                powers *= values
        if not max(powers.max(), -powers.min()) < 1e100:
            raise InputError("The polynomial kernel overflows. Give a lower gamma or degree.")
        return powers


def squared_distances(block: Block, others: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield ranges of a block's rows and their squared distances from dense rows, in float64."""
    origin = others.mean(axis=0, dtype=np.float64)
    others = others - origin
    project, across = Projection(origin, -2 * others.T, "dense"), np.square(others).sum(axis=1)
    step = max(6, _VALUES_AT_ONCE // max(others.shape))
    for start in range(0, block.shape[0], step):
        part = np.ascontiguousarray(to_dense(block[(rows := slice(start, start + step))]))
        squares = project(part, start)
        squares += np.square(part - origin).sum(axis=1)[:, None]
        squares += across
        yield rows, squares
