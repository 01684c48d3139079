"""t-SNE's forces, in terms of the kernel `q = 1 / (1 + d^2)` of distances on the map.

A `table` is float32 of shape (3, padded count): the points' coordinates, with zeros for absent
axes. Each point's result is computed by itself, so threads may take any ranges of them.
"""

from typing import Any

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import fma, full, item, load, splat, total

Array = np.ndarray

_SETTLING_STEPS = 30


@kernel
def attract(
    starts: Array, indices: Array, weights: Array, table: Array, start: int, stop: int, out: Array
) -> None:
    """Set some rows of `out` to `sum p q (y_i - y_j)`. The CSR rows of p are whole `LANES`."""
    width, zero, one, deep = table.shape[1], full(table, 0), full(table, 1), out.shape[1] > 2
    longest = 0
    for row in range(start, stop):
        longest = max(longest, starts[row + 1] - starts[row])
    xs, ys = np.empty(longest, np.float32), np.empty(longest, np.float32)
    zs = np.zeros(longest, np.float32)
    for row in range(start, stop):
        first, count = starts[row], starts[row + 1] - starts[row]
        for n in range(count):
            other = item(indices, first + n)
            xs[n], ys[n] = item(table, other), item(table, width + other)
        for n in range(count if deep else 0):
            zs[n] = item(table, 2 * width + item(indices, first + n))
        x, y, z = splat(table, row), splat(table, width + row), splat(table, 2 * width + row)
        along_x = along_y = along_z = zero
        for n in range(0, count, LANES):
            a, b, c = x - load(xs, n), y - load(ys, n), z - load(zs, n)
            pull = load(weights, first + n) / fma(a, a, fma(b, b, fma(c, c, one)))
            along_x, along_y = fma(pull, a, along_x), fma(pull, b, along_y)
            along_z = fma(pull, c, along_z)
        _put(out, row, total(along_x), total(along_y), total(along_z))


@step
def _put(out: Array, row: int, x: float, y: float, z: float) -> None:
    for axis in range(out.shape[1]):
        out[row, axis] = (x, y, z)[axis]


@kernel
def repel(table: Array, start: int, stop: int, out: Array, sums: Array) -> None:
    """Set some rows of `out` to `sum q^2 (y_i - y_j)` over all points, and of `sums` to `sum q`."""
    width, zero, one = table.shape[1], full(table, 0), full(table, 1)
    counted = np.zeros(width, np.float32)
    counted[: len(out)] = 1
    for row in range(start, stop):
        x, y, z = splat(table, row), splat(table, width + row), splat(table, 2 * width + row)
        along_x = along_y = along_z = masses = zero
        counted[row] = 0
        for n in range(0, len(out), LANES):
            a, b, c = x - load(table, n), y - load(table, width + n), z - load(table, 2 * width + n)
            near = load(counted, n) / fma(a, a, fma(b, b, fma(c, c, one)))
            masses, push = masses + near, near * near
            along_x, along_y = fma(push, a, along_x), fma(push, b, along_y)
            along_z = fma(push, c, along_z)
        counted[row], sums[row] = 1, total(masses)
        _put(out, row, total(along_x), total(along_y), total(along_z))


@step
def _spline(t: float) -> tuple[float, float, float, float]:
    """Return the cubic B-spline's weights on four nodes, at `t` between the middle two."""
    u = 1 - t
    return u * u * u / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t * t * t / 6


@step
def _slopes(t: float) -> tuple[float, float, float, float]:
    u = 1 - t
    return -u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2


@step
def _by_gap(a: Any, b: Any) -> tuple[float, float, float, float]:
    """Sum the products of weights on nodes that are 0, 1, 2 and 3 apart."""
    return (
        a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3],
        a[0] * b[1] + a[1] * (b[0] + b[2]) + a[2] * (b[1] + b[3]) + a[3] * b[2],
        a[0] * b[2] + a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[3] * b[0],
    )


@kernel
def spread(places: Array, mesh: Array) -> None:
    """Add a unit of mass to the 4 x 4 nodes from each of the (2, n_points) `places` on."""
    for point in range(places.shape[1]):
        i, j = np.uint32(places[0, point]), np.uint32(places[1, point])
        down, across = _spline(places[0, point] - i), _spline(places[1, point] - j)
        for m in range(4):
            for n in range(4):
                mesh[i + m, j + n] += down[m] * across[n]


@kernel
def read_off(
    places: Array, mesh: Array, own: Array, factor: float, out: Array, values: Array
) -> None:
    """Interpolate the mesh as `spread` fills it: its `values`, and `factor` times its slopes.

    Each point's own share is taken out. `own` is what a node's mass gives the 4 x 4 from it on.
    """
    for point in range(places.shape[1]):
        i, j = np.uint32(places[0, point]), np.uint32(places[1, point])
        down, across = _spline(places[0, point] - i), _spline(places[1, point] - j)
        down_slopes, across_slopes = _slopes(places[0, point] - i), _slopes(places[1, point] - j)
        down_gaps, across_gaps = _by_gap(down, down), _by_gap(across, across)
        down_turns, across_turns = _by_gap(down, down_slopes), _by_gap(across, across_slopes)
        value = along_x = along_y = 0.0
        for m in range(4):
            level = slope = own_level = own_slope = 0.0
            for n in range(4):
                level += mesh[i + m, j + n] * across[n]
                slope += mesh[i + m, j + n] * across_slopes[n]
                own_level += own[m, n] * across_gaps[n]
                own_slope += own[m, n] * across_turns[n]
            value += down[m] * level - down_gaps[m] * own_level
            along_x += down_slopes[m] * level - down_turns[m] * own_level
            along_y += down[m] * slope - down_gaps[m] * own_slope
        values[point] = value
        _put(out, point, factor * along_x, factor * along_y, 0.0)


@kernel
def settle(weights: Array, indices: Array, points: Array, out: Array) -> None:
    """Move each row to where its neighbours' attraction balances, among the (n, 3) `points`.

    It starts at the neighbour with the most weight around it, so a row whose neighbours lie in two
    clusters lands in one of them, not in between.
    """
    for row in range(len(out)):
        count, best, x, y, z = indices.shape[1], -1.0, 0.0, 0.0, 0.0
        for trial in range(count + _SETTLING_STEPS):
            a, b, c = x, y, z
            if trial < count:
                start = indices[row, trial]
                a, b, c = points[start, 0], points[start, 1], points[start, 2]
            mass = to_x = to_y = to_z = 0.0
            for n in range(count):
                other = indices[row, n]
                u, v, w = points[other, 0] - a, points[other, 1] - b, points[other, 2] - c
                pull = weights[row, n] / (1 + u * u + v * v + w * w)
                mass += pull
                to_x, to_y, to_z = to_x + pull * u, to_y + pull * v, to_z + pull * w
            if trial >= count or mass > best:
                best, x, y, z = mass, a + to_x / mass, b + to_y / mass, c + to_z / mass
        _put(out, row, x, y, z)
