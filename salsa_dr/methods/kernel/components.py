"""Principal components in a kernel's feature space: exactly, or within the landmarks' span."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.kernel.nystrom import (
    KernelExpansion,
    KernelLandmarks,
    KernelModel,
    feature_map,
    require_symmetric,
)
from salsa_dr.metrics.pairs import PairTile, RowPairs
from salsa_dr.metrics.similarities import Kernel, add_both_ways
from salsa_dr.metrics.tile_kernels import LANES, STRIP
from salsa_dr.metrics.tiles import padded
from salsa_dr.numerics.eigen import remembered, top_eigenpairs, top_eigenpairs_with_images
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows

Product = Callable[[np.ndarray], np.ndarray]

BLOCK_WIDTH = 15  # the vectors in a product; with the masses, they fill a vector register
FINEST_TOL = 1e-6  # the tolerance that float32 can reach
_MOST_CHEAP_BYTES = 128 << 20  # so many kernel values are kept, however quick they are to make
_DEAR_SECONDS = 5e-8  # if a pair takes longer, values are kept as far as the memory budget allows


@storable("Components")
@dataclass(frozen=True)
class KernelComponents(KernelModel):
    """The centred kernel matrix's eigenvalues, and the `fitted` rows' coordinates if known."""

    eigenvalues: np.ndarray
    fitted: np.ndarray | None = None


def tolerance_for_smallest(tol: float, eigenvalues: np.ndarray) -> float:
    """Tighten a tolerance on the largest eigenvalue so that it holds for the smallest too."""
    return float(max(tol * eigenvalues[-1] / eigenvalues[0], FINEST_TOL))


def exact_components(
    times: Product,
    landmarks: KernelLandmarks,
    masses: np.ndarray,
    count: int,
    tol: float,
    start: np.ndarray | None = None,
) -> KernelComponents:
    """Decompose the kernel of points that stand for `masses` rows each, given products with it.

    `start` is a guess at the points' coordinates. An axis whose eigenvalue is not positive is 0.
    """
    roots = np.sqrt(masses)[:, None]
    shares = masses / masses.sum()
    means = np.empty(len(masses))  # of the kernel's rows, which every product brings along

    def centered(vectors: np.ndarray) -> np.ndarray:
        weights = vectors * roots
        return weights - np.outer(shares, weights.sum(axis=0))

    def multiply(vectors: np.ndarray) -> np.ndarray:
        product = times(np.column_stack([centered(vectors), shares]))
        means[:], product = product[:, -1], product[:, :-1]
        return (product - shares @ product) * roots

    start = None if start is None else start * roots
    values, vectors, images = top_eigenpairs_with_images(
        multiply, len(masses), count, tol, width=max(BLOCK_WIDTH, 2 * count), start=start
    )
    real = values > max(landmarks.tolerance * np.abs(values).max(), 1e-13 * np.abs(means).max())
    scales = np.eye(len(values), count) * (real / np.sqrt(np.where(real, values, 1)))[:, None]
    weights = centered(vectors) @ scales
    eigenvalues = np.pad(np.where(real, values, 0), (0, count - len(values)))
    expansion = KernelExpansion(landmarks, weights, means @ weights)
    return KernelComponents(expansion, eigenvalues, images @ scales / roots)


@contextmanager
def products_of_pairs(
    landmarks: KernelLandmarks, masses: np.ndarray, executor: Executor, checkpoint: Checkpoint
) -> Iterator[Product]:
    """Multiply by the landmarks' kernel matrix a tile at a time, meeting each pair once."""
    reference, kernel = landmarks.reference, landmarks.kernel
    pairs = RowPairs(reference.rows, masses, reference.metric)
    norms = np.pad(kernel.norms(reference.rows), (0, padded(len(pairs)) - len(pairs)))
    keep = pairs.seconds > _DEAR_SECONDS or 2 * len(pairs) ** 2 <= _MOST_CHEAP_BYTES

    def times(vectors: np.ndarray) -> np.ndarray:
        count = vectors.shape[1]
        table = np.pad(vectors, ((0, len(norms) - len(pairs)), (0, -count % LANES)))
        work = partial(_piece_product, kernel, pairs.unit, norms, table)
        return executor.map_reduce(work, tiles)[: len(pairs), :count]

    with (
        pairs.load(executor, once=not keep) as tiles,
        progress.task("Eigenvectors", unit="passes") as task,
    ):
        yield remembered(times, checkpoint, task)


