"""Haar wavelet coefficients of series."""

from types import ModuleType

import numpy as np

from salsa_dr.extras import require_extra
from salsa_dr.methods.base.declaration import estimator
from salsa_dr.methods.sketches.series import SeriesTransform


@estimator
class Haar(SeriesTransform):
    """Some orthonormal Haar coefficients of each series (Chan and Fu 1999).

    The order is the constant, then the details from the coarsest to the finest. Series are padded
    with zeros to a power of two, which changes no distance; that many coefficients can be kept.
    Distances between sketches never exceed the true ones. It needs the extra `haar`.

    Parameters
    ----------
    n_components : int, default=2
        The number of coefficients kept of each series, which is at most the series' length rounded
        up to a power of two.
    keep : {"first", "energy"}, default="first"
        Keep the first coefficients, which are the coarsest; or those with the largest mean square,
        largest first.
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
        The wavelets that are kept: a sketch is `series @ components_.T`.

    References
    ----------
    .. [1] K.-P. Chan and A. W.-C. Fu, "Efficient time series matching by wavelets", International
       Conference on Data Engineering, 1999.

    Examples
    --------
    >>> Haar(2).fit_transform([[3, 2, 1, 2]]).round(3).tolist()
    [[4.0, 1.0]]
    """

    _name = "haar"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _pywt()

    @staticmethod
    def _size(length: int) -> int:
        return 1 << (length - 1).bit_length()

    @staticmethod
    def _forward(series: np.ndarray) -> np.ndarray:
        length = series.shape[1]
        padded = np.pad(series, ((0, 0), (0, Haar._size(length) - length)))
        return np.hstack(_pywt().wavedec(padded, "haar"))

    @staticmethod
    def _backward(coefficients: np.ndarray) -> np.ndarray:
        cuts = 2 ** np.arange(coefficients.shape[1].bit_length() - 1)
        return _pywt().waverec(np.hsplit(coefficients, cuts), "haar")


def _pywt() -> ModuleType:
    require_extra("pywt", "haar", "The Haar transform")
    import pywt

    return pywt
