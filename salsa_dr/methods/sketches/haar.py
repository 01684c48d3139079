"""Haar wavelet coefficients of series."""

import numpy as np
import pywt

from salsa_dr.methods.sketches.series import SeriesTransform


class Haar(SeriesTransform):
    """Some orthonormal Haar coefficients of each series (Chan and Fu 1999).

    The order is the constant, then the details from the coarsest to the finest. Series are padded
    with zeros to a power of two, which changes no distance; that many coefficients can be kept.
    Parameters and attributes are as for `DFT`.

    Examples
    --------
    >>> Haar(2).fit_transform([[3, 2, 1, 2]]).round(3).tolist()
    [[4.0, 1.0]]
    """

    name = "haar"

    @staticmethod
    def _size(length: int) -> int:
        return 1 << (length - 1).bit_length()

    @staticmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        length = series.shape[1]
        padded = np.pad(series, ((0, 0), (0, Haar._size(length) - length)))
        return np.hstack(pywt.wavedec(padded, "haar"))

    @staticmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        cuts = 2 ** np.arange(coefficients.shape[1].bit_length() - 1)
        return np.asarray(pywt.waverec(np.hsplit(coefficients, cuts), "haar"))
