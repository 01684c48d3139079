"""Best-first search of a tree of boxes, whose leaves hold ranges of float32 sketches.

The sketches lie in groups of `LANES`, as (groups, width, LANES). Node `n` has the box `low[n]` to
`high[n]`, and `links[n]` holds its first child, the one after its last, and its part. The first
nodes are the roots, one for each part, and a query has a sketch for each part. The children of the
nodes from `n_inner` on are sketches.
"""

import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.compiling import kernel, step
from salsa_dr.numerics.lanes import (
    at_most,
    fma,
    full,
    item,
    load,
    lowest_bit,
    maximum,
    prefetch,
    splat,
    store,
    total,
)

Array = np.ndarray

AXES_AT_ONCE = 4  # between looks at whether a group is out of reach; widths are multiples of it


@step
def _push(keys: Array, values: Array, size: int, key: float, value: int) -> None:
    """Add to a heap of `size` entries that has its least key first."""
    while size and keys[(size - 1) >> 1] > key:
        parent = (size - 1) >> 1
        keys[size], values[size], size = keys[parent], values[parent], parent
    keys[size], values[size] = key, value


@step
def _replace_first(keys: Array, values: Array, size: int, key: float, value: int) -> None:
    at = np.intp(0)
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], values[at], at = keys[child], values[child], child
    keys[at], values[at] = key, value


@kernel
def search(
    table: Array,
    low: Array,
    high: Array,
    links: Array,
    n_inner: int,
    queries: Array,
    limits: Array,
    count: int,
    patience: int,
    most: int,
    found: Array,
    sizes: Array,
) -> tuple[int, np.intp]:
    """Write into `found`, end to end, the places of the sketches within each squared limit.

    A `count` above 0 asks for only so many near ones: the nearest in the leaves that hold the
    first `patience` sketches. A query that finds more than `most` is given up, with a size of -1.
    Return how many queries there was room for, and how many sketches they looked at.
    """
    (n_queries, n_parts, depth), width = queries.shape, table.shape[1]
    bounds, nodes = np.empty(len(links), np.float32), np.empty(len(links), np.int64)
    nearest, squares = np.empty(count, np.float32), np.empty(LANES, np.float32)
    zero, none = full(table, 0), np.intp(0)  # a literal 0 would compile the heaps twice
    used = seen = none
    for query in range(n_queries):
        if used + most + LANES > len(found):
            return query, seen
        out, size, limit = found[used:], none, limits[query]
        waiting, first, last = none, none, n_parts
        enough = seen + patience
        while size <= most and not (count and size == count and seen >= enough):
            for node in range(first, last):
                at, gaps = (query * n_parts + item(links, 3 * node + 2)) * depth, zero
                for axis in range(0, depth, LANES):
                    point, side = load(queries, at + axis), node * depth + axis
                    gap = maximum(maximum(load(low, side) - point, point - load(high, side)), zero)
                    gaps = fma(gap, gap, gaps)
                bound = total(gaps)
                if bound <= limit:
                    _push(bounds, nodes, waiting, bound, node)
                    waiting += 1
            if not waiting or bounds[0] > limit:
                break
            node, waiting = nodes[0], waiting - 1
            _replace_first(bounds, nodes, waiting, bounds[waiting], nodes[waiting])
            first, last = item(links, 3 * node), item(links, 3 * node + 1)
            if node < n_inner:
                continue
            at, seen = (query * n_parts + item(links, 3 * node + 2)) * depth, seen + last - first
            for group in range(first // LANES, (last + LANES - 1) // LANES):
                for axis in range(min(width, 2 * AXES_AT_ONCE)):
                    prefetch(table, ((group + 3) * width + axis) * LANES)
                sums, reach, near = zero, full(table, limit), np.uint64(0)
                for axis in range(0, width, AXES_AT_ONCE):
                    line = (group * width + axis) * LANES
                    a = load(table, line) - splat(queries, at + axis)
                    b = load(table, line + LANES) - splat(queries, at + axis + 1)
                    c = load(table, line + 2 * LANES) - splat(queries, at + axis + 2)
                    d = load(table, line + 3 * LANES) - splat(queries, at + axis + 3)
                    sums = sums + (fma(a, a, b * b) + fma(c, c, d * d))
                    near = at_most(sums, reach)
                    if not near:
                        break
                store(squares, 0, sums)
                while near:
                    lane, near = lowest_bit(near), near & (near - np.uint64(1))
                    place, square = group * LANES + lane, item(squares, lane)
                    if square > limit or not first <= place < last:
                        continue
                    if not count:
                        out[size], size = place, size + 1
                        continue
                    if size < count:
                        _push(nearest, out, size, -square, place)
                        size += 1
                    else:
                        _replace_first(nearest, out, size, -square, place)
                    if size == count:  # from now on, only what is strictly nearer
                        limit = np.nextafter(-nearest[0], np.float32(-1))
                if size > most:
                    break
            first = last
        sizes[query] = size if size <= most else -1
        used += max(0, sizes[query])
    return n_queries, seen
