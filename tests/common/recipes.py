"""How to fit any registered method, whatever it needs beside the rows."""

import numpy as np

from salsa_dr.methods.registry import METHODS

# SkipGram reads sentences or molecules, not rows of numbers.
ON_ROWS = [name for name in METHODS if name != "skipgram"]


def target(method, X):
    """Return y for a supervised method. It follows from each row alone, so equal rows agree."""
    if method.target is None:
        return None
    mixed = np.asarray(X, float) @ np.random.default_rng(0).normal(size=(X.shape[1], 4))
    if method.target == "view":
        return np.tanh(mixed / mixed.std())
    return np.searchsorted(np.quantile(mixed[:, 0], [0.25, 0.5, 0.75]), mixed[:, 0])


def fit(estimator, X):
    return estimator.fit(X, target(estimator, X))


def fit_transform(estimator, X):
    return estimator.fit_transform(X, target(estimator, X))
