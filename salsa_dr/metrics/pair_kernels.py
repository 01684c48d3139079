"""The distance between two chosen rows, of floats or of words of bits, in float64."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    absolute,
    fma,
    full,
    item,
    largest,
    load,
    load_float64,
    maximum,
    prefetch,
    total,
)

Array = np.ndarray

OF_NUMBERS = ("euclidean", "sqeuclidean", "manhattan", "chebyshev")
OF_BITS = (*OF_NUMBERS, "tanimoto", "hamming", "cosine")
EUCLIDEAN, SQUARES, MANHATTAN, CHEBYSHEV, TANIMOTO, HAMMING, COSINE = range(len(OF_BITS))


def distance(few: Any, own: int, rows: Any, row: int, formula: Any) -> float:
    """In a kernel, `formula` is a metric's place in `OF_BITS` and the number of columns.

    In Python, it is a function of the two rows' numbers.
    """
    return formula(own, row)


_INLINE: Any = {"forceinline": True, "_nrt": False}  # with no counting of references


@overload(distance, jit_options=_INLINE)
def _compiled(few, own, rows, row, formula):  # type: ignore[no-untyped-def]
    of = _of_bits if rows.dtype == types.uint64 else _of_numbers
    return lambda few, own, rows, row, formula: of(few, own, rows, row, *formula)


@step
def count_ones(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM turns this into one instruction
        word, count = word & (word - np.uint64(1)), count + 1
    return count


@step
def _of_bits(few: Array, own: int, rows: Array, row: int, kind: int, width: int) -> float:
    depth, ours, theirs, shared = rows.shape[1], 0, 0, 0
    for n in range(depth):
        a, b = item(few, own * depth + n), item(rows, row * depth + n)
        ours, theirs, shared = (
            ours + count_ones(a),
            theirs + count_ones(b),
            shared + count_ones(a & b),
        )
    if (ours + theirs) == 2 * shared:
        return 0.0
    differing = ours + theirs - 2.0 * shared
    if kind == TANIMOTO:
        return differing / (differing + shared)
    if kind == COSINE:
        return 1 - shared / math.sqrt(max(1, ours * theirs))
    if kind == EUCLIDEAN:
        return math.sqrt(differing)
    return 1.0 if kind == CHEBYSHEV else differing / (width if kind == HAMMING else 1)


@step
def _of_numbers(few: Array, own: int, rows: Array, row: int, kind: int, width: int) -> float:
    sums = more = full(few, 0)
    whole, doubled = width - width % 8, width - width % 16 if kind <= SQUARES else 0
    for n in range(0, doubled, 16):  # two sums, so that neither waits for the other
        a = load(few, own * width + n) - load_float64(rows, row * width + n)
        b = load(few, own * width + n + 8) - load_float64(rows, row * width + n + 8)
        sums, more = fma(a, a, sums), fma(b, b, more)
    for n in range(doubled, whole, 8):
        gaps = load(few, own * width + n) - load_float64(rows, row * width + n)
        if kind <= SQUARES:
            sums = fma(gaps, gaps, sums)
        else:
            sums = sums + absolute(gaps) if kind == MANHATTAN else maximum(sums, absolute(gaps))
    found: float = largest(sums) if kind == CHEBYSHEV else total(sums + more)
    for n in range(whole, width):
        gap = abs(item(few, own * width + n) - item(rows, row * width + n))
        found = (
            max(found, gap) if kind == CHEBYSHEV else found + gap * (gap if kind <= SQUARES else 1)
        )
    return math.sqrt(found) if kind == EUCLIDEAN else found


@kernel
def of_pairs(few: Array, whose: Array, rows: Array, which: Array, formula: Any) -> Array:
    """Return the distance between `few[whose[n]]` and `rows[which[n]]`, for each n."""
    found, depth = np.empty(len(which)), rows.shape[1]
    for pair in range(len(which)):
        coming = item(which, min(pair + 3, len(which) - 1)) * depth
        for n in range(0, min(depth, 256), 64 // rows.itemsize):
            prefetch(rows, coming + n)
        found[pair] = distance(few, item(whose, pair), rows, item(which, pair), formula)
    return found
