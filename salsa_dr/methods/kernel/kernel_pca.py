"""Kernel principal component analysis: exactly, or within the span of some landmarks."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.errors import InputError
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.base import placing
from salsa_dr.methods.base.declaration import Dimensions, LandmarkCount, Standardize, estimator
from salsa_dr.methods.kernel.kernel_method import LANDMARKS, KernelMethod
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
from salsa_dr.neighbors.points import DistinctRows
from salsa_dr.numerics.eigen import remembered, top_eigenpairs, top_eigenpairs_with_images
from salsa_dr.numerics.moments import require_finite
from salsa_dr.parameters import Seed
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.rows import MemorySource, RowSource
from salsa_dr.storage.serialization import storable
from salsa_dr.storage.subsets import DerivedRows

log = logging.getLogger(__name__)

_MOST_IN_FLOAT64 = 2_000  # the kernel matrix of no more distinct rows is held, in float64
_MOST_TO_FINEST = 8_000  # passes over no more distinct rows cost little, so they go on for longer
_TOLERANCE = 1e-3  # on residuals; the coordinates come from one more product, and are better
_GUIDES = 512  # the exact search starts from the answer that so many landmarks give
_MOST_PAIRS = 10**10  # the most that an exact fit gives each worker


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


def _require_few_pairs(source: RowSource, executor: Executor) -> None:
    """Forecast a long exact fit, and refuse one that is out of proportion to the workers."""
    n_rows, workers = len(source), executor.n_workers
    pairs = n_rows**2 / 2
    # A fit makes about three passes. These costs were measured by benchmarks/linear.py.
    pair_seconds = 8e-9 + (6e-11 * source.shape[1] if source.form == "dense" else 0)
    minutes = pairs * pair_seconds / workers / 60
    forecast = (
        f"Exact kernel PCA of {n_rows:,} rows compares {pairs / 1e9:,.1f} billion pairs in each "
        f"pass, and would take about {minutes:,.0f} min on {workers:,} worker(s)."
    )
    if pairs > _MOST_PAIRS * workers:
        raise InputError(
            f"{forecast} The limit is {_MOST_PAIRS / 1e9:.0f} billion pairs a worker. Give "
            f"n_landmarks (--n-landmarks) a number, such as {LANDMARKS}, or use at least "
            f"{math.ceil(pairs / _MOST_PAIRS):,} workers."
        )
    if minutes > 1:
        log.warning(f"{forecast} A number as n_landmarks (--n-landmarks) would be quicker.")


@estimator
class KernelPCA(KernelMethod[KernelComponents]):
    """Principal components in a kernel's feature space (Schölkopf, Smola and Müller).

    The coordinates are the top eigenvectors of the centred kernel matrix, times the roots of their
    eigenvalues. The matrix is not held: a block eigensolver multiplies by it a tile at a time.
    Beyond 50,000 rows, the components of all the rows are found within the span of landmarks.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions of the map.
    kernel : str, default="auto"
        The similarity of two rows: "linear", "poly", "rbf", "sigmoid", "tanimoto" or
        "intersection". "auto" is Tanimoto for fingerprints, and otherwise the Gaussian kernel,
        "rbf". With "precomputed" the input is a square kernel matrix, and new rows are given by
        their kernel with the fitted rows.
    gamma : float, default=None
        The scale in the kernels rbf, `exp(-gamma |x - y|^2)`, poly, `(gamma x.y + coef0)^degree`,
        and sigmoid, `tanh(gamma x.y + coef0)`. By default it is one over the total variance for
        rbf, and one over the mean of `|x|^2` for the others.
    degree : int, default=3
        The power in the poly kernel.
    coef0 : float, default=1.0
        The constant in the poly and sigmoid kernels.
    n_landmarks : int or "all", default=None
        Work in the span of this many rows (Nystrom's method), or of "all" to be exact. By default
        all rows are used up to 50,000 of them, and 2,000 beyond that.
    standardize : bool or "auto", default="auto"
        Scale each column to a variance of 1, in the fit and for new rows. "auto" does so for a
        table in which a few named columns swamp the rest.
    random_state : int, generator or None, default=0
        The seed of the sample of landmarks.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The fitted rows' coordinates. An axis whose eigenvalue is not positive is zero.
    eigenvalues_ : ndarray of shape (n_components,)
        The algebraically largest eigenvalues of the centred kernel matrix.
    kernel_ : str
        The name of the kernel that was used.
    gamma_ : float or None
        The scale that was used, if the kernel has one.
    n_landmarks_ : int
        The number of distinct rows that a new row is compared with.
    standardized_ : bool
        Whether the columns were scaled to a variance of 1.

    References
    ----------
    .. [1] B. Schölkopf, A. Smola and K.-R. Müller, "Nonlinear component analysis as a kernel
       eigenvalue problem", Neural Computation 10(5), 1998.
    .. [2] C. K. I. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines",
       Advances in Neural Information Processing Systems 13, 2001.

    Examples
    --------
    >>> corners = np.array([[0, 0], [3, 0], [0, 4], [3, 4]])
    >>> KernelPCA(kernel="linear").fit(corners).eigenvalues_.round(6).tolist()
    [16.0, 9.0]
    """

    _name = "kernel-pca"
    _most_exact = 50_000

    n_components: Dimensions = 2
    _: KW_ONLY
    n_landmarks: LandmarkCount = None
    standardize: Standardize = "auto"
    random_state: Seed = 0
    checkpoint: PathLike | None = None

    def _solve(
        self, source: RowSource, executor: Executor, checkpoint: Checkpoint
    ) -> KernelComponents:
        # A precomputed kernel is at hand already, so by default all of it is used.
        given = self.n_landmarks or ("all" if self._takes_matrix else None)
        count = self._landmark_count(source, given)
        if count == len(source) and not self._takes_matrix:
            _require_few_pairs(source, executor)
        what = f"{self.n_components:,} components of {count:,} rows"
        require_memory(500 * self.n_components * count, what, "Ask for fewer.")
        seed = self._seed(checkpoint)
        landmarks, points = self._draw_landmarks(
            source, executor, count, seed, self.kernel, self.gamma
        )
        n_axes = self.n_components
        if count < len(source):
            landmarks = landmarks.in_float32()
            found = spanned_components(landmarks, source, executor, checkpoint, n_axes, _TOLERANCE)
        elif points is None:
            with products_of_matrix(source, executor, checkpoint) as times:
                found = exact_components(times, landmarks, np.ones(count), n_axes, tol=1e-8)
        elif len(points) <= _MOST_IN_FLOAT64:
            times = partial(np.matmul, landmarks.square(source, executor))
            found = exact_components(times, landmarks, points.masses, n_axes, tol=1e-9)
        else:
            landmarks = landmarks.in_float32()
            start, tol = self._guess(landmarks, points, source, executor, seed)
            with products_of_pairs(landmarks, points.masses, executor, checkpoint) as times:
                found = exact_components(times, landmarks, points.masses, n_axes, tol, start=start)
        if not found.eigenvalues[0]:
            raise InputError(
                "The centred kernel has no positive eigenvalue. Give another kernel or gamma; for "
                "a matrix of distances, use ClassicalMDS with metric='precomputed'."
            )
        if points is None or found.fitted is None:  # placing gives equal rows equal coordinates
            return replace(found, fitted=None)
        return replace(found, fitted=found.fitted[points.places])

    def _guess(
        self,
        landmarks: KernelLandmarks,
        points: DistinctRows,
        source: RowSource,
        executor: Executor,
        seed: int,
    ) -> tuple[np.ndarray | None, float]:
        """Return rough coordinates, which save most passes over all pairs, and a tolerance."""
        few = replace(landmarks.reference, rows=points.rows[points.sample(_GUIDES, seed)])
        guides = replace(landmarks, reference=few)
        count = max(BLOCK_WIDTH, 2 * self.n_components)
        try:
            rough = spanned_components(guides, source, executor, None, count=count, tol=0.03)
        except InputError:  # so few rows may all look alike
            return None, FINEST_TOL
        guess = placing.gather(executor, rough.expansion.place, MemorySource(points.rows))
        tol = _TOLERANCE if len(points) > _MOST_TO_FINEST else FINEST_TOL
        tol = tolerance_for_smallest(tol, rough.eigenvalues[: self.n_components])
        return guess["embedding"][:, rough.eigenvalues > 0], tol

    def _fitted(self) -> placing.Results | None:
        return None if self._model.fitted is None else {"embedding": self._model.fitted}

    def _set_attributes(self) -> None:
        super()._set_attributes()
        self.eigenvalues_ = self._model.eigenvalues

    def _headlines(self) -> dict[str, object]:
        return super()._headlines() | self._attributes("eigenvalues")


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
