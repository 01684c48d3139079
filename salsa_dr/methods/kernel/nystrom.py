"""A kernel's feature space, as far as some landmarks span it: Nystrom's method.

When every row is a landmark, nothing is lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.linear.factors import CholeskyFactor
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.similarities import ExpandedSquares, Kernel, squared_distances
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.products import dense_product
from salsa_dr.numerics.tiles import as_table, empty_table
from salsa_dr.storage.matrices import Matrix, RowsMatrix
from salsa_dr.storage.rows import Bits, Block, RowSource, to_dense
from salsa_dr.storage.serialization import storable

FEWER_LANDMARKS = "Give a smaller n_landmarks."
_BAND_ROWS = 512


@storable("Landmarks")
@dataclass(frozen=True)
class KernelLandmarks:
    """What a kernel compares rows with. Unless it is `precise`, it does so in float32."""

    kernel: Kernel
    reference: ReferencePoints
    precise: bool

    def __len__(self) -> int:
        return len(self.reference)

    def in_float32(self) -> "KernelLandmarks":
        """Return the same landmarks for work in float32."""
        reference = self.reference
        metric = ExpandedSquares.if_suited(reference.metric, self.kernel, reference.rows)
        return KernelLandmarks(
            self.kernel, replace(reference, metric=metric), reference.rows is None
        )

    def tiles(self, block: Block, first_row: int) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield ranges of a block's rows, and their kernel with each landmark."""
        reference, kernel = self.reference, self.kernel
        require_finite(block, first_row)
        if reference.columns is not None:
            yield slice(None), to_dense(block).take(reference.columns, axis=1)
            return
        tiles, unit = reference.measure(block, first_row), reference.metric.unit
        if self._in_float64:
            tiles, unit = squared_distances(block, to_dense(reference.rows)), 1.0
        row_norms, landmark_norms = kernel.norms(block), kernel.norms(reference.rows)
        dtype = np.float64 if self.precise else np.float32
        for rows, distances in tiles:
            landmark_norms = np.pad(landmark_norms, (0, distances.shape[1] - len(landmark_norms)))
            yield (
                rows,
                kernel.values(distances, unit, row_norms[rows], landmark_norms, dtype)[
                    :, : len(self)
                ],
            )

    @property
    def _in_float64(self) -> bool:
        dense = isinstance(self.reference.rows, np.ndarray)
        return self.precise and dense and self.kernel.metric == "sqeuclidean"

    @property
    def tolerance(self) -> float:
        """The least share of the kernel's variance that is not rounding."""
        counted = isinstance(self.reference.rows, Bits) and self.kernel.name != "tanimoto"
        exact = self._in_float64 or counted or self.reference.columns is not None
        return 1e-12 if self.precise and exact else 2e-6

    def values(self, block: Block, first_row: int) -> np.ndarray:
        return np.concatenate([values for _, values in self.tiles(block, first_row)])

    def square(self, source: RowSource, executor: Executor) -> np.ndarray:
        """Return the landmarks' kernel with one another. `source` is the input they came from."""
        what = f"The kernel matrix of {len(self):,} rows"
        require_memory(48 * len(self) ** 2, what, FEWER_LANDMARKS)
        if (columns := self.reference.columns) is not None:
            square = (source if isinstance(source, Matrix) else RowsMatrix(source)).among(columns)
            if not np.isfinite(square).all():
                row = int(columns[np.isfinite(square).all(axis=1).argmin()])
                require_finite(source.read(row, row + 1), row)
            require_symmetric(square)
            return square
        rows, starts = self.reference.rows, range(0, len(self), _BAND_ROWS)
        bands = (rows[n : n + _BAND_ROWS] for n in starts)
        values = executor.map(partial(self.values, first_row=0), bands)
        return np.concatenate(list(values), dtype=np.float64)


def require_symmetric(square: np.ndarray) -> None:
    if np.abs(square - square.T).max() > 1e-4 * np.abs(square).max():
        raise InputError(
            "The precomputed kernel is not symmetric. Give each row's kernel with every row, with "
            "the columns in the rows' order."
        )


@storable("Expansion")
@dataclass(frozen=True)
class KernelExpansion:
    """Coordinates `kernel(row, landmarks) @ weights - offset`. Each column of weights sums to 0."""

    landmarks: KernelLandmarks
    weights: np.ndarray
    offset: np.ndarray

    def projected(self, mean: np.ndarray, axes: np.ndarray) -> Self:
        """Return the expansion of `(coordinates - mean) @ axes`."""
        return replace(self, weights=self.weights @ axes, offset=(self.offset + mean) @ axes)

    def first(self, count: int) -> Self:
        return replace(self, weights=self.weights[:, :count], offset=self.offset[:count])

    def __call__(self, block: Block, first_row: int) -> np.ndarray:
        """Return the rows' coordinates. A row's do not depend on the other rows."""
        count = len(self.offset)
        table = as_table(self.weights, np.float64)
        points = empty_table(block.shape[0], count, np.float64)
        for rows, values in self.landmarks.tiles(block, first_row):
            dense_product(np.ascontiguousarray(values, np.float64), table, count, points[rows])
        finite = np.isfinite(points[:, :count]).all(axis=1)
        if not finite.all():
            raise InputError(
                f"Row {first_row + finite.argmin():,} (counting from 0) is too far from the fitted "
                "rows for this kernel. Is it in other units?"
            )
        return points[:, :count] - self.offset

    def place(self, block: Block, first_row: int) -> dict[str, np.ndarray]:
        return {"embedding": self(block, first_row)}

    def in_bulk(self, block: Block, first_row: int) -> np.ndarray:
        """Return many coordinates quickly, with rounding that depends on the block."""
        return self.landmarks.values(block, first_row) @ self.weights - self.offset


@dataclass(frozen=True)
class KernelModel:
    """The part of every kernel method's model that places rows."""

    expansion: KernelExpansion


def feature_map(landmarks: KernelLandmarks, square: np.ndarray) -> KernelExpansion:
    """Return coordinates whose dot products are the kernel, centred on the landmarks.

    Of an indefinite kernel, they keep the positive part. `square` is centred in place.
    """
    means = square.mean(axis=0)
    noise = 1e-14 * np.abs(square).max()
    square -= means
    square -= (means - means.mean())[:, None]
    largest = square.diagonal().max()
    if largest <= noise and np.abs(square).max() <= 100 * noise:
        raise InputError("The kernel is the same for all pairs of rows. Give another, or a gamma.")
    tolerance = max(landmarks.tolerance, noise / max(largest, noise))
    factor = CholeskyFactor.of(square, tolerance)
    left = square.diagonal()[factor.order[factor.rank :]] - np.square(factor.bottom).sum(axis=1)
    if factor.rank and left.min(initial=0) > -max(1e-7, 100 * tolerance) * largest:
        weights = factor.whitener()
    else:
        values, vectors = np.linalg.eigh(square)
        kept = values > max(tolerance * values[-1], -1e-3 * values[0])
        if not kept.any():
            raise InputError(
                "The kernel has no positive eigenvalue. If the matrix holds distances, use "
                "ClassicalMDS with metric='precomputed'."
            )
        weights = vectors[:, kept] / np.sqrt(values[kept])
    weights -= weights.mean(axis=0)
    return KernelExpansion(landmarks, weights, means @ weights)
