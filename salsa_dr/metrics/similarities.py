"""Kernel functions, as formulas on the metrics' tiles.

Every kernel method centres its feature space. So a kernel is needed only up to terms that depend
on one of its two rows alone, and a dot product is as good as minus half a squared distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.tiles import Tiler, padded
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import exp2, fma, full, load, splat, store, width
from salsa_dr.numerics.moments import block_moments
from salsa_dr.numerics.products import dense_product
from salsa_dr.numerics.projection import Projection
from salsa_dr.numerics.tiles import zero_table
from salsa_dr.storage.rows import Bits, Block, to_dense
from salsa_dr.storage.serialization import storable

NAMES = ("linear", "poly", "rbf", "sigmoid", "tanimoto", "intersection", "precomputed")
ALIASES = {"polynomial": "poly", "gaussian": "rbf", "histogram": "intersection"}
_OF_DOT_PRODUCTS = ("poly", "sigmoid")
_LEAST_EXPONENT = -50  # beyond it, products would be denormal and slow
_VALUES_AT_ONCE = 1 << 19


@storable("Kernel")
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

    def norms(self, block: Block) -> np.ndarray:
        """Return the rows' squared lengths, if the formula needs them."""
        if self.name not in _OF_DOT_PRODUCTS:
            return np.zeros(block.shape[0])
        if isinstance(block, Bits):
            return np.asarray(np.bitwise_count(block.packed).sum(axis=1, dtype=np.float64))
        return np.asarray((block.astype(np.float64, copy=False) ** 2).sum(axis=1))

    def values(
        self, apart: np.ndarray, unit: float, down: np.ndarray, across: np.ndarray, dtype: type
    ) -> np.ndarray:
        """Return the kernel of rows that are `apart * unit`, and have these `norms`.

        It is in `dtype`, unless that would not do. Float32 tiles are `padded` and contiguous.
        """
        dtype = dtype if 1e-20 < unit < 1e20 else np.float64
        if self.name == "rbf" and dtype == np.float32 and not self.flat:
            return _gaussian(apart, -(self.gamma or 0) * unit / np.log(2), np.empty_like(apart))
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


@kernel
def _gaussian(apart: np.ndarray, factor: float, out: np.ndarray) -> np.ndarray:
    factors = full(apart, factor)
    for at in range(0, apart.size, width(apart)):
        store(out, at, exp2(load(apart, at) * factors))
    return out


@kernel
def add_both_ways(
    values: np.ndarray, vectors: np.ndarray, row: int, column: int, product: np.ndarray
) -> None:
    """Add the shares of a tile of a symmetric matrix, and of its mirror image, in a product.

    The tile begins at `row` and `column`. Its rows from `column` on are their own mirror image.
    """
    (n_rows, n_columns), count = values.shape, vectors.shape[1]
    room = np.empty((max(n_rows, n_columns), count), values.dtype)
    dense_product(values, vectors[column:], count, room)
    for n in range(n_rows):
        for k in range(count):
            product[np.uintp(row + n), k] += room[n, k]
    above = min(n_rows, column - row)
    for k in range(0, count, width(vectors)):
        for first in range(0, n_columns, 4):
            a = b = c = d = full(vectors, 0)
            for n in range(above):
                line, at = load(vectors, (row + n) * count + k), n * n_columns + first
                a, b = fma(splat(values, at), line, a), fma(splat(values, at + 1), line, b)
                c, d = fma(splat(values, at + 2), line, c), fma(splat(values, at + 3), line, d)
            store(room, first * count + k, a)
            store(room, (first + 1) * count + k, b)
            store(room, (first + 2) * count + k, c)
            store(room, (first + 3) * count + k, d)
    for n in range(n_columns):
        for k in range(count):
            product[np.uintp(column + n), k] += room[n, k]


@storable("ExpandedSquares", function=None)
@dataclass(frozen=True)
class ExpandedSquares(Metric):
    """Squared distances as `|x|^2 + |y|^2 - 2 x.y`, which takes half the work of differences.

    They are off by about 2e-7 of those squared lengths: too much for ranking near neighbours, but
    not for a kernel that varies slowly.
    """

    @classmethod
    def if_suited(cls, metric: Metric, kernel: Kernel, rows: Block) -> Metric:
        if metric.name != "sqeuclidean" or not isinstance(rows, np.ndarray) or rows.shape[1] < 16:
            return metric
        few = rows[:: -(-len(rows) // 1000)] - metric.origin
        narrow = kernel.name == "rbf" and kernel.gamma * np.square(few).sum(axis=1).max() > 100
        return metric if narrow else cls(**vars(metric))

    def tiler(self, rows: Block, others: Block) -> Tiler:
        return _ExpandingTiler(self, rows)


class _ExpandingTiler(Tiler):
    @property
    def seconds(self) -> float:
        return 2.5e-11 * self.n_features

    def prepare(self, block: Block) -> np.ndarray:
        """Return the rows, each followed by its squared length and a 1."""
        prepared = np.ones((block.shape[0], self.n_features + 2), np.float32)
        assert self.metric.origin is not None  # `if_suited` takes only dense rows
        step = max(1, 2**16 // self.n_features)
        for start in range(0, len(prepared), step):
            rows = np.subtract(to_dense(block[start : start + step]), self.metric.origin, order="C")
            rows *= 1 / self.metric.spread
            with np.errstate(over="ignore"):
                prepared[start : start + step, :-2] = rows
                prepared[start : start + step, -2] = np.square(rows, out=rows).sum(axis=1)
        return prepared

    def columns(self, start: int, stop: int) -> np.ndarray:
        rows, count = self.rows[start:stop].T, stop - start
        table = zero_table(len(rows), padded(count), np.float32)
        table[:-2, :count], table[-2:, :count] = -2 * rows[:-2], rows[:-3:-1]
        return table

    def compare(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        dense_product(rows, columns, out.shape[1], out)


def squared_distances(block: Block, others: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield ranges of a block's rows and their squared distances from dense rows, in float64."""
    origin = others.mean(axis=0, dtype=np.float64)
    others = others - origin
    project = Projection(origin, -2 * others.T, "dense")
    across = np.square(others).sum(axis=1)
    step = max(6, _VALUES_AT_ONCE // max(others.shape))
    for start in range(0, block.shape[0], step):
        rows = slice(start, start + step)
        part = np.ascontiguousarray(to_dense(block[rows]))
        squares = project(part, start)
        squares += np.square(part - origin).sum(axis=1)[:, None]
        squares += across
        yield rows, squares
