"""Exact search among rows of bits, with no popcount.

The rows are sorted by their number of set bits, and turned on their side in strips of 512: one
cache line then says which rows of a strip lack one bit. A query adds up the lines of its own bits
in carry-save adders, whose 512 counters overflow once a row has missed too many of them to be a
hit. Rare bits come first, so most strips are ruled out by the first 16 lines.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from salsa_dr.metrics.tile_kernels import COSINE, ROOT, TANIMOTO
from salsa_dr.neighbors.cells import Visits
from salsa_dr.neighbors.hits import Hits, offer
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import Lanes, all_set, at_most, item, load, lowest_bit, prefetch, store

Array = np.ndarray

STRIP, WORDS = 512, 8  # the bits and words of a line
GROUP = 16  # lines that are added between looks at the counters
_MOST_PREFETCHED = 16  # lines of the next strip, by one query
_ONE = np.uint64(1)


def count_bits(words: Array) -> Array:
    return np.asarray(np.bitwise_count(words).sum(axis=1, dtype=np.int64))


class BitStrips(NamedTuple):
    """`lacking`, (strips, lines, WORDS), and each place's number of bits and its row."""

    lacking: Array
    sizes: Array
    order: Array


class BitQueries(NamedTuple):
    """Queries' numbers of bits, and the lines that `list_lines` wrote for them in whole groups."""

    sizes: Array
    starts: Array
    lines: Array


@kernel
def turn_rows(words: Array, order: Array, ranks: Array, lacking: Array) -> None:
    """Clear a bit of `lacking`, (strips, lines, WORDS), for each set bit of the rows in `order`."""
    for place in range(len(order)):
        if order[place] < 0:
            continue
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
def _add(a: Any, b: Any, c: Any) -> tuple[Lanes, Lanes]:
    """A full adder in each bit: the carry and the sum."""
    odd = a ^ b
    return (a & b) | (odd & c), odd ^ c


@step
def _add_four(
    lacking: Array, table: int, lines: Array, at: int, ones: Lanes, twos: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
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


@step
def _fewest_missed(planes: Array, digits: int, out: Lanes) -> tuple[Lanes, int]:
    """Return all lanes but those whose counter is the lowest of any that is not `out`, and that."""
    others, lowest = out, 0
    for digit in range(digits - 1, -1, -1):
        without = others | load(planes, digit * WORDS)
        every = all_set(without)
        others = others if every else without
        lowest += every << digit
    return others, lowest


@kernel
def scan_bits(
    strips: BitStrips, metric: tuple[int, float], queries: BitQueries, visits: Visits, hits: Hits
) -> None:
    """Make the `visits` of some queries, each of which is to one strip.

    The `metric` is a formula, and what a count of differing bits is divided by.
    """
    lacking, sizes, order = strips
    own_sizes, starts, lines = queries
    formula, divisor = metric
    spare = np.empty(len(own_sizes), np.int64)
    planes = np.zeros(40 * WORDS, np.uint64)  # the counters' binary digits, and who is next
    either = np.zeros(2 * WORDS, np.uint64)
    either[WORDS:] = ~np.uint64(0)
    nobody, everyone = load(either, 0), load(either, WORDS)
    span, known = lacking.shape[1] * WORDS, (-1, -1, -1)
    for visit in range(len(visits.strips)):
        strip, first, last = visits.strips[visit, 0], visits.turns[visit, 0], visits.turns[visit, 1]
        table = strip * span
        coming = visits.strips[min(visit + 1, len(visits.strips) - 1), 0] * span
        stride = -(-lacking.shape[1] // (last - first)) * WORDS
        least, most = sizes[strip * STRIP], sizes[strip * STRIP + STRIP - 1]
        if known != (least, most, first):
            known = least, most, first
            for turn in range(first, last):
                query = item(visits.queries, turn)
                limit, ours = item(hits.limits, query), item(own_sizes, query)
                spare[turn - first] = _spare(formula, divisor, limit, ours, least, most)
                for at in range(0, 3 * GROUP, GROUP):
                    prefetch(lines, item(starts, query) + at)
        for q in range(last - first):
            allowed = item(spare, q)
            if allowed < 0:
                continue
            if stride <= _MOST_PREFETCHED * WORDS:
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
            query, out, some = item(visits.queries, first + q), nobody, True
            at, stop = item(starts, query), item(starts, query + 1)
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
            ours, start = item(own_sizes, query), (1 << digits) - 1 - allowed
            while not all_set(out):  # those that missed fewest come first, and lower the limit
                others, counter = _fewest_missed(planes, digits, out)
                if counter - start > allowed:
                    break
                shared, level = ours - (counter - start), others ^ everyone
                out = out | level
                store(planes, digits * WORDS, level)
                words = (at_most(level, nobody) & at_most(nobody, level)) ^ np.uint64(255)
                while words:
                    word, words = lowest_bit(words), words & (words - _ONE)
                    left = item(planes, digits * WORDS + word)
                    while left:
                        place = strip * STRIP + 64 * word + lowest_bit(left)
                        left &= left - _ONE
                        distance = _distance(formula, divisor, ours, item(sizes, place), shared)
                        if distance <= item(hits.limits, query) and item(order, place) >= 0:
                            offer(hits, query, distance, item(order, place))
                allowed = _spare(formula, divisor, item(hits.limits, query), ours, least, most)
            spare[q] = allowed
