"""A few top eigenpairs of a symmetric matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

_BLOCK = 16  # vectors in a product: as many as a kernel handles for the price of one


def top_eigenpairs(
    multiply: Callable[[np.ndarray], np.ndarray],
    size: int,
    count: int,
    tol: float = 1e-3,
    max_products: int = 20,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` algebraically largest eigenvalues, and their vectors as columns.

    This is block Lanczos with full reorthogonalisation. `multiply` takes and returns a matrix of
    `size` rows, and is usually one pass over the data. The search stops when every residual is
    below `tol` times the largest eigenvalue; eigenvalues are then good to about `tol**2`.
    Each vector's largest entry is positive.
    """
    block = np.random.default_rng(0).standard_normal((size, min(size, max(_BLOCK, 2 * count))))
    basis, images = np.empty((size, 0)), np.empty((size, 0))
    for _ in range(max_products):
        for _ in range(2):  # twice, because a block may lie almost within the basis
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        image = multiply(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        projected = basis.T @ images
        values, mixing = np.linalg.eigh((projected + projected.T) / 2)
        largest, values, mixing = np.abs(values).max(), values[::-1], mixing[:, ::-1]
        values, vectors = values[:count], basis @ mixing[:, :count]
        residuals = np.linalg.norm(images @ mixing[:, :count] - vectors * values, axis=0)
        if basis.shape[1] == size or residuals.max() <= tol * largest:
            break
        block = image[:, : size - basis.shape[1]]
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, vectors * np.sign(peaks)
