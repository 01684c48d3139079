"""Exact Euclidean search among dense rows, through a sieve of 16-bit integers.

Rows are pulled into a ball and rounded to whole numbers. That never lengthens a distance by more
than a known slack, and a core multiplies such numbers twice as fast as float32. Only the pairs
that pass the sieve are measured, in float64 and from their differences.
"""

import math
from typing import NamedTuple

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.neighbors.cells import Visits
from salsa_dr.neighbors.cutoffs import WORD, cutoff, reaching
from salsa_dr.neighbors.hits import Hits, inlined, offer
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
    prefetch,
    splat,
    store,
    total,
)

Array = np.ndarray
Pair = tuple[int, int]
Terms = tuple[float, float, bool]

BALL = 16_000  # its radius: any squared distance within it fits 31 bits
METRICS = ("euclidean", "sqeuclidean", "cosine")
NOWHERE = -(2**30)  # the offset of a place without a row: it is below every floor
_TOGETHER = 4  # queries
_RUN_LINES, _MOST_RUN_STRIPS = 4096, 128  # of the table, that stay in cache for all of a visit
_AHEAD = 12  # rows that are fetched while one is measured
_FLOAT64 = np.zeros(1)


class RoundedRows(NamedTuple):
    """Rows, their whole numbers with two in each int32, and the squared norms of those."""

    rows: Array
    pairs: Array
    norms: Array


class FloatStrips(NamedTuple):
    """Rows, and their whole numbers in strips of `LANES` rows.

    Attributes
    ----------
    pairs : (n_strips, depth / 2, LANES), with two numbers in each int32
    offsets, order : minus half of the squared norm, and the row, in each place
    """

    rows: Array
    pairs: Array
    offsets: Array
    order: Array


class _Work(NamedTuple):
    """Four queries' scores for a run, each query's least score of a hit, and room for a list."""

    scores: Array
    floors: Array
    listed: Array


@kernel
def round_rows(rows: Array, center: Array, scale: float, whole: Array, norms: Array) -> None:
    """Write `(rows - center) * scale`, pulled into the ball and rounded, and its squared norms."""
    for row in range(len(rows)):
        square, norm = 0.0, 0
        for n in range(len(center)):
            square += (rows[row, n] - center[n]) ** 2
        factor = min(scale, BALL / math.sqrt(square))
        for n in range(len(center)):
            value = int(np.rint((rows[row, n] - center[n]) * factor))
            whole[row, n], norm = value, norm + value * value
        norms[row] = norm


