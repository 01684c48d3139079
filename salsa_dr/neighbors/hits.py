"""What a search keeps for each query, and the search of a tile of dissimilarities."""

from typing import Any, NamedTuple

import numba
import numpy as np

from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.compiling import kernel
from salsa_dr.numerics.lanes import at_most, full, load, lowest_bit

Array = np.ndarray

# Compiles a small part of a kernel. Counting references to arrays would cost as much as its work.
_INLINED: dict[str, Any] = {"error_model": "numpy", "forceinline": True, "_nrt": False}
inlined = numba.njit(**_INLINED)


class Hits(NamedTuple):
    """Query q has the slots from `starts[q]` to `starts[q + 1]`, and wants nothing above its limit.

    For the `nearest` few, the slots are a heap with the worst on top, and the limit falls. Else
    every hit is counted, and kept while there is room.
    """

    distances: Array
    indices: Array
    starts: Array
    limits: Array
    counts: Array
    nearest: bool

    @classmethod
    def empty(cls, room: Array, radius: float | None = None) -> "Hits":
        starts = np.append(0, np.cumsum(room))
        slots = np.full(starts[-1], np.inf), np.full(starts[-1], -1)
        limits = np.full(len(room), np.inf if radius is None else float(radius))
        return cls(*slots, starts, limits, np.zeros(len(room), np.int64), radius is None)

    def part(self, start: int, stop: int) -> "Hits":
        """Return a view of the hits of some queries, which are numbered from 0."""
        limits, counts = self.limits[start:stop], self.counts[start:stop]
        return self._replace(starts=self.starts[start : stop + 1], limits=limits, counts=counts)


@inlined
def offer(hits: Hits, query: int, distance: float, index: int) -> None:
    """Consider a row within the query's limit. Of two at one distance, the lower index wins."""
    distances, indices, first = hits.distances, hits.indices, hits.starts[query]
    room = hits.starts[query + 1] - first
    if not hits.nearest:
        count = hits.counts[query]
        if count < room:
            distances[first + count], indices[first + count] = distance, index
        hits.counts[query] += 1
        return
    if distance == distances[first] and index > indices[first]:
        return
    at, end = first, first + room
    while 2 * at - first + 1 < end:
        child = 2 * at - first + 1
        if child + 1 < end:
            left, right = distances[child], distances[child + 1]
            child += (right > left) | ((right == left) & (indices[child + 1] > indices[child]))
        if distances[child] < distance or (distances[child] == distance and indices[child] < index):
            break
        distances[at], indices[at] = distances[child], indices[child]
        at = child
    distances[at], indices[at] = distance, index
    hits.limits[query] = distances[first]


@kernel
def scan_tile(values: Array, n_columns: int, first_query: int, hits: Hits) -> None:
    """Search rows of float32 dissimilarities, padded to whole lanes. NaN is never a hit."""
    for row in range(len(values)):
        query = first_query + row
        for start in range(0, n_columns, LANES):
            line = load(values, row * values.shape[1] + start)
            near = at_most(line, full(values, hits.limits[query]))
            while near:
                column, near = start + lowest_bit(near), near & (near - np.uint64(1))
                if column < n_columns and values[row, column] <= hits.limits[query]:
                    offer(hits, query, np.float64(values[row, column]), column)
