"""One step of a three-term recurrence in a sparse matrix, for several vectors at once."""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import fma, full, item, load, splat, store

Array = np.ndarray

LANES = 8  # of float64; the vectors are a multiple of this many


@kernel
def advance(
    starts: Array,
    indices: Array,
    values: Array,
    vectors: Array,
    current: Array,
    factors: tuple[float, float, float],
    out: Array,
    start: int,
    stop: int,
) -> None:
    """Set some rows of `out` to `factors` times (matrix @ vectors, current, out)."""
    width = out.shape[1]
    a, b, c = full(out, factors[0]), full(out, factors[1]), full(out, factors[2])
    for row in range(start, stop):
        first, last = item(starts, row), item(starts, row + 1)
        for lane in range(0, width, LANES):
            total = full(out, 0)
            for entry in range(first, last):
                line = load(vectors, item(indices, entry) * width + lane)
                total = fma(splat(values, entry), line, total)
            at = row * width + lane
            store(out, at, fma(a, total, fma(b, load(current, at), c * load(out, at))))