@inlined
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
    strips: FloatStrips, terms: Terms, queries: RoundedRows, visits: Visits, hits: Hits
) -> None:
    """Make the `visits` of some queries, four at a time, to a run of strips at a time.

    `terms` are what rounding multiplied distances by, the most that it added, and whether to
    search by distance or by its square.
    """
    depth = queries.pairs.shape[1]
    length = min(max(_RUN_LINES // depth // 4 * 4, 4), _MOST_RUN_STRIPS) * LANES
    scores, floors = np.empty((_TOGETHER, length), np.int32), np.empty(len(queries.rows), np.int32)
    work = _Work(scores, floors, np.empty(length, np.int64))
    for query in range(len(floors)):
        floors[query] = _floor(hits.limits[query], terms, queries.norms[query])
    for visit in range(len(visits.strips)):
        end, last = visits.strips[visit, 1] * LANES, visits.turns[visit, 1] - 1
        for first in range(visits.strips[visit, 0] * LANES, end, length):
            run = first, min(length, end - first)
            for turn in range(visits.turns[visit, 0], last + 1, _TOGETHER):
                four = (  # a short group repeats its last query
                    item(visits.queries, turn),
                    item(visits.queries, min(turn + 1, last)),
                    item(visits.queries, min(turn + 2, last)),
                    item(visits.queries, min(turn + 3, last)),
                )
                passed = _score(strips, run, queries.pairs, four, work)
                for q in range(min(_TOGETHER, last + 1 - turn)):
                    if (passed >> np.uint64(LANES * q)) & np.uint64(0xFFFF):
                        _measure(strips, run, terms, queries, four[q], q * length, work, hits)


@inlined
def _score(
    strips: FloatStrips, run: Pair, pairs: Array, four: tuple[int, ...], work: _Work
) -> np.uint64:
    """Write four queries' scores for a `run`: its first place and its length.

    Return sixteen bits for each query, of which one is set if any score reaches its floor.
    """
    (first, count), depth, passed = run, pairs.shape[1], np.uint64(0)
    scores, floors, length = work.scores, work.floors, work.scores.shape[1]
    for at in range(0, count, LANES):
        a = b = c = d = load(strips.offsets, first + at)
        for n in range(depth):
            line = load(strips.pairs, (first + at) * depth + n * LANES)
            a = add_pair_products(line, splat(pairs, four[0] * depth + n), a)
            b = add_pair_products(line, splat(pairs, four[1] * depth + n), b)
            c = add_pair_products(line, splat(pairs, four[2] * depth + n), c)
            d = add_pair_products(line, splat(pairs, four[3] * depth + n), d)
        store(scores, at, a)
        store(scores, length + at, b)
        store(scores, 2 * length + at, c)
        store(scores, 3 * length + at, d)
        passed |= (
            at_most(splat(floors, four[0]), a)
            | at_most(splat(floors, four[1]), b) << np.uint64(16)
            | at_most(splat(floors, four[2]), c) << np.uint64(32)
            | at_most(splat(floors, four[3]), d) << np.uint64(48)
        )
    return passed


@inlined
def _measure(
    strips: FloatStrips,
    run: Pair,
    terms: Terms,
    queries: RoundedRows,
    query: int,
    own: int,
    work: _Work,
    hits: Hits,
) -> None:
    """Offer the rows of a run that reach a query's floor. Its scores lie from `own` on."""
    (first, count), (scores, floors, listed) = run, work
    span, norm = (own, own + count + -count % WORD), item(queries.norms, query)
    for at in range(own + count, span[1], LANES):
        store(scores, at, full(scores, NOWHERE))
    least, above = np.float64(floors[query]), 2.0**31 - 1
    if item(hits.limits, query) == np.inf:
        # The best few go first, and raise the floor for the rest.
        room = item(hits.starts, query + 1) - item(hits.starts, query)
        least = np.floor(cutoff(scores, span, (room, room + room // 2), (least, norm / 2 + 2)))
    while floors[query] < above:
        n_listed = _list_between(scores, span, (least, above), listed)
        for n in range(-_AHEAD, n_listed):
            if n + _AHEAD < n_listed:
                _fetch(strips.rows, item(strips.order, first + item(listed, n + _AHEAD)))
            if n < 0 or item(scores, own + item(listed, n)) < item(floors, query):
                continue
            row = item(strips.order, first + item(listed, n))
            square = _square(queries.rows, query, strips.rows, row)
            distance = math.sqrt(square) if terms[2] else square
            if distance <= item(hits.limits, query):
                offer(hits, query, distance, row)
                floors[query] = _floor(item(hits.limits, query), terms, norm)
        least, above = np.float64(floors[query]), least


@inlined
def _list_between(scores: Array, span: Pair, bounds: tuple[float, float], listed: Array) -> int:
    """List the places in a `span` whose scores reach one bound but not the other. Count them."""
    count = 0
    for at in range(span[0], span[1], WORD):
        word = reaching(scores, at, bounds[0])
        if word:
            word &= ~reaching(scores, at, bounds[1])
        while word:
            listed[count] = at - span[0] + lowest_bit(word)
            count, word = count + 1, word & (word - np.uint64(1))
    return count


@inlined
def _fetch(rows: Array, row: int) -> None:
    for at in range(0, min(rows.shape[1], 256), 64 // rows.itemsize):
        prefetch(rows, row * rows.shape[1] + at)
