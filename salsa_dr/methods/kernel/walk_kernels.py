"""Walks that two labelled graphs have in common, counted on their product graph."""

import numpy as np

from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import item

Array = np.ndarray

NEGLIGIBLE = 1e-15  # a term's share of the sum, at which the series is cut


@kernel
def common_walks(
    graph: int,
    others: Array,
    node_starts: Array,
    labels: Array,
    edge_starts: Array,
    edges: Array,
    weights: Array,
    decay: float,
    steps: int,
    undirected: bool,
) -> Array:
    """Return the sum over lengths k <= `steps` of `decay**k` times the common walks of length k.

    `edges` has rows (kind, tail, head), sorted by kind within each graph. Edges are of one kind if
    their own labels and those of their ends agree.
    """
    sums = np.zeros(len(others))
    ours = labels[node_starts[graph] : node_starts[graph + 1]]
    for place, other in enumerate(others):
        theirs = labels[node_starts[other] : node_starts[other + 1]]
        numbers, size = np.empty((len(ours), len(theirs)), np.int32), 0
        for u in range(len(ours)):
            for v in range(len(theirs)):
                numbers[u, v] = size
                size += ours[u] == theirs[v]
        first, last = edge_starts[other], edge_starts[other + 1]
        room = (edge_starts[graph + 1] - edge_starts[graph]) * (last - first)
        tails, heads, values = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        count = 0
        for a in range(edge_starts[graph], edge_starts[graph + 1]):
            while first < last and edges[first, 0] < edges[a, 0]:
                first += 1
            for b in range(first, last):
                if edges[b, 0] != edges[a, 0]:
                    break
                tails[count] = numbers[edges[a, 1], edges[b, 1]]
                heads[count] = numbers[edges[a, 2], edges[b, 2]]
                values[count] = decay * weights[a] * weights[b]
                count += 1

        walks, longer, total, length = np.ones(size), np.empty(size), float(size), 0
        while length < steps:
            for node in range(size):
                longer[node] = 0
            for edge in range(count):
                step = item(values, edge) * item(walks, item(heads, edge))
                longer[np.uintp(item(tails, edge))] += step
            term = even = 0.0
            for node in range(size):  # an undirected walk is two shorter ones, back to back
                term += item(longer, node) * (item(walks, node) if undirected else 1.0)
                even += item(longer, node) ** 2
            length += 2 if undirected else 1
            term += even if undirected and length <= steps else 0.0
            total, walks, longer = total + term, longer, walks
            if term <= NEGLIGIBLE * total:
                break
        sums[place] = total
    return sums
