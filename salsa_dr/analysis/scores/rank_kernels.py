"""What judging a map needs of a tile of distances: ranks without sorting, and five sums."""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import fma, full, item, load, total, transpose4, width

Array = np.ndarray


@kernel
def count_nearer(tile: Array, n_columns: int, limits: Array, counts: Array) -> None:
    """For each of a row's `limits`, add how many of its values are below it, and not above it."""
    for row in range(limits.shape[0]):
        start = row * tile.shape[1]
        for n in range(limits.shape[1]):
            limit, below, up_to = limits[row, n], np.int32(0), np.int32(0)
            for at in range(start, start + n_columns):
                value = item(tile, at)
                below, up_to = np.int32(below + (value < limit)), np.int32(up_to + (value <= limit))
            counts[row, n, 0] += below
            counts[row, n, 1] += up_to


@kernel
def add_moments(first: Array, second: Array, sums: Array) -> None:
    """Add each row's sums of a, b, a * a, b * b and a * b. Both tiles are padded with zeros."""
    stride = first.shape[1]
    for row in range(len(sums)):
        a = b = aa = bb = ab = full(first, 0)
        for at in range(row * stride, (row + 1) * stride, width(first)):
            x, y = load(first, at), load(second, at)
            a, b, aa, bb, ab = a + x, b + y, fma(x, x, aa), fma(y, y, bb), fma(x, y, ab)
        sums[row, 0] += total(a)
        sums[row, 1] += total(b)
        sums[row, 2] += total(aa)
        sums[row, 3] += total(bb)
        sums[row, 4] += total(ab)


@kernel
def transpose(square: Array, out: Array) -> None:
    """Transpose a square whose side is a multiple of 16, a cache line each way at a time."""
    side = len(square)
    for top in range(0, side, 16):
        for left in range(0, side, 16):
            for row in range(top, top + 16, 4):
                for column in range(left, left + 16, 4):
                    transpose4(square, row * side + column, side, out, column * side + row, side)
