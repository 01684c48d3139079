"""How many rows have each pair of bits set. The counts are exact, whichever way they are taken.

Bits are numbered from the lowest of each byte, so column c is bit `c ^ 7`. Pairs a <= b lie in a
packed triangle, at `b (b + 1) / 2 + a`.
"""

import numpy as np
from numba import types

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import Definition, intrinsic, item, prefetch

Array = np.ndarray

STRETCH_WORDS = 64  # of 64 rows each, that are turned into columns at once
_AHEAD = 8


@intrinsic
def _count_bits(_: object, word: types.Type) -> Definition:
    return types.uint64(types.uint64), lambda context, builder, _, values: builder.ctpop(values[0])


@kernel
def add_listed_pairs(starts: Array, indices: Array, size: int, pairs: Array) -> None:
    """Count pairs one by one, from `list_set_bits`: the way for rows with few of `size` bits.

    The work is sorted by the higher bit, so that its line of the triangle stays in cache.
    """
    bits, ends = np.empty(starts[-1], np.uint16), np.zeros(size + 1, np.int64)
    for entry in range(len(bits)):
        bits[entry] = item(indices, entry) ^ 7
        ends[np.uintp(item(bits, entry) + 1)] += 1
    for b in range(size):
        ends[b + 1] += ends[b]
    spans = np.zeros(len(bits) + _AHEAD, np.int64)  # a row's first entry, and this one
    for row in range(len(starts) - 1):
        first = item(starts, row)
        for entry in range(first, item(starts, row + 1)):
            spans[np.uintp(ends[item(bits, entry)])] = first << 32 | entry
            ends[item(bits, entry)] += 1
    done, one = 0, np.uint32(1)
    for b in range(size):
        line = pairs[b * (b + 1) >> 1 :]
        for place in range(done, ends[b]):
            span, ahead = item(spans, place), item(spans, place + _AHEAD)
            prefetch(bits, ahead >> 32)
            prefetch(bits, ahead & 0xFFFFFFFF)
            for entry in range(span >> 32, (span & 0xFFFFFFFF) + 1):
                line[item(bits, entry)] += one
        done = ends[b]


@kernel
def add_class_bits(starts: Array, indices: Array, codes: Array, sums: Array) -> None:
    """Count the rows of each class that have each column set."""
    for row in range(len(starts) - 1):
        counts = sums[codes[row]]
        for entry in range(item(starts, row), item(starts, row + 1)):
            counts[np.uintp(item(indices, entry))] += 1


@kernel
def transpose_bits(packed: Array, columns: Array) -> None:
    """Transpose rows of bits, of which there are a multiple of eight, 8 x 8 bits at a time."""
    n_bytes, u = packed.shape[1], np.uint64
    for group in range(len(packed) // 8):
        for byte in range(n_bytes):
            word = u(0)
            for n in range(8):
                word |= u(item(packed, (8 * group + n) * n_bytes + byte)) << u(8 * n)
            swapped = (word ^ (word >> u(7))) & u(0x00AA00AA00AA00AA)
            word ^= swapped ^ (swapped << u(7))
            swapped = (word ^ (word >> u(14))) & u(0x0000CCCC0000CCCC)
            word ^= swapped ^ (swapped << u(14))
            swapped = (word ^ (word >> u(28))) & u(0x00000000F0F0F0F0)
            word ^= swapped ^ (swapped << u(28))
            for n in range(8):
                columns[np.uintp(8 * byte + n), np.uintp(group)] = word >> u(8 * n)


@kernel
def add_transposed_pairs(columns: Array, n_words: int, pairs: Array) -> None:
    """Count pairs 64 rows at a time, from `transpose_bits`: the way for rows with many bits."""
    stride = columns.shape[1]
    for b in range(0, len(columns), 2):
        line, next_line = b * (b + 1) >> 1, (b + 1) * (b + 2) >> 1
        for a in range(0, b + 1, 2):
            p = q = r = s = np.uint64(0)
            for n in range(n_words):
                a0, a1 = item(columns, a * stride + n), item(columns, (a + 1) * stride + n)
                b0, b1 = item(columns, b * stride + n), item(columns, (b + 1) * stride + n)
                p, q = p + _count_bits(a0 & b0), q + _count_bits(a1 & b0)
                r, s = r + _count_bits(a0 & b1), s + _count_bits(a1 & b1)
            pairs[line + a] += p
            if a < b:
                pairs[line + a + 1] += q
            pairs[next_line + a] += r
            pairs[next_line + a + 1] += s


@kernel
def unfold(pairs: Array, square: Array) -> None:
    """Write the triangle as a symmetric matrix, in the order of the columns."""
    for row in range(len(square)):
        for column in range(len(square)):
            a, b = min(row ^ 7, column ^ 7), max(row ^ 7, column ^ 7)
            square[row, column] = item(pairs, (b * (b + 1) >> 1) + a)
