"""Classical scaling: the top eigenpairs of the double-centred squared dissimilarities."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor, Loaded
from salsa_dr.metrics.pairs import PairTile
from salsa_dr.metrics.similarities import add_both_ways
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.metrics.tiles import padded
from salsa_dr.numerics import products
from salsa_dr.numerics.eigen import remembered, top_eigenpairs
from salsa_dr.numerics.tiles import as_table, empty_table
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.serialization import storable

MOST_IN_FLOAT64 = 3000  # points
_CACHED_VALUES = 1 << 16


@storable("Triangulation")
@dataclass(frozen=True)
class Triangulation:
    """Gower's formula: coordinates are `(squares - mean) @ axes`.

    The squares are those of a row's dissimilarities from the points that were scaled.
    """

    mean: np.ndarray
    axes: np.ndarray

    def place(self, batches: Iterable[tuple[slice, np.ndarray]], n_rows: int) -> np.ndarray:
        """Return the coordinates of rows, given ranges of them with their dissimilarities."""
        count, table = self.axes.shape[1], as_table(self.axes, np.float64)
        points = empty_table(n_rows, count, np.float64)
        for rows, values in batches:
            squares = np.square(values[:, : len(self.axes)], dtype=np.float64)
            products.dense_product(squares, table, count, points[rows])
        return np.asarray(points[:, :count] - self.mean @ self.axes)


def scale_tiles(
    executor: Executor,
    checkpoint: Checkpoint,
    tiles: Loaded,
    *,
    masses: np.ndarray,
    unit: float,
    count: int,
    tol: float,
) -> tuple[np.ndarray, np.ndarray, Triangulation]:
    """Scale the points whose dissimilarities are `unit` times the tiles, into `count` dimensions.

    Return the eigenvalues, the coordinates, and the way to place other rows. Each pass is
    remembered in the checkpoint.
    """
    dtype = np.float64 if len(masses) <= MOST_IN_FLOAT64 else np.float32
    shares, mean = masses / masses.sum(), np.empty(len(masses))
    with progress.task("Eigenvectors", unit="passes") as task:
        times = remembered(partial(squares_times, executor, tiles, dtype), checkpoint, task)

        def with_mean(vectors: np.ndarray) -> np.ndarray:
            product = times(np.column_stack([vectors, shares]))
            mean[:] = product[:, -1]
            return product[:, :-1]

        width = 2 * count // LANES * LANES + LANES - 1  # the spare lane saves a pass for the mean
        values, points = classical_scaling(with_mean, masses, count, tol=tol, width=width)
    points *= unit
    axes = -0.5 * masses[:, None] * points / np.where(values > 0, values, 1)
    return values * unit**2, points, Triangulation(mean, axes)


def classical_scaling(
    squares_times: Callable[[np.ndarray], np.ndarray],
    masses: np.ndarray,
    count: int,
    tol: float,
    width: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Scale points that stand for `masses` rows each, given products with their squared matrix.

    Return the eigenvalues, and (n_points, count) coordinates that are zero where the eigenvalue is
    not positive.
    """
    roots = np.sqrt(masses)[:, None]

    def multiply(vectors: np.ndarray) -> np.ndarray:
        vectors = vectors * roots
        product = squares_times(vectors - np.outer(masses / masses.sum(), vectors.sum(axis=0)))
        return np.asarray((product - masses @ product / masses.sum()) * (-0.5 * roots))

    values, vectors = top_eigenpairs(multiply, len(masses), count, tol, width=width)
    values = np.where(np.abs(values) > min(1e-7, tol / 100) * np.abs(values).max(), values, 0)
    vectors -= roots * (roots.T @ vectors) / masses.sum()
    points = vectors / roots * np.sqrt(np.maximum(values, 0))
    missing = count - len(values)
    return np.pad(values, (0, missing)), np.pad(points, ((0, 0), (0, missing)))


def squares_times(
    executor: Executor, tiles: Loaded, dtype: type, vectors: np.ndarray, absent: float = 0.0
) -> np.ndarray:
    """Return the squared dissimilarities times `vectors`. Pairs of no weight count as `absent`."""
    size, count = vectors.shape
    table: np.ndarray = np.zeros((padded(size), count + -count % LANES), dtype)
    table[:size, :count] = vectors
    product = executor.map_reduce(partial(_piece_product, table, absent), tiles)[:size, :count]
    return np.asarray(product - absent**2 * vectors)  # the diagonal has no weight either


def _piece_product(
    table: np.ndarray, absent: float, tiles: Iterable[PairTile], _: int
) -> np.ndarray:
    product = np.zeros_like(table)
    for values, weights, first_row, column in tiles:
        values = values if weights is None or not absent else np.where(weights > 0, values, absent)
        step = _CACHED_VALUES // values.shape[1]
        for start in range(0, len(values), step):
            squares = np.square(values[start : start + step], dtype=table.dtype)
            add_both_ways(squares, table, first_row + start, column, product)
    return product
