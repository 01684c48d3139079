"""Best-first search of a vantage-point tree.

A node is a range of `order`. Its first row is the vantage point; the nearer half of the others
follows, and then the farther half. At a half's first place, `shells` holds the least and the
greatest distance of its rows from that vantage point.

The search is compiled for the metrics of `pair_kernels`. For other metrics the same code
runs in Python, as `search.py_func`.
"""

import heapq
from collections.abc import Callable

import numpy as np

from salsa_dr.metrics.pair_kernels import distance
from salsa_dr.numerics.compiling import kernel

Array = np.ndarray

_ROUNDING = 1e-6  # of the triangle inequality: a user's function may compute in float32


@kernel
def search(
    queries: Array | None,
    rows: Array | None,
    formula: tuple[int, int] | Callable[[int, int], float],
    order: Array,
    shells: Array,
    query: int,
    limit: float,
    count: int,
    found: Array,
    distances: Array,
) -> int:
    """Metric every row that may be within `limit` and, if `count`, among so many nearest.

    Write them and their distances, and return how many there are.
    """
    waiting, nearest, size = [(0.0, 0, len(order))], [-limit] * max(count, 1), 0
    while waiting:
        bound, first, last = heapq.heappop(waiting)
        if bound > -nearest[0]:
            break
        apart = distance(queries, query, rows, order[first], formula)
        found[size], distances[size], size = order[first], apart, size + 1
        if count and apart < -nearest[0]:
            heapq.heapreplace(nearest, -apart)
        middle = (first + last + 2) // 2
        for start, stop in ((first + 1, middle), (middle, last)):
            if start < stop:
                near, far = shells[start, 0], shells[start, 1]
                least = max(bound, max(near - apart, apart - far) - _ROUNDING * (apart + far))
                if least <= -nearest[0]:
                    heapq.heappush(waiting, (least, start, stop))
    return size
