"""Exact search among rows of bits, with no popcount.

The rows are sorted by their number of set bits, and turned on their side in strips of 512: one
cache line then says which rows of a strip lack one bit. A query adds up the lines of its own bits
in carry-save adders, whose 512 counters overflow once a row has missed too many of them to be a
hit. Rare bits come first, so most strips are ruled out by the first 16 lines.
"""

import math
from typing import Any

import numpy as np

from salsa_dr.metrics.metrics import FORMULAS
from salsa_dr.metrics.tile_kernels import COSINE, ROOT, TANIMOTO
from salsa_dr.neighbors.hits import Hits, offer
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import all_set, item, load, lowest_bit, prefetch, store

Array = np.ndarray

STRIP, WORDS = 512, 8  # the bits and words of a line
GROUP = 16  # lines that are added between looks at the counters
_ONE = np.uint64(1)


def count_bits(words: Array) -> Array:
    return np.asarray(np.bitwise_count(words).sum(axis=1, dtype=np.int64))


def formula_of(metric: str, n_bits: int) -> tuple[int, float]:
    """Return the `formula` and `divisor` that these kernels take."""
    return FORMULAS[metric], float(n_bits if metric == "hamming" else 1)


@kernel
def turn_rows(words: Array, order: Array, ranks: Array, lacking: Array) -> None:
    """Clear a bit of `lacking`, (strips, lines, WORDS), for each set bit of the rows in `order`."""
    for place in range(len(order)):
        strip, word, lane = place // STRIP, place % STRIP // 64, _ONE << np.uint64(place % 64)
        for n in range(words.shape[1]):
            bits = words[order[place], n]
            while bits:
                lacking[strip, ranks[64 * n + lowest_bit(bits)], word] ^= lane
                bits &= bits - _ONE


@kernel
def list_lines(words: Array, ranks: Array, starts: Array, lines: Array) -> None:
    """Write where each row's bits lie in a strip, rarest first, from its place in `starts`."""
    ranked = np.zeros(words.shape[1], np.uint64)
    for row in range(len(words)):
        for n in range(len(ranked)):
            bits = words[row, n]
            while bits:
                rank = ranks[64 * n + lowest_bit(bits)]
                ranked[rank >> 6] |= _ONE << np.uint64(rank & 63)
                bits &= bits - _ONE
        to = starts[row]
        for n in range(len(ranked)):
            while ranked[n]:
                lines[to], to = WORDS * (64 * n + lowest_bit(ranked[n])), to + 1
                ranked[n] &= ranked[n] - _ONE


@step
def _add(a: Any, b: Any, c: Any) -> Any:
    """A full adder in each bit: the carry and the sum."""
    odd = a ^ b
    return (a & b) | (odd & c), odd ^ c


@step
def _add_four(lacking: Array, table: int, lines: Array, at: int, ones: Any, twos: Any) -> Any:
    a, b = load(lacking, table + item(lines, at)), load(lacking, table + item(lines, at + 1))
    first, ones = _add(a, b, ones)
    a, b = load(lacking, table + item(lines, at + 2)), load(lacking, table + item(lines, at + 3))
    second, ones = _add(a, b, ones)
    carry, twos = _add(first, second, twos)
    return carry, ones, twos


@step
def _distance(formula: int, divisor: float, ours: int, theirs: int, shared: int) -> float:
    differing = ours + theirs - 2 * shared
    if formula == TANIMOTO:
        return differing / max(differing + shared, 1)
    if formula == COSINE:
        return 1 - shared / math.sqrt(max(ours * theirs, 1)) if differing else 0.0
    return math.sqrt(differing) if formula == ROOT else differing / divisor


@step
def _spare(formula: int, divisor: float, limit: float, ours: int, least: int, most: int) -> int:
    """Return how many of our bits a hit with `least` to `most` of its own may lack, or -1."""
    if most < ours and _distance(formula, divisor, ours, most, most) > limit:
        return -1
    if formula == TANIMOTO:
        needed = (1 - limit) / (2 - limit) * (ours + least) if limit < 1 else 0.0
    elif formula == COSINE:
        needed = (1 - min(limit, 1.0)) * math.sqrt(ours * least)
    else:
        needed = (ours + least - limit * (limit if formula == ROOT else divisor)) / 2
    return ours - math.ceil(max(needed - 1e-6, 0.0))


