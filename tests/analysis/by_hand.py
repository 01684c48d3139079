"""Answers from plain NumPy and SciPy."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax


def responsibilities(gtm, X, temperature=1):
    squares = cdist(np.asarray(X, float), gtm.node_centers_, "sqeuclidean")
    return softmax(-squares / (2 * gtm.noise_variance_ * temperature), axis=1)


def tanimoto(A, B):
    return cdist(np.asarray(A, bool), np.asarray(B, bool), "jaccard")
