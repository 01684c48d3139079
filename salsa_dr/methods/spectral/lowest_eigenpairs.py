"""The lowest eigenpairs of a sparse matrix, above a known null vector. One machine finds them."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from salsa_dr import progress
from salsa_dr.execution.local_pool import LocalPool
from salsa_dr.execution.resources import require_memory
from salsa_dr.methods.spectral.recurrence_kernels import LANES, advance
from salsa_dr.methods.spectral.sparse_systems import SparseSystem
from salsa_dr.numerics.eigen import top_eigenpairs
from salsa_dr.numerics.lanes import aligned

_MOST_DENSE = 200  # a matrix of no more rows is solved as a dense one
_TOL = 1e-6  # about the error of a vector
_GROWTH = 6.0  # the logarithm of what one filter may gain, so that the vectors stay independent
_DOUBT = 3  # a square's Ritz values fall slowly, so iteration is dearer than it looks
_AXIS_BYTES = 160  # what the solvers' bases take for each node and axis
_MOST_DEGREE = 2000
_UNFINISHED = (
    "The lowest eigenvalues lie too close together to tell apart in a graph this large (residual "
    "{:.1g}), so the axes mix several of the lowest vectors. Use more neighbours, or n_landmarks."
)
_SHIFT = 1e-14  # keeps the factors of a graph that is connected only in name from being singular


def lowest_eigenpairs(
    matrix: sparse.csr_array,
    null: np.ndarray,
    count: int,
    pin: int,
    threads: int,
    squared: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` lowest eigenvalues above the null vector's, and their unit vectors.

    They are those of `matrix`, which is then symmetric and positive semidefinite, or if `squared`
    of `matrix.T @ matrix`. That is never formed: its factors are far denser, and its condition is
    the square. The diagonal is all ones. `pin` is a row at which the null vectors of the matrix
    and of its transpose are far from zero. Each vector's largest entry is positive, and there are
    zeros where the matrix is too small.
    """
    size = len(null)
    null = null / np.linalg.norm(null)
    what = f"{count:,} eigenvectors of a graph of {size:,} nodes"
    require_memory(size * (count + 4) * _AXIS_BYTES, what, "Ask for fewer, or give n_landmarks.")
    if size <= max(_MOST_DENSE, 4 * count):
        # From a random basis, so that a repeated eigenvalue's vectors put no rows together.
        vectors = _basis(np.random.default_rng(0).standard_normal((size, size - 1)), null)
    else:
        system = SparseSystem.of(matrix, symmetric=not squared)
        with LocalPool(threads, matrix.nnz // 6) as pool:
            found = _by_chebyshev_filter(system, null[system.order], count, squared, pool)
        if found is None:
            found = _by_factorization(
                system, null[system.order], count, system.order == pin, squared
            )
        vectors = system.restore(found)
    values, vectors = (part[..., :count] for part in _ritz(matrix, vectors, squared))
    sizes = np.abs(vectors)
    peaks = (sizes > (1 - 1e-4) * sizes.max(axis=0)).argmax(axis=0)  # the first of a tie
    vectors = vectors * np.sign(vectors[peaks, range(len(values))])
    missing = count - len(values)
    return np.pad(np.maximum(values, 0), (0, missing)), np.pad(vectors, ((0, 0), (0, missing)))


def _orthogonal_to(vectors: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return vectors - np.outer(direction @ vectors, direction).T


def _basis(vectors: np.ndarray, null: np.ndarray) -> np.ndarray:
    return np.linalg.qr(_orthogonal_to(vectors, null))[0]


def _ritz(
    matrix: sparse.csr_array, basis: np.ndarray, squared: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Rayleigh-Ritz values and vectors within the span of `basis`."""
    image = matrix @ basis
    values, mixing = np.linalg.eigh((image if squared else basis).T @ image)
    return values, basis @ mixing


def _by_chebyshev_filter(
    system: SparseSystem, null: np.ndarray, count: int, squared: bool, pool: LocalPool
) -> np.ndarray | None:
    """Iterate a subspace under Chebyshev polynomials that damp all that lies above it.

    Return None as soon as factorising looks cheaper.
    """
    if not system.products:
        return None
    matrix = system.matrix
    width = -(-(3 * count // 2 + 4) // LANES) * LANES
    ceiling = _top_eigenvalue_bound(matrix, squared)
    step = _stepper(matrix, width, squared, pool)
    current, previous = aligned((2, len(null), width), np.float64)
    current[:] = np.random.default_rng(0).standard_normal(current.shape)
    with progress.task("Eigenvectors", unit="products") as task:
        while True:
            values, current[:] = _ritz(matrix, _basis(current, null), squared)
            previous[:] = current * values
            step(current, (1.0, 0.0, -1.0), previous)
            residual, cut = np.linalg.norm(previous[:, :count], axis=0).max(), values[-1]
            if residual <= _TOL * cut + 1e-14 * ceiling:
                return current[:, :count]
            cut = np.clip(max(cut, 1.05 * values[count - 1]), 1e-12 * ceiling, 0.99 * ceiling)
            middle, radius = (ceiling + cut) / 2, (ceiling - cut) / 2
            degree = int(_GROWTH / np.arccosh(middle / radius)) + 1
            # Ritz values only fall, so this is about the least that is left to do.
            left = degree * (1 + squared) * np.log(residual / (_TOL * cut)) / _GROWTH
            expected = (task.done + left) * (_DOUBT if squared else 1)
            if system.factorizable and expected > system.products:
                return None
            if task.done > system.products and not system.factorizable:
                warnings.warn(_UNFINISHED.format(residual / cut), ConvergenceWarning, stacklevel=2)
                return current[:, :count]
            degree = min(degree, _MOST_DEGREE)
            step(current, (-1 / radius, middle / radius, 0.0), previous)
            for _ in range(degree - 1):
                current, previous = previous, current
                step(current, (-2 / radius, 2 * middle / radius, -1.0), previous)
            current, previous = previous, current
            task.advance(degree * (1 + squared))


def _top_eigenvalue_bound(matrix: sparse.csr_array, squared: bool) -> float:
    """Return a close bound on the top eigenvalue, which is below that of the absolute values."""
    sizes, vector = abs(matrix), np.ones(matrix.shape[0])
    for _ in range(5):
        last, vector = vector, sizes.T @ (sizes @ vector) if squared else sizes @ vector
    return float((vector / last).max())


def _stepper(
    matrix: sparse.csr_array, width: int, squared: bool, pool: LocalPool
) -> Callable[..., None]:
    """Return what sets `out` to `factors` times (the product with `vectors`, vectors, out)."""
    forward, backward = (
        (one.indptr.astype(np.int64), one.indices.astype(np.uint32), one.data)
        for one in (matrix, matrix.T.tocsr() if squared else matrix)
    )
    halfway = aligned((matrix.shape[0], width), np.float64)
    halfway.fill(0)

    def share(*arguments: object) -> None:
        pool.run([partial(advance, *arguments, *span) for span in pool.ranges(len(halfway))])

    def step(vectors: np.ndarray, factors: tuple[float, ...], out: np.ndarray) -> None:
        if squared:
            share(*forward, vectors, vectors, (1.0, 0.0, 0.0), halfway)
        share(*backward, halfway if squared else vectors, vectors, factors, out)

    return step


def _by_factorization(
    system: SparseSystem, null: np.ndarray, count: int, pin: np.ndarray, squared: bool
) -> np.ndarray:
    """Find the top of the pseudo-inverse. A 1 on the diagonal at `pin` makes the matrix regular.

    It changes no solution that exists: there the solution is zero, or the equation would fail.
    """
    with progress.task("Factorising", unit="solves") as task:
        factors = system.factors(pin + _SHIFT)
        left = factors.solve(pin.astype(np.float64), "T") if squared else null
        left = left / np.linalg.norm(left)  # the transpose's null vector

        def multiply(vectors: np.ndarray) -> np.ndarray:
            task.advance()
            vectors = _orthogonal_to(vectors, null)
            if squared:
                vectors = _orthogonal_to(factors.solve(vectors, "T"), left)
            return _orthogonal_to(factors.solve(vectors), null)

        return _basis(top_eigenpairs(multiply, len(null), count, 1e-9, width=count)[1], null)