@kernel
def scan_bits(
    lacking: Array,
    sizes: Array,
    order: Array,
    strips: Array,
    formula: int,
    divisor: float,
    queries: Array,
    own_sizes: Array,
    starts: Array,
    lines: Array,
    hits: Hits,
) -> None:
    """Search the `strips` for some `queries`, whose bits `list_lines` wrote in whole groups.

    `sizes` and `order` give the set bits and the index of each row of `lacking`.
    """
    spare = np.empty(len(queries), np.int64)
    planes = np.zeros(40 * WORDS, np.uint64)  # the counters' binary digits, and who is left
    either = np.zeros(2 * WORDS, np.uint64)
    either[WORDS:] = ~np.uint64(0)
    span, least, most = lacking.shape[1] * WORDS, -1, -1
    stride = -(-lacking.shape[1] // len(queries)) * WORDS
    for turn in range(len(strips)):
        strip, coming = strips[turn], strips[min(turn + 1, len(strips) - 1)] * span
        table, end = strip * span, min(strip * STRIP + STRIP, len(sizes))
        if least != sizes[strip * STRIP] or most != sizes[end - 1]:
            least, most = sizes[strip * STRIP], sizes[end - 1]
            for q in range(len(queries)):
                limit = hits.limits[queries[q]]
                spare[q] = _spare(formula, divisor, limit, own_sizes[q], least, most)
        for q in range(len(queries)):
            allowed = item(spare, q)
            if allowed < 0:
                continue
            if stride <= 4 * WORDS:
                for at in range(q * stride, q * stride + stride, WORDS):
                    prefetch(lacking, coming + at)
            digits = 4  # the counters start so that they overflow just beyond `allowed`
            while allowed >> digits:
                store(planes, digits * WORDS, load(either, (~allowed >> digits & 1) * WORDS))
                digits += 1
            ones = load(either, (~allowed & 1) * WORDS)
            twos = load(either, (~allowed >> 1 & 1) * WORDS)
            fours = load(either, (~allowed >> 2 & 1) * WORDS)
            eights = load(either, (~allowed >> 3 & 1) * WORDS)
            out, at, stop, some = load(either, 0), item(starts, q), item(starts, q + 1), True
            while some and at < stop:
                a, ones, twos = _add_four(lacking, table, lines, at, ones, twos)
                b, ones, twos = _add_four(lacking, table, lines, at + 4, ones, twos)
                c, fours = _add(a, b, fours)
                a, ones, twos = _add_four(lacking, table, lines, at + 8, ones, twos)
                b, ones, twos = _add_four(lacking, table, lines, at + 12, ones, twos)
                d, fours = _add(a, b, fours)
                carry, eights = _add(c, d, eights)
                for digit in range(4, digits):
                    plane = load(planes, digit * WORDS)
                    store(planes, digit * WORDS, plane ^ carry)
                    carry = plane & carry
                out = out | carry
                some, at = not all_set(out), at + GROUP
            if not some:
                continue
            store(planes, 0, ones)
            store(planes, WORDS, twos)
            store(planes, 2 * WORDS, fours)
            store(planes, 3 * WORDS, eights)
            store(planes, digits * WORDS, out)
            query, ours = queries[q], own_sizes[q]
            for word in range(WORDS):
                left = ~item(planes, digits * WORDS + word)
                while left:
                    lane, left = lowest_bit(left), left & (left - _ONE)
                    place = strip * STRIP + 64 * word + lane
                    if place >= end:
                        break
                    missed = allowed + 1 - (1 << digits)
                    for digit in range(digits):
                        plane_word = np.int64(item(planes, digit * WORDS + word))
                        missed += (plane_word >> lane & 1) << digit
                    distance = _distance(formula, divisor, ours, item(sizes, place), ours - missed)
                    if distance <= item(hits.limits, query):
                        offer(hits, query, distance, item(order, place))
            spare[q] = _spare(formula, divisor, hits.limits[query], ours, least, most)
