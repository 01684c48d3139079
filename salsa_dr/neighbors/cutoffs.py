"""The highest few of some scores, found by bisection with vector comparisons.

That is several times quicker than a heap or a partial sort, whose branches cannot be predicted.
"""

import numpy as np

from salsa_dr.metrics.pair_kernels import count_ones
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.centers import LOWEST
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    at_most,
    full,
    largest,
    load,
    lowest_bit,
    maximum,
    store,
    where_zero,
)

Array = np.ndarray

WORD = 4 * LANES  # scores whose comparisons fill a word
_BISECTIONS = 24


@step
def reaching(scores: Array, at: int, least: float) -> np.uint64:
    """Return a word with a bit set for each of the `WORD` scores from `at` that reaches `least`."""
    bar, word = full(scores, least), np.uint64(0)
    for lane in range(0, WORD, LANES):
        word |= at_most(bar, load(scores, at + lane)) << np.uint64(lane)
    return word


@step
def cutoff(
    scores: Array, span: tuple[int, int], wanted: tuple[int, int], bounds: tuple[float, float]
) -> float:
    """Return a value within `bounds` that a number of scores within the `wanted` range reach.

    Only a `span` of the scores counts. More reach the value where they tie, and fewer only if it
    is the lower bound.
    """
    (fewest, most), (low, high) = wanted, bounds
    bar = low
    for _ in range(_BISECTIONS):
        count = 0
        for at in range(span[0], span[1], WORD):
            count += count_ones(reaching(scores, at, bar))
        if count < fewest:
            high = bar
        else:
            low = bar
        if fewest <= count <= most or low == high:
            break
        bar = (low + high) / 2
    return low


@kernel
def best_centers(products: Array, constants: Array, count: int, best: Array) -> None:
    """Fill each row of `best` with that row's best of `count` centres, the very best first.

    The scores are `products + constants`, as in `CenterTable`.
    """
    wanted, padded = best.shape[1], count + -count % WORD
    scores = np.full(padded, LOWEST, np.float32)
    zero, padding = full(scores, 0), full(scores, LOWEST)
    for row in range(len(best)):
        first = full(scores, products[row, 0] + constants[0])
        tops, depths = first, zero - first
        for at in range(0, count, LANES):
            line = load(products, row * products.shape[1] + at) + load(constants, at)
            store(scores, at, line)
            tops = maximum(line, tops)
            depths = maximum(zero - where_zero(line - padding, first, line), depths)
        top, bottom = np.float64(largest(tops)), -np.float64(largest(depths))
        least = cutoff(scores, (0, padded), (wanted, wanted), (bottom, top))
        found, home = 1, -1
        for at in range(0, padded, WORD):
            word = reaching(scores, at, least)
            while word:
                center, word = at + lowest_bit(word), word & (word - np.uint64(1))
                if home < 0 and scores[center] == top:
                    home = center
                elif found < wanted:
                    best[row, found], found = center, found + 1
        best[row, 0] = home
