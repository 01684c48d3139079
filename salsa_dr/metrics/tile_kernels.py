"""Dissimilarities between rows and strips of `STRIP` other rows, which lie along the lanes.

Each value is computed in the same order wherever its two rows stand, so it is symmetric, does not
depend on its neighbours, and is exactly zero for equal rows.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import (
    absolute,
    add_bytes,
    fma,
    full,
    item,
    load,
    maximum,
    splat,
    sqrt,
    store,
    where_zero,
    widen,
)

Array = np.ndarray

STRIP = 256
LANES = 16  # of float32
SQUARES, ROOT, ABSOLUTE, TANIMOTO, COSINE = range(5)


@kernel
def spread_bits(starts: Array, indices: Array, tables: Array, sizes: Array) -> None:
    """Set a byte of the zeroed (strips, n_bits, STRIP) `tables` for each bit of some CSR rows."""
    for row in range(len(starts) - 1):
        sizes[row] = starts[row + 1] - starts[row]
        for entry in range(starts[row], starts[row + 1]):
            tables[row // STRIP, indices[entry], row % STRIP] = 1


@kernel
def compare_bits(
    starts: Array,
    indices: Array,
    tables: Array,
    sizes: Array,
    formula: int,
    factor: float,
    out: Array,
) -> None:
    """Compare CSR rows of bits with the rows that `spread_bits` laid out.

    Shared bits are counted by adding one line of bytes for each bit that a row has set. That takes
    no vector popcount, and its cost follows the set bits, not the fingerprint's length.
    """
    counts, zero, one = np.empty(STRIP, np.uint8), full(out, 0), full(out, 1)
    for strip in range(len(tables)):
        table = strip * tables.shape[1] * STRIP
        for row in range(len(starts) - 1):
            first, last = item(starts, row), item(starts, row + 1)
            size, to, carried = full(out, last - first), row * out.shape[1] + strip * STRIP, False
            while True:
                a = b = c = d = full(tables, 0)
                for entry in range(first, min(last, first + 255)):
                    at = table + item(indices, entry) * STRIP
                    a = add_bytes(a, load(tables, at))
                    b = add_bytes(b, load(tables, at + 64))
                    c = add_bytes(c, load(tables, at + 128))
                    d = add_bytes(d, load(tables, at + 192))
                store(counts, 0, a)
                store(counts, 64, b)
                store(counts, 128, c)
                store(counts, 192, d)
                first += 255
                if first >= last:
                    break
                for n in range(0, STRIP, LANES):  # a byte would overflow
                    store(out, to + n, widen(counts, n) + (load(out, to + n) if carried else zero))
                carried = True
            for n in range(0, STRIP, LANES):
                shared = widen(counts, n) + load(out, to + n) if carried else widen(counts, n)
                other = load(sizes, strip * STRIP + n)
                union = size + other - shared
                differing = union - shared
                if formula == TANIMOTO:
                    value = differing / maximum(union, one)
                elif formula == ROOT:
                    value = sqrt(differing)
                elif formula == COSINE:
                    apart = one - shared / sqrt(maximum(size * other, one))
                    value = where_zero(differing, zero, apart)
                else:
                    value = differing * full(out, factor)
                store(out, to + n, value)


@kernel
def compare_floats(rows: Array, tables: Array, formula: int, out: Array) -> None:
    """Compare float32 rows with others, laid out as (groups, n_features, LANES).

    Differences are taken directly: the expanded square would cancel for near rows.
    """
    (n_rows, depth), stride = rows.shape, out.shape[1]
    for band in range(0, n_rows, 64):
        for group in range(len(tables)):
            table, to = group * depth * LANES, group * LANES
            for r0 in range(band, min(band + 64, n_rows), 4):
                last = n_rows - 1  # a short group repeats its last row
                r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
                a = b = c = d = full(out, 0)
                for n in range(depth):
                    line = load(tables, table + n * LANES)
                    p, q = line - splat(rows, r0 * depth + n), line - splat(rows, r1 * depth + n)
                    r, s = line - splat(rows, r2 * depth + n), line - splat(rows, r3 * depth + n)
                    if formula == ABSOLUTE:
                        a, b = a + absolute(p), b + absolute(q)
                        c, d = c + absolute(r), d + absolute(s)
                    else:
                        a, b, c, d = fma(p, p, a), fma(q, q, b), fma(r, r, c), fma(s, s, d)
                if formula == ROOT:
                    a, b, c, d = sqrt(a), sqrt(b), sqrt(c), sqrt(d)
                store(out, r0 * stride + to, a)
                store(out, r1 * stride + to, b)
                store(out, r2 * stride + to, c)
                store(out, r3 * stride + to, d)
