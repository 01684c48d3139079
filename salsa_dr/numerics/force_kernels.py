"""The force layout's arithmetic. Points are float32, of shape (n_points, 2 or 3)."""

import numpy as np

from salsa_dr.kernels.compiling import kernel

Array = np.ndarray
ZERO, ONE = np.float32(0), np.float32(1)


@kernel
def attract(
    starts: Array, others: Array, weights: Array, points: Array, first: int, out: Array
) -> None:
    """Set `out` to each row's pull, and its last column to the stiffness of the row's edges."""
    deep = points.shape[1] > 2
    for row in range(len(out)):
        x, y, z = points[first + row, 0], points[first + row, 1], points[first + row, -1]
        along_x = along_y = along_z = stiffness = ZERO
        for edge in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            other = np.uint32(others[edge])
            a, b = points[other, 0] - x, points[other, 1] - y
            c = points[other, 2] - z if deep else ZERO
            pull = weights[edge] / (ONE + a * a + b * b + c * c)
            along_x, along_y, along_z = along_x + pull * a, along_y + pull * b, along_z + pull * c
            stiffness += pull
        out[row, 0], out[row, 1], out[row, 2] = along_x, along_y, along_z
        out[row, -1] = stiffness


@kernel
def spread(places: Array, masses: Array, mesh: Array) -> None:
    """Share each mass among the corners of its cell. The mesh has three axes."""
    deep = places.shape[1] > 2
    for n in range(len(places)):
        x, y, z = places[n, 0], places[n, 1], places[n, 2] if deep else ZERO
        i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
        u, v, w = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        for layer in range(1 + deep):
            mass = masses[n] * (w if layer else ONE - w)
            mesh[k + layer, i, j] += mass * (ONE - u) * (ONE - v)
            mesh[k + layer, i, j + 1] += mass * (ONE - u) * v
            mesh[k + layer, i + 1, j] += mass * u * (ONE - v)
            mesh[k + layer, i + 1, j + 1] += mass * u * v


@kernel
def read_off(places: Array, mesh: Array, out: Array) -> None:
    """Interpolate a mesh with the weights of `spread`."""
    deep = places.shape[1] > 2
    for n in range(len(places)):
        x, y, z = places[n, 0], places[n, 1], places[n, 2] if deep else ZERO
        i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
        u, v, w = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        value = ZERO
        for layer in range(1 + deep):
            near = mesh[k + layer, i, j] * (ONE - v) + mesh[k + layer, i, j + 1] * v
            far = mesh[k + layer, i + 1, j] * (ONE - v) + mesh[k + layer, i + 1, j + 1] * v
            value += (w if layer else ONE - w) * (near * (ONE - u) + far * u)
        out[n] = value


@kernel
def strongest_neighbors(starts: Array, others: Array, weights: Array, masses: Array) -> Array:
    """Return each point's neighbour with the most weight for its mass, or itself if it has none."""
    chosen = np.arange(len(masses))
    for row in range(len(masses)):
        most = 0.0
        for edge in range(starts[row], starts[row + 1]):
            strength = weights[edge] / masses[others[edge]]
            if strength > most and others[edge] != row:
                most, chosen[row] = strength, others[edge]
    return chosen
