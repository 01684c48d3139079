"""Cosine coefficients of series."""

import numpy as np
from scipy import fft

from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.sketches.series import SeriesTransform


@estimator
class DCT(SeriesTransform):
    """Some coefficients of each series' orthonormal cosine transform (type II).

    Unlike the Fourier transform it does not join a series' end to its start, so it needs fewer
    coefficients for series with a trend. The coefficients are in order of frequency, and distances
    between sketches never exceed the true ones.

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
        The cosine waves that are kept: a sketch is `series @ components_.T`.

    References
    ----------
    .. [1] N. Ahmed, T. Natarajan and K. R. Rao, "Discrete cosine transform", IEEE Transactions on
       Computers C-23(1), 1974.

    Examples
    --------
    >>> DCT(1).fit_transform([[3, 2, 1, 2]]).round(3).tolist()
    [[4.0]]
    """

    _name = "dct"

    @staticmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        return fft.dct(series, norm="ortho")

    @staticmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        return fft.idct(coefficients, norm="ortho")
