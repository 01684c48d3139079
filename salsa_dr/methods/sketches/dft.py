"""Fourier coefficients of series."""

import numpy as np
from scipy import fft

from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.sketches.series import SeriesTransform


@estimator
class DFT(SeriesTransform):
    """Some Fourier coefficients of each series (Agrawal, Faloutsos and Swami 1993).

    They are real numbers, in the order: the constant, then the real and the imaginary part at each
    frequency. A frequency also stands for its mirror image, so it is weighted by the root of 2. The
    transform is then orthonormal, and distances between sketches never exceed the true ones.

    Parameters
    ----------
    n_components : int, default=2
        The number of coefficients kept of each series, which is at most the series' length.
    keep : {"first", "energy"}, default="first"
        Keep the first coefficients, which are those of the lowest frequencies; or those with the
        largest mean square, largest first.
    checkpoint : path or URL, default=None
        A folder for the state of the fit. An interrupted fit resumes from it when it is run again.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_rows, n_components)
        The sketch of each fitted series.
    coefficients_ : ndarray of shape (n_components,)
        The places of the kept coefficients among them all.
    energy_ratio_ : ndarray of shape (n_components,) or None
        Each kept coefficient's share of the energy. It is None with `keep="first"`.
    components_ : ndarray of shape (n_components, length)
        The waves that are kept: a sketch is `series @ components_.T`.

    References
    ----------
    .. [1] R. Agrawal, C. Faloutsos and A. Swami, "Efficient similarity search in sequence
       databases", Foundations of Data Organization and Algorithms, 1993.

    Examples
    --------
    >>> DFT(3).fit_transform([[3, 2, 1, 2]]).round(3).tolist()
    [[4.0, 1.414, 0.0]]
    """

    _name = "dft"

    @staticmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        parts = fft.rfft(series, norm="ortho").view(np.float64)
        parts[:, 1] = parts[:, 0]  # the constant has no imaginary part
        return parts[:, 1 : series.shape[1] + 1] * _weights(series.shape[1])

    @staticmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        length = coefficients.shape[1]
        parts = np.zeros((len(coefficients), length + 2 - length % 2))
        parts[:, 1 : length + 1] = coefficients / _weights(length)
        parts[:, 0], parts[:, 1] = parts[:, 1], 0
        return fft.irfft(parts.view(np.complex128), length, norm="ortho")


def _weights(length: int) -> np.ndarray:
    weights = np.full(length, np.sqrt(2))
    weights[[0, length % 2 - 1]] = 1  # the constant and any alternating wave mirror themselves
    return weights
