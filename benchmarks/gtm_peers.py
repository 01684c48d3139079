"""GTM's peers behind one interface, and one formula that scores them all.

Each peer's `one_pass(X, k, m)` returns a function that makes one E and M pass, and its
`fit(X, k, m)` returns centres and a noise variance.
"""

import contextlib
import io

import numpy as np
from scipy.special import logsumexp


def log_likelihood(X, centres, variance):
    """Return the mean log-likelihood of an equal mixture of isotropic Gaussians."""
    X = X.astype(float)
    squared = (X**2).sum(axis=1)[:, None] - 2 * X @ centres.T + (centres**2).sum(axis=1)
    mixing = logsumexp(-squared / (2 * variance), axis=1).mean() - np.log(len(centres))
    return mixing - X.shape[1] / 2 * np.log(2 * np.pi * variance)


class Ugtm:
    name = "ugtm"

    def one_pass(self, X, k, m):
        from ugtm import ugtm_core as core
        from ugtm import ugtm_gtm

        X = X.astype(float)
        start = ugtm_gtm.initialize(X, k, m, 0.3)
        distances, phi = core.createDistanceMatrix(start.matY, X), start.matPhiMPlusOne

        def run():
            R = core.createRMatrix(core.createPMatrix(distances, start.betaInv, X.shape[1]))
            W = core.optimWMatrix(R, phi, core.createGMatrix(R), X, start.betaInv, 0.1)
            core.optimBetaInv(
                R, core.createDistanceMatrix(core.createYMatrix(W, phi), X), X.shape[1]
            )

        return run

    def fit(self, X, k, m):
        from ugtm import ugtm_gtm

        X = X.astype(float)
        fitted = ugtm_gtm.optimize(X, ugtm_gtm.initialize(X, k, m, 0.3), 0.1, 200, verbose=False)
        return fitted.matY.T, fitted.betaInv


class ChemographyKit:
    name = "ChemographyKit"

    def _fitted(self, X, k, m, **options):
        import torch
        from chemographykit.gtm import GTM

        rows = torch.from_numpy(X.astype(float))
        model = GTM(
            num_nodes=k * k, num_basis_functions=m * m, basis_width=1.0, reg_coeff=1.0, **options
        )
        with contextlib.redirect_stderr(io.StringIO()):
            model.fit(rows)
        return model, rows

    def one_pass(self, X, k, m):
        model, rows = self._fitted(X, k, m, max_iter=1)
        distances = model.kernel(model.phi @ model.weights, rows)
        return lambda: model.m_step(rows, model.e_step(rows, distances)[0])

    def fit(self, X, k, m):
        model, _ = self._fitted(X, k, m)
        return (model.phi @ model.weights).numpy(), 1 / float(model.beta)


def dense_pass(X, centres, variance, phi, pool):
    """Return one E and M pass in dense float32 NumPy, as quick as we could make it.

    Tiles stay in cache and are shared among the pool's threads, the arithmetic is in place,
    exponents are clamped clear of denormals, and the rows meet the cheaper of R and R phi.
    """
    mean = X.mean(axis=0)
    X, Y = (X - mean).astype(np.float32), (centres - mean).astype(np.float32)
    scaled = np.ascontiguousarray(Y.T / np.float32(variance))
    offsets, squares = (Y**2).sum(axis=1) / np.float32(2 * variance), float((X**2).sum())
    (n_nodes, n_basis), n_features, phi32 = phi.shape, X.shape[1], phi.astype(np.float32)
    project = n_basis * (n_nodes + n_features) < n_nodes * n_features

    def tile(start):
        rows = X[start : start + 512]
        R = rows @ scaled
        R -= offsets
        R -= (top := R.max(axis=1, keepdims=True))
        np.exp(np.maximum(R, -40, out=R), out=R)
        R /= (total := R.sum(axis=1, keepdims=True))
        return R.sum(axis=0), (R @ phi32 if project else R).T @ rows, (top + np.log(total)).sum()

    def run():
        mass, moments, _ = map(sum, zip(*pool.map(tile, range(0, len(X), 512)), strict=True))
        gram, moments = phi.T @ (mass[:, None] * phi), moments if project else phi.T @ moments
        W = np.linalg.solve(gram + 1e-3 * np.eye(n_basis), moments)
        return phi @ W, (squares - np.vdot(W, 2 * moments - gram @ W)) / X.size

    return run
