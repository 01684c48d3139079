"""Repulsion between many points, by convolution on a mesh (Hockney and Eastwood).

Masses are spread on the mesh by quadratic splines, one transform each way gives the potential, and
the push on a point is the slope of the same splines.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from salsa_dr.numerics.compiling import kernel, step

Array = np.ndarray
Three = tuple[np.float32, np.float32, np.float32]
Spline = tuple[np.uint64, Three, Three]

_FEWEST_NODES = 32  # along the longest axis
_SPARE_NODES, _NODES_A_POINT = 2_000_000, 16  # beyond these the mesh is made coarser
_WIDEST = 1.2  # spacing that carries a softening of 1
_REACH = 12.0  # the mesh wraps around, so the map's copies are kept at least this far away
_THREADED_NODES = 1 << 16
# The mesh is shifted by a multiple of this in each step, so that no lattice shows in the map.
_SHIFT = np.array([0.7548777, 0.5698403, 0.3819660])
_HALF, _ONE, _ZERO = np.float32(0.5), np.float32(1), np.float32(0)


class Potential(NamedTuple):
    """Values on a mesh, whose first node is at `origin`."""

    values: Array
    origin: Array
    spacing: float


def potential_of(
    points: Array,
    masses: Array,
    *,
    n_axes: int,
    power: float,
    softening: float,
    spacing: float,
    turn: int,
    threads: int,
) -> Potential:
    """Return the potential whose slope is minus twice the push; for t-SNE, it is the sum of q."""
    low, high = _bounds(points)[:, :n_axes].astype(np.float64)
    while 0 < (high - low).max() < _FEWEST_NODES * spacing:
        spacing /= 2
    most = _SPARE_NODES + _NODES_A_POINT * len(points)
    while math.prod(shape := _shape(high - low, spacing)) > most:
        spacing *= 2**0.25
    origin = (low - spacing * (0.01 + turn * _SHIFT[:n_axes] % 1)).astype(np.float32)
    mesh = np.zeros(shape, np.float32)
    _spread(points, masses, origin, np.float32(1 / spacing), mesh)
    workers = threads if mesh.size > _THREADED_NODES else 1
    spectrum = fft.rfftn(mesh, workers=workers)
    # A potential that is sharper than the mesh can carry would make points push themselves.
    blunting = max(0, (spacing / _WIDEST) ** 2 - softening)
    spectrum *= _response(shape, spacing, power, softening, blunting)
    if n_axes > 1:  # in place, where `irfftn` would make a copy
        spectrum = fft.ifftn(spectrum, axes=range(n_axes - 1), overwrite_x=True, workers=workers)
    return Potential(fft.irfft(spectrum, workers=workers), origin, spacing)


def _shape(extents: Array, spacing: float) -> tuple[int, ...]:
    """Return even sizes that are quick to transform, and that a growing map seldom changes."""
    margins = np.clip(extents, None, np.maximum(_REACH, extents / 8))
    counts = [int(count) + 6 for count in (extents + margins) / spacing]  # with the splines' ends
    units = [max(2, 1 << count.bit_length() >> 4) for count in counts]
    pairs = zip(counts, units, strict=True)
    return tuple(unit * fft.next_fast_len(-(-count // unit), real=True) for count, unit in pairs)


@lru_cache(maxsize=4)
def _response(
    shape: tuple[int, ...], spacing: float, power: float, softening: float, blunting: float
) -> Array:
    """Return the transform of a unit mass's potential, with the splines' blur undone."""
    logs, width = np.linspace(40, -25, 6500, retstep=True)
    squares = np.exp(logs)
    slopes = squares / ((softening + squares) * (1 + squares**power))
    table = -width * (np.cumsum(slopes) - slopes / 2)
    halves = np.ix_(*(np.arange(size // 2 + 1) for size in shape))
    gaps = blunting + sum(np.square(half * spacing) for half in halves)
    response = fft.dctn(np.interp(gaps, squares[::-1], table[::-1]), type=1)
    for half, size in zip(halves, shape, strict=True):
        response /= np.sinc(half / size) ** 6
    mirrored = (np.minimum(np.arange(size), size - np.arange(size)) for size in shape[:-1])
    return np.asarray(response.astype(np.float32)[np.ix_(*mirrored)])


@kernel
def _bounds(points: Array) -> Array:
    bounds = np.empty((2, points.shape[1]), np.float32)
    for axis in range(points.shape[1]):
        low = high = points[0, axis]
        for n in range(len(points)):
            low, high = min(low, points[n, axis]), max(high, points[n, axis])
        bounds[0, axis], bounds[1, axis] = low, high
    return bounds


@step
def _spline(place: float) -> Spline:
    """Return the first of three nodes, their weights for a place, and the weights' slopes."""
    node = np.uint32(place)
    after = place - np.float32(node)
    before = _ONE - after
    weights = _HALF * before * before, _HALF + before * after, _HALF * after * after
    return np.uint64(node), weights, (-before, before - after, after)


