"""t-SNE's repulsion on a line or a plane, by convolution on a mesh (Linderman and others).

The force is minus half the slope of the potential `sum q`, so one transform each way is enough.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from salsa_dr.methods.tsne import force_kernels

_SPACING, _FINEST = 0.5, 0.0625
_FEWEST_NODES, _MOST_NODES = 24, 4096  # along the longer axis
_ROUND_TO = 16  # nodes, so that a growing map seldom needs a new kernel


def repel_on_mesh(points: np.ndarray, out: np.ndarray, sums: np.ndarray) -> None:
    """Approximate `force_kernels.repel` for (n_points, 1 or 2) points."""
    places = np.zeros((2, len(points)))
    places[: points.shape[1]] = points.T
    places -= places.min(axis=1, keepdims=True)
    extents, spacing = places.max(axis=1), _SPACING if points.shape[1] > 1 else _SPACING / 2
    while extents.max() < _FEWEST_NODES * spacing and spacing > _FINEST:
        spacing /= 2
    while extents.prod() > (_MOST_NODES * spacing) ** 2:
        spacing *= 2
    places /= spacing
    rows, columns = (_ROUND_TO * (int(one / spacing + 4) // _ROUND_TO + 1) for one in extents)
    force_kernels.spread(places, mesh := np.zeros((rows, columns)))
    # The potential of a map that has not yet opened is nearly flat, and needs every digit.
    dtype = np.float32 if spacing >= _SPACING else np.float64
    height, width = (fft.next_fast_len(2 * count, real=True) for count in mesh.shape)
    spectrum = fft.fft(fft.rfft(mesh.astype(dtype, copy=False), width), height, axis=0)
    response, own = _kernel(height, width, spacing, dtype)
    spectrum *= response
    mesh[:] = fft.irfft(fft.ifft(spectrum, axis=0, overwrite_x=True)[:rows], width)[:, :columns]
    force_kernels.read_off(places, mesh, own, -0.5 / spacing, out, sums)


@lru_cache(maxsize=2)
def _kernel(height: int, width: int, spacing: float, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Return the transform of q, with the splines' blur undone, and a corner of its inverse."""
    down, across = (np.square(fft.fftfreq(size) * size * spacing) for size in (height, width))
    spectrum = fft.rfft2(1 / (1 + down[:, None] + across)).real
    for turns in (fft.fftfreq(height)[:, None], fft.rfftfreq(width)):
        spectrum /= np.square((2 + np.cos(2 * np.pi * turns)) / 3)
    return spectrum.astype(dtype), fft.irfft(fft.ifft(spectrum, axis=0)[:4], width)[:, :4].copy()
