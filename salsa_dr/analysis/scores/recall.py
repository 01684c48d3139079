"""Recall at several sizes: how many of a row's nearest on a map are truly among its nearest.

Recall at k is the share of a row's k nearest on the map that are no farther from it in the data
than its true k-th neighbour. So ties in the data count in the map's favour, while ties on the map
are broken at random.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from salsa_dr import progress
from salsa_dr.analysis.maps.map_rows import spans
from salsa_dr.analysis.scores.spaces import RandomOrder, Space
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.tiles import padded
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.moments import require_finite

# Each measure, and how many neighbours on the map it looks at.
RECALL_SIZES = {
    "recall_at_10": 10,
    "recall_at_100": 100,
    "recall_at_1000": 1000,
    "nearest_within_100": 100,
}
_TILE_QUERIES = 32
_NO_ROW = np.iinfo(np.uint64).max


class _Nearest(NamedTuple):
    """For each space and query, its k nearest rows so far, in no order: (n_spaces, n_queries, k).

    Attributes
    ----------
    ranks : numbers that sort as the rows do, by their distance in that space and then at random
    in_data : those rows' distances in the data
    """

    ranks: np.ndarray
    in_data: np.ndarray

    @classmethod
    def none(cls, shape: tuple[int, int, int]) -> Self:
        return cls(np.full(shape, _NO_ROW, np.uint64), np.full(shape, np.inf, np.float32))


def recalls(
    executor: Executor, spaces: list[Space], rows: np.ndarray, ties: RandomOrder, names: list[str]
) -> list[dict[str, np.ndarray]]:
    """Return, for each map, each query's value of the named measures.

    The `spaces` are the data's and then each map's, and `rows` are the numbers of their queries.
    """
    k = max(RECALL_SIZES[name] for name in names)
    what = f"Recall among {k:,} neighbours of {len(rows):,} rows"
    require_memory(60 * len(spaces) * len(rows) * k, what, "Lower n_queries.")
    tasks = spaces[0].tasks(executor)
    items = (
        (piece[0], rows[band], [one.cut(piece, band) for one in spaces]) for piece, band in tasks
    )
    best = _Nearest.none((len(spaces), len(rows), k))
    with progress.task("Measuring recall", len(tasks), "pieces") as task:
        answers = executor.map(partial(_nearest_in_piece, k, ties), items)
        for (_, band), found in zip(tasks, answers, strict=True):
            ranks = np.concatenate([best.ranks[:, band], found.ranks], axis=2)
            in_data = np.concatenate([best.in_data[:, band], found.in_data], axis=2)
            order = np.argsort(ranks, axis=2)[:, :, :k]
            best.ranks[:, band] = np.take_along_axis(ranks, order, axis=2)
            best.in_data[:, band] = np.take_along_axis(in_data, order, axis=2)
            task.advance()
    true, *of_maps = best.in_data
    return [{name: _measure(name, true, drawn) for name in names} for drawn in of_maps]


def _measure(name: str, true: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Both arrays are distances in the data: to the nearest there, and to the nearest on a map."""
    k = RECALL_SIZES[name]
    if name.startswith("nearest"):
        return drawn[:, :k].min(axis=1) <= true[:, 0]
    return (drawn[:, :k] <= true[:, k - 1, None]).mean(axis=1)


def _nearest_in_piece(
    k: int, ties: RandomOrder, item: tuple[int, np.ndarray, list[Space]]
) -> _Nearest:
    first_row, rows, spaces = item
    n_rows = len(spaces[0].source)
    draws = (ties(first_row + np.arange(n_rows)) * 2**32).astype(np.uint64)
    found = _Nearest.none((len(spaces), len(rows), k))
    lines = zip(*(_distances_of_each_query(space, first_row) for space in spaces), strict=True)
    for query, distances in enumerate(lines):
        for number, line in enumerate(distances):
            last = min(k, n_rows - 1)  # one more than k, since the query may be among them
            near = np.flatnonzero(line <= np.partition(line, last)[last])
            near = near[near != rows[query] - first_row]
            # The bits of a float that is not negative sort as the float does.
            ranks = np.abs(line[near]).view(np.uint32).astype(np.uint64) << 32 | draws[near]
            kept = np.argpartition(ranks, k - 1)[:k] if len(near) > k else np.arange(len(near))
            found.ranks[number, query, : len(kept)] = ranks[kept]
            found.in_data[number, query, : len(kept)] = distances[0][near[kept]]
    return found


def _distances_of_each_query(space: Space, first_row: int) -> Iterator[np.ndarray]:
    """Yield each query's distances to all the rows. Later ones are written over earlier ones."""
    block, n_rows = space.source.read_all(), len(space.source)
    require_finite(block, first_row)
    tiler = space.tiler(block)
    queries, columns = tiler.prepare(space.queries), tiler.columns(0, n_rows)
    tile = aligned((_TILE_QUERIES, padded(n_rows)), np.float32)
    for start, stop in spans(space.queries.shape[0], _TILE_QUERIES):
        tiler.compare(queries[start:stop], columns, tile[: stop - start])
        yield from tile[: stop - start, :n_rows]
