"""Exact Euclidean search among dense rows, through a sieve of 16-bit integers.

Rows are pulled into a ball and rounded to whole numbers. That never lengthens a distance by more
than a known slack, and a core multiplies such numbers twice as fast as float32. Only the pairs
that pass the sieve are measured, in float64 and from their differences.
"""

import math

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.neighbors.hits import Hits, offer
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    add_pair_products,
    at_most,
    fma,
    full,
    item,
    load,
    load_float64,
    lowest_bit,
    splat,
    total,
)

Array = np.ndarray
Terms = tuple[float, float, bool]

BALL = 16_000  # its radius: any squared distance within it fits 31 bits
METRICS = ("euclidean", "sqeuclidean", "cosine")
TOGETHER = 4  # queries
_FLOAT64 = np.zeros(1)


@kernel
def round_rows(rows: Array, centre: Array, scale: float, whole: Array, norms: Array) -> None:
    """Write `(rows - centre) * scale`, pulled into the ball and rounded, and its squared norms."""
    for row in range(len(rows)):
        square, norm = 0.0, 0
        for n in range(len(centre)):
            square += (rows[row, n] - centre[n]) ** 2
        factor = min(scale, BALL / math.sqrt(square))
        for n in range(len(centre)):
            value = int(np.rint((rows[row, n] - centre[n]) * factor))
            whole[row, n], norm = value, norm + value * value
        norms[row] = norm


@step
def _square(ours: Array, query: int, theirs: Array, row: int) -> float:
    depth = ours.shape[1]
    sums, whole = full(_FLOAT64, 0), depth - depth % 8
    for n in range(0, whole, 8):
        gap = load_float64(ours, query * depth + n) - load_float64(theirs, row * depth + n)
        sums = fma(gap, gap, sums)
    square = total(sums)
    for n in range(whole, depth):
        square += (np.float64(item(ours, query * depth + n)) - item(theirs, row * depth + n)) ** 2
    return square


@step
def _floor(limit: float, terms: Terms, norm: int) -> int:
    """Return the least `q . r - |r|^2 / 2`, in whole numbers, that a hit can have."""
    scale, slack, root = terms
    reach = (limit if root else math.sqrt(limit)) * scale + slack
    return int((norm - min(reach, 2.5 * BALL) ** 2) / 2) - 2


@kernel
def scan_floats(
    rows: Array,
    tables: Array,
    offsets: Array,
    terms: Terms,
    queries: Array,
    pairs: Array,
    norms: Array,
    first_query: int,
    hits: Hits,
) -> None:
    """Search `rows` for `queries`.

    Parameters
    ----------
    tables : (groups, depth / 2, LANES), the rounded rows with two columns in each int32
    offsets : minus half of their squared norms
    terms : what rounding multiplied distances by, the most that it added, and whether to search by
        distance or by its square
    pairs, norms : the rounded queries, a multiple of TOGETHER, and their squared norms
    """
    depth, floors = pairs.shape[1], np.full(len(pairs), 2**31 - 1, np.int32)
    for q in range(len(queries)):
        floors[q] = _floor(hits.limits[first_query + q], terms, norms[q])
    for group in range(len(tables)):
        table = group * depth * LANES
        for band in range(0, len(pairs), TOGETHER):
            a = b = c = d = load(offsets, group * LANES)
            at = band * depth
            for n in range(depth):
                line = load(tables, table + n * LANES)
                a = add_pair_products(line, splat(pairs, at + n), a)
                b = add_pair_products(line, splat(pairs, at + depth + n), b)
                c = add_pair_products(line, splat(pairs, at + 2 * depth + n), c)
                d = add_pair_products(line, splat(pairs, at + 3 * depth + n), d)
            passed = (
                at_most(splat(floors, band), a)
                | at_most(splat(floors, band + 1), b) << np.uint64(16)
                | at_most(splat(floors, band + 2), c) << np.uint64(32)
                | at_most(splat(floors, band + 3), d) << np.uint64(48)
            )
            while passed:
                bit, passed = lowest_bit(passed), passed & (passed - np.uint64(1))
                q, row = band + (bit >> 4), group * LANES + (bit & 15)
                if row < len(rows):
                    square = _square(queries, q, rows, row)
                    distance, query = math.sqrt(square) if terms[2] else square, first_query + q
                    if distance <= item(hits.limits, query):
                        offer(hits, query, distance, row)
                        floors[q] = _floor(hits.limits[query], terms, norms[q])
