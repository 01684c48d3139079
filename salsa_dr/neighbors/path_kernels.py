"""Shortest paths from a bundle of sources at once, one in each vector lane.

A table holds each node's distances from the bundle. Sweeps over the nodes, up and down in turn,
lower them until nothing changes. What they settle on does not depend on the order of the steps,
nor on the other sources in the bundle.
"""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import (
    at_most,
    full,
    item,
    load,
    minimum,
    prefetch,
    splat,
    store,
    transpose4,
    width,
)

Array = np.ndarray
Seeds = tuple[Array, Array, Array]

BUNDLE = 64  # a table's width is a multiple of this
_BALL, _MOST_SEEN = 128, 2048


@kernel
def order_in_balls(starts: Array, ends: Array, order: Array) -> int:
    """Write the nodes in runs of near ones, and return the depth of a breadth-first search.

    The nodes are numbered in the order of that search.
    """
    size, count = len(order), 0
    depths, seen = np.zeros(size, np.int64), np.full(size, -1)
    taken, queue = np.zeros(size, np.bool_), np.empty(size, np.int64)
    for seed in range(size):
        for edge in range(starts[seed], starts[seed + 1]):
            if depths[ends[edge]] == 0 and ends[edge] > seed:
                depths[ends[edge]] = depths[seed] + 1
        if taken[seed]:
            continue
        queue[0], seen[seed] = seed, seed
        head, tail, stop = 0, 1, count - count % _BALL + _BALL
        while head < min(tail, _MOST_SEEN) and count < stop:
            node = queue[head]
            head += 1
            if not taken[node]:
                taken[node], order[count] = True, node
                count += 1
            for edge in range(starts[node], starts[node + 1]):
                if seen[ends[edge]] != seed:
                    queue[tail], seen[ends[edge]] = ends[edge], seed
                    tail += 1
    return int(depths.max())


@kernel
def relax(
    starts: Array, ends: Array, lengths: Array, seeds: Seeds, table: Array, patience: int
) -> bool:
    """Fill `table`, (n_nodes, lanes), with each lane's distances in a symmetric graph.

    `seeds` are three arrays: a lane starts at some nodes, with some distance already gone.
    Give up, and return False, after looking at `patience` edges.
    """
    (size, lanes), n = table.shape, width(table)
    unreached, every = full(table, np.inf), np.uint64((1 << n) - 1)
    for at in range(0, size * lanes, n):
        store(table, at, unreached)
    # A node reads only the neighbours that changed since it last did.
    changed, read = np.zeros(size, np.int32), np.zeros(size, np.int32)
    stale, fresh = np.zeros(size, np.uint8), np.empty(size + 1, np.int64)
    own_lanes, sources, gone = seeds
    for seed in range(len(sources)):
        source = sources[seed]
        table[source, own_lanes[seed]], changed[source] = gone[seed], 1
        for edge in range(starts[source], starts[source + 1]):
            stale[ends[edge]] = 1
    now, before, upwards = 1, 0, True
    while now != before:
        if patience < 0 or now > 2**31 - 1 - size:
            return False
        before, patience = now, patience - size // 16
        for place in range(size):
            node = place if upwards else size - 1 - place
            if not item(stale, node):
                continue
            first, last = item(starts, node), item(starts, node + 1)
            since, count = item(read, node), 0
            stale[np.uintp(node)], read[np.uintp(node)] = 0, now
            for edge in range(first, last):
                fresh[np.uintp(count)] = edge
                count += item(changed, item(ends, edge)) > since
            coming = (node + (3 if upwards else -3)) * lanes
            for lane in range(0, lanes, n):
                prefetch(table, coming + lane)
            kept, patience = every, patience - (last - first)
            for lane in range(0, lanes, 4 * n):
                to = node * lanes + lane
                a, b = load(table, to), load(table, to + n)
                c, d = load(table, to + 2 * n), load(table, to + 3 * n)
                for entry in range(count):
                    edge = item(fresh, entry)
                    at, length = item(ends, edge) * lanes + lane, splat(lengths, edge)
                    a = minimum(load(table, at) + length, a)
                    b = minimum(load(table, at + n) + length, b)
                    c = minimum(load(table, at + 2 * n) + length, c)
                    d = minimum(load(table, at + 3 * n) + length, d)
                kept &= at_most(load(table, to), a) & at_most(load(table, to + n), b)
                kept &= at_most(load(table, to + 2 * n), c) & at_most(load(table, to + 3 * n), d)
                store(table, to, a)
                store(table, to + n, b)
                store(table, to + 2 * n, c)
                store(table, to + 3 * n, d)
            if kept != every:
                now += 1
                changed[np.uintp(node)] = now
                for edge in range(first, last):
                    stale[np.uintp(item(ends, edge))] = 1
        upwards = not upwards
    return True


@kernel
def through_links(table: Array, starts: Array, points: Array, gone: Array, out: Array) -> None:
    """Set each row of `out` to the least of `gone[link] + table[points[link]]` over its links."""
    for row in range(len(out)):
        for lane in range(0, table.shape[1], 16):
            best = full(out, np.inf)
            for link in range(starts[row], starts[row + 1]):
                line = load(table, item(points, link) * table.shape[1] + lane)
                best = minimum(line + splat(gone, link), best)
            store(out, row * table.shape[1] + lane, best)


@kernel
def write_rows(table: Array, nodes: Array, factor: float, rows: Array, out: Array) -> None:
    """Set `out[rows[lane], column]` to `factor * table[nodes[column], lane]`, in float32."""
    lanes, count, scale = table.shape[1], len(nodes), full(out, factor)
    taken, turned = np.empty((BUNDLE, lanes), np.float32), np.empty((lanes, BUNDLE), np.float32)
    for first in range(0, count, BUNDLE):
        some = min(BUNDLE, count - first)
        for n in range(some):
            at, coming = item(nodes, first + n) * lanes, item(nodes, min(first + n + 8, count - 1))
            for lane in range(0, lanes, 16):
                prefetch(table, coming * lanes + lane)
                store(taken, n * lanes + lane, load(table, at + lane) * scale)
        for n in range(0, BUNDLE, 4):
            for lane in range(0, len(rows), 4):
                transpose4(taken, n * lanes + lane, lanes, turned, lane * BUNDLE + n, BUNDLE)
        for lane in range(len(rows)):
            to = item(rows, lane) * count + first
            if some == BUNDLE:
                for n in range(0, BUNDLE, 16):
                    store(out, to + n, load(turned, lane * BUNDLE + n))
            else:
                for n in range(some):
                    out[rows[lane], first + n] = turned[lane, n]
