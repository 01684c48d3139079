"""How to fit any registered method, whatever it needs beside the rows."""

import numpy as np

from salsa_dr.methods.base.registry import METHODS, method_class

# SkipGram reads sentences or molecules, not rows of numbers.
ON_ROWS = [name for name in METHODS if name != "skipgram"]


def target(method, X):
    """Return y for a supervised method. It follows from each row alone, so equal rows agree."""
    if method._target is None:
        return None
    mixed = np.asarray(X, float) @ np.random.default_rng(0).normal(size=(X.shape[1], 4))
    if method._target == "view":
        return np.tanh(mixed / mixed.std())
    return np.searchsorted(np.quantile(mixed[:, 0], [0.25, 0.5, 0.75]), mixed[:, 0])


def fit(estimator, X):
    return estimator.fit(X, target(estimator, X))


def fit_transform(estimator, X):
    return estimator.fit_transform(X, target(estimator, X))


def hurried(name, monkeypatch):
    """Return a method's class. Where its default fit is long, it is shortened."""
    method = method_class(name)
    if name == "autoencoder":
        monkeypatch.setitem(method.__init__.__kwdefaults__, "max_iter", 3)
    return method
