"""Cosine coefficients of series."""

import numpy as np
from scipy import fft

from salsa_dr.methods.sketches.series import SeriesTransform


class DCT(SeriesTransform):
    """Some coefficients of each series' orthonormal cosine transform (type II).

    Unlike the Fourier transform it does not join a series' end to its start, so it needs fewer
    coefficients for series with a trend. Parameters and attributes are as for `DFT`.

    Examples
    --------
    >>> DCT(1).fit_transform([[3, 2, 1, 2]]).round(3).tolist()
    [[4.0]]
    """

    name = "dct"

    @staticmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        return np.asarray(fft.dct(series, norm="ortho"))

    @staticmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        return np.asarray(fft.idct(coefficients, norm="ortho"))
