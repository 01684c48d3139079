"""A few top eigenpairs of a symmetric matrix that is known only by its products."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from salsa_dr import progress
from salsa_dr.storage.checkpoints import Checkpoint

_BLOCK = 16  # vectors in a product: as many as a kernel handles for the price of one
_MOST_PRODUCTS = 300
_MOST_BLOCKS, _BLOCKS_KEPT = 10, 3  # in the basis, before and after a restart


def top_eigenpairs(
    multiply: Callable[[np.ndarray], np.ndarray],
    size: int,
    count: int,
    tol: float = 1e-3,
    width: int | None = None,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and vectors of `top_eigenpairs_with_images`."""
    return top_eigenpairs_with_images(multiply, size, count, tol, width, start)[:2]


def top_eigenpairs_with_images(
    multiply: Callable[[np.ndarray], np.ndarray],
    size: int,
    count: int,
    tol: float = 1e-3,
    width: int | None = None,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `count` algebraically largest eigenvalues, their vectors, and their products.

    This is block Lanczos with full reorthogonalisation and thick restarts, so it holds a fixed
    number of vectors. `multiply` takes and returns a matrix of `size` rows, and is usually one
    pass over the data. The search stops when every residual is below `tol` times the largest
    eigenvalue; eigenvalues are then good to about `tol**2`. Each vector's largest entry is
    positive. `width` is the number of vectors in a product, and at least `count`. The columns of
    `start` are first guesses.
    """
    width = min(size, max(count, width or max(_BLOCK, 2 * count)))
    block = np.random.default_rng(0).standard_normal((size, width))
    if start is not None:
        guesses = start[:, :width][:, start[:, :width].any(axis=0)]
        block[:, : guesses.shape[1]] = guesses * (size**0.5 / np.linalg.norm(guesses, axis=0))
    basis, images = np.empty((2, min(size, _MOST_BLOCKS * width), size))  # a vector in each row
    projected, used = np.empty((len(basis), len(basis))), 0
    for _ in range(_MOST_PRODUCTS):
        for _ in range(2):  # twice, because a block may lie almost within the basis
            block = _orthonormal(block - ((basis[:used] @ block).T @ basis[:used]).T)
        image = multiply(block)
        new = slice(used, used + block.shape[1])
        used = new.stop
        basis[new], images[new] = block.T, image.T
        projected[:used, new] = basis[:used] @ image
        values, mixing = np.linalg.eigh(projected[:used, :used], "U")
        largest, values, mixing = np.abs(values).max(), values[::-1], mixing.T[::-1].copy()
        vectors = mixing[:count] @ basis[:used]
        products = mixing[:count] @ images[:used]
        residuals = products - values[:count, None] * vectors
        if (residual := np.linalg.norm(residuals, axis=1).max()) <= tol * largest or used == size:
            break
        block = image[:, : size - used]
        if used == len(basis):
            used = _BLOCKS_KEPT * width
            basis[:used], images[:used] = mixing[:used] @ basis, mixing[:used] @ images
            projected[:used, :used] = np.diag(values[:used])
            block = (images[:width] - values[:width, None] * basis[:width]).T
    else:
        from sklearn.exceptions import ConvergenceWarning  # slow for a worker to import

        message = (
            f"The top eigenvalues lie so close together that after {_MOST_PRODUCTS} passes their "
            f"vectors have residuals of {residual / largest:.0e}, not {tol:.0e}. Axes may be mixed."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    peaks = vectors[np.arange(len(vectors)), np.abs(vectors).argmax(axis=1)]
    signs = np.sign(peaks)
    return values[:count], np.ascontiguousarray(vectors.T * signs), products.T * signs


def _orthonormal(block: np.ndarray) -> np.ndarray:
    """Return a basis for the columns: through their small Gram matrix, unless nearly dependent."""
    values, mixing = np.linalg.eigh(block.T @ block)
    clear = values[0] > 1e-10 * values[-1]
    return np.asarray(block @ (mixing / np.sqrt(values)) if clear else np.linalg.qr(block)[0])


def peak_signs(axes: np.ndarray) -> np.ndarray:
    """Return the sign of each column's largest entry."""
    peaks = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    return np.where(peaks < 0, -1, 1)


def signed(axes: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive."""
    return np.ascontiguousarray(axes * peak_signs(axes))


def remembered(
    product: Callable[[np.ndarray], np.ndarray], checkpoint: Checkpoint | None, task: progress.Task
) -> Callable[[np.ndarray], np.ndarray]:
    """Count an eigensolver's passes, and keep their results for a run that resumes."""

    def times(vectors: np.ndarray) -> np.ndarray:
        task.advance()
        name = f"product {task.done}"
        return (
            checkpoint.remember(name, partial(product, vectors)) if checkpoint else product(vectors)
        )

    return times