@step
def _stencil(
    point: Array, origin: Array, scale: float, mesh: Array
) -> tuple[Spline, Spline, Spline]:
    """Return the splines along three axes; a mesh with fewer lacks the first ones."""
    flat = np.uint64(0), (_ONE, _ZERO, _ZERO), (_ZERO, _ZERO, _ZERO)
    last = mesh.ndim - 1
    return (
        _spline((point[0] - origin[0]) * scale) if last > 1 else flat,
        _spline((point[last - 1] - origin[last - 1]) * scale) if last > 0 else flat,
        _spline((point[last] - origin[last]) * scale),
    )


@step
def _node(mesh: Array, layer: np.uint64, row: np.uint64, column: np.uint64) -> np.uint64:
    """Return the flat index of a node."""
    rows = mesh.shape[1] if mesh.ndim > 2 else 0
    return np.uint64((np.int64(layer) * rows + np.int64(row)) * mesh.shape[-1]) + column


@kernel
def _spread(points: Array, masses: Array, origin: Array, scale: float, mesh: Array) -> None:
    nodes = mesh.reshape(-1)
    for n in range(len(points)):
        (i, deep, _), (j, down, _), (k, across, _) = _stencil(points[n], origin, scale, mesh)
        for a in range(3 if mesh.ndim > 2 else 1):
            for b in range(3 if mesh.ndim > 1 else 1):
                start, mass = _node(mesh, i + a, j + b, k), masses[n] * deep[a] * down[b]
                for c in range(3):
                    nodes[start + np.uint64(c)] += mass * across[c]


@kernel
def read_off(points: Array, mesh: Array, origin: Array, spacing: float, out: Array) -> None:
    """Set `out` to the push on each point, and its last row to the potential."""
    nodes, scale, last = mesh.reshape(-1), np.float32(1 / spacing), mesh.ndim - 1
    for n in range(len(points)):
        deep, down, across = _stencil(points[n], origin, scale, mesh)
        value = along_deep = along_down = along_across = _ZERO
        for a in range(3 if last > 1 else 1):
            for b in range(3 if last > 0 else 1):
                start = _node(mesh, deep[0] + a, down[0] + b, across[0])
                level = slope = _ZERO
                for c in range(3):
                    level += across[1][c] * nodes[start + np.uint64(c)]
                    slope += across[2][c] * nodes[start + np.uint64(c)]
                value += deep[1][a] * down[1][b] * level
                along_deep += deep[2][a] * down[1][b] * level
                along_down += deep[1][a] * down[2][b] * level
                along_across += deep[1][a] * down[1][b] * slope
        slopes = along_deep, along_down, along_across
        for axis in range(mesh.ndim):
            out[axis, n] = -_HALF * scale * slopes[2 - last + axis]
        out[-1, n] = value
