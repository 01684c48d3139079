"""K-means of a few weighted points, from their Gram matrix: Ward's merges, then Hartigan's moves.

The cost is a constant less the sum of `|sum of w x|^2 / sum of w` over the groups, so a move is
priced from each point's product with each group's sum.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel, step

Array = np.ndarray


@kernel
def merge(gram: Array, weights: Array, count: int) -> Array:
    """Merge the pair that adds least to the cost until `count` groups are left.

    Returns a point that stands for each point's group. This spoils both arrays.
    """
    size = len(weights)
    groups, partners, prices = np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size)
    for point in range(size):
        groups[point], partners[point] = point, 0
    a = b = 0
    for left in range(size, count, -1):
        # A merge makes no pair cheaper, so only those who lost their partner need look again.
        for one in range(size):
            if left == size or (weights[one] and (partners[one] == a or partners[one] == b)):
                prices[one] = np.inf
                for other in range(size):
                    square = gram[one, one] + gram[other, other] - 2 * gram[one, other]
                    price = square * weights[one] * weights[other] / (weights[one] + weights[other])
                    if price < prices[one] and weights[other] and other != one:
                        prices[one], partners[one] = price, other
        for one in range(size):
            a = one if prices[one] < prices[a] else a
        b = partners[a]
        share = weights[b] / (weights[a] + weights[b])
        for other in range(size):
            gram[a, other] += share * (gram[b, other] - gram[a, other])
        gram[a, a] += share * (gram[a, b] - gram[a, a])
        for other in range(size):
            gram[other, a] = gram[a, other]
            groups[other] = a if groups[other] == b else groups[other]
        weights[a] += weights[b]
        weights[b], prices[b] = 0.0, np.inf
    return groups


@kernel
def regroup(gram: Array, weights: Array, groups: Array, count: int, swaps: Array) -> None:
    """Improve `groups` in place. A swap is a group to dissolve, and a point to start anew."""
    size, best = len(weights), -np.inf
    trial, products, totals = np.empty_like(groups), np.empty((count, size)), np.empty((2, count))
    for swap in range(-1, len(swaps)):
        products.fill(0)
        totals.fill(0)
        for point in range(size):
            trial[point] = groups[point]
            _shift(gram, weights, products, totals, point, trial[point], 1.0)
        if swap >= 0:
            dissolved, seed = swaps[swap, 0], swaps[swap, 1]
            for point in range(size):
                if trial[point] == dissolved:
                    _move(gram, weights, products, totals, trial, point, True)
            _shift(gram, weights, products, totals, seed, trial[seed], -1.0)
            _shift(gram, weights, products, totals, seed, dissolved, 1.0)
            trial[seed] = dissolved
        for _ in range(50):
            moves = 0
            for point in range(size):
                moves += _move(gram, weights, products, totals, trial, point, swap < -1)
            if not moves:
                break
        explained = 0.0
        for group in range(count):
            explained += totals[1, group] / totals[0, group] if totals[0, group] > 0.5 else -np.inf
        if explained > best:
            best = explained
            for point in range(size):
                groups[point] = trial[point]


@step
def _shift(
    gram: Array, weights: Array, products: Array, totals: Array, point: int, group: int, sign: float
) -> None:
    """Add a point to a group, or take it out. `totals` are groups' weights and squared sums."""
    weight = sign * weights[point]
    totals[0, group] += weight
    totals[1, group] += weight * (2 * products[group, point] + weight * gram[point, point])
    for other in range(len(weights)):
        products[group, other] += weight * gram[point, other]


@step
def _move(
    gram: Array,
    weights: Array,
    products: Array,
    totals: Array,
    groups: Array,
    point: int,
    out: bool,
) -> int:
    """Put a point where it costs least, or if it must go `out`, elsewhere. Count the move."""
    own, weight = groups[point], weights[point]
    least, chosen = np.inf, own
    for group in range(len(products)):
        mass = totals[0, group]
        others = mass - weight if group == own else mass + weight
        price = 0.0
        if min(mass, others) > 0.5:
            toward = totals[1, group] / mass - 2 * products[group, point]
            price = (gram[point, point] + toward / mass) * mass / others
        if group == own:
            price = np.inf if out else price * (1 - 1e-9)
        if price < least:
            least, chosen = price, group
    if chosen != own:
        _shift(gram, weights, products, totals, point, own, -1.0)
        _shift(gram, weights, products, totals, point, chosen, 1.0)
        groups[point] = chosen
    return int(chosen != own)