def _piece_product(
    kernel: Kernel,
    unit: float,
    norms: np.ndarray,
    table: np.ndarray,
    tiles: Iterable[PairTile],
    _: int,
) -> np.ndarray:
    product = np.zeros(table.shape)
    for distances, _weights, first_row, column in tiles:
        for start in range(0, len(distances), 256):  # so that the values stay in cache
            part, row = distances[start : start + 256], first_row + start
            down, across = norms[row : row + len(part)], norms[column : column + STRIP]
            values = kernel.values(part, unit, down, across, np.float32)
            table = table.astype(values.dtype, copy=False)
            add_both_ways(values, table, row, column, product)
    return product


@contextmanager
def products_of_matrix(
    matrix: RowSource, executor: Executor, checkpoint: Checkpoint
) -> Iterator[Product]:
    """Multiply by a precomputed kernel matrix, a block of its rows at a time."""

    def times(vectors: np.ndarray) -> np.ndarray:
        product = np.concatenate(executor.map_reduce(partial(_band_product, vectors), rows))
        require_symmetric(vectors.T @ product)
        return product

    with (
        executor.load(matrix, 2e-9 * len(matrix) ** 2) as rows,
        progress.task("Eigenvectors", unit="passes") as task,
    ):
        yield remembered(times, checkpoint, task)


def _band_product(vectors: np.ndarray, block: np.ndarray, first_row: int) -> list[np.ndarray]:
    with np.errstate(all="ignore"):
        product = block @ vectors
    if not np.isfinite(product).all():
        require_finite(block, first_row)
    return [product]


def spanned_components(
    landmarks: KernelLandmarks,
    source: RowSource,
    executor: Executor,
    checkpoint: Checkpoint | None,
    count: int,
    tol: float,
) -> KernelComponents:
    """Return the principal components of all the rows within the span of the landmarks.

    The rows' features are never formed. The search starts from the landmarks' own components.
    """
    square = landmarks.square(source, executor)
    features = feature_map(landmarks, square)  # this centres `square`
    width = max(BLOCK_WIDTH, count + 8)
    own, start = top_eigenpairs(partial(np.matmul, square), len(square), width, 1e-5, width=width)
    start = features.weights.T @ start[:, own > landmarks.tolerance * own[0]]
    size = len(source) * len(landmarks)
    values = DerivedRows([(source, landmarks.values)], len(landmarks))
    means = np.empty(len(landmarks))

    def product(vectors: np.ndarray) -> np.ndarray:
        work = partial(_block_scatter_times, features.weights @ vectors, features.offset @ vectors)
        return executor.map_reduce(work, rows)

    def multiply(vectors: np.ndarray) -> np.ndarray:
        sums = times(vectors)
        means[:] = sums[:-1, -1] / len(source)
        return features.weights.T @ (sums[:-1, :-1] - np.outer(means, sums[-1, :-1]))

    with (
        executor.load(values, 3e-9 * size, keep=4 * size <= _MOST_CHEAP_BYTES) as rows,
        progress.task("Principal axes", unit="passes") as task,
    ):
        times = remembered(product, checkpoint, task)
        tol = tolerance_for_smallest(tol, own[:count])
        found, axes = top_eigenpairs(multiply, len(start), count, tol, width=width, start=start)
    found = np.where(found > landmarks.tolerance * found[0], found, 0)
    weights = features.weights @ axes @ (np.eye(len(found), count) * (found > 0)[:, None])
    eigenvalues = np.pad(found, (0, count - len(found)))
    return KernelComponents(KernelExpansion(landmarks, weights, means @ weights), eigenvalues)


def _block_scatter_times(
    weights: np.ndarray, offset: np.ndarray, values: np.ndarray, first_row: int
) -> np.ndarray:
    """With `P = values @ weights - offset`, return `[values, 1].T @ [P, 1]`."""
    points = np.ones((len(values), len(offset) + 1), values.dtype)
    points[:, :-1] = values @ weights.astype(values.dtype) - offset
    return np.vstack([values.T @ points, points.sum(axis=0, dtype=np.float64)])
