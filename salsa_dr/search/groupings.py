"""How each structure groups points into nested sets. `BoxTree` puts boxes around the sets."""

from typing import NamedTuple

import numpy as np

LEAF_POINTS = 256
_FAN_OUT = 16


class Grouping(NamedTuple):
    """An order of the points, and for each level from the root down, where its sets start."""

    order: np.ndarray
    levels: list[np.ndarray]


def scan(points: np.ndarray) -> Grouping:
    """One set of all the points."""
    return Grouping(np.arange(len(points)), [np.zeros(1, np.int64)])


def kd_tree(points: np.ndarray) -> Grouping:
    """SciPy's k-d tree, which splits at the median of the widest axis. A level is three splits."""
    from scipy.spatial import cKDTree

    tree = cKDTree(_widest(points, 12), LEAF_POINTS)
    nodes = [tree.tree]
    levels = [np.zeros(1, np.int64)]
    while any(node.split_dim >= 0 for node in nodes):
        for _ in range(3):
            halves = ((n.lesser, n.greater) if n.split_dim >= 0 else (n,) for n in nodes)
            nodes = [node for pair in halves for node in pair]
        levels.append(np.unique([node.start_idx for node in nodes if node.children]))
    return Grouping(tree.indices.astype(np.int64), levels)


def r_tree(points: np.ndarray) -> Grouping:
    """Rtree's sort-tile-recursive packing: of the points, then of their boxes, and so on."""
    from rtree import index

    low = _widest(points, 3)
    low = high = np.pad(low, ((0, 0), (0, max(0, 2 - low.shape[1]))))
    keys, capacity = [np.arange(len(points))], LEAF_POINTS
    while len(low) > capacity:
        settings = index.Property(dimension=low.shape[1], leaf_capacity=capacity, fill_factor=0.99)
        settings.near_minimum_overlap_factor = 1  # of insertions; it must be below the capacity
        leaves = index.Index((np.arange(len(low)), low, high), properties=settings).leaves()
        parents = np.empty(len(low), np.int64)
        for number, (_, children, _) in enumerate(leaves):
            parents[children] = number
        keys.append(parents[keys[-1]])
        low, high = map(np.ascontiguousarray, np.hsplit(np.array([one[2] for one in leaves]), 2))
        capacity = _FAN_OUT
    return _nested(keys[:0:-1]) if len(keys) > 1 else scan(points)


def grid_file(points: np.ndarray) -> Grouping:
    """A scale of quantiles on each of the widest axes, and a bucket for each cell in use."""
    points = _widest(points, 6)
    spreads, cuts = points.std(axis=0), np.ones(points.shape[1], np.int64)
    while cuts.prod() * LEAF_POINTS < 2 * len(points):
        axis = np.argmax(spreads / cuts)
        cuts[axis] += 1 + cuts[axis] // 10
    scales = [np.quantile(x, np.arange(1, n) / n) for x, n in zip(points.T, cuts, strict=True)]
    return _nested([np.searchsorted(*each) for each in zip(scales, points.T, strict=True)])


GROUPINGS = {"scan": scan, "kdtree": kd_tree, "rtree": r_tree, "grid": grid_file}


def _widest(points: np.ndarray, count: int) -> np.ndarray:
    spreads = points[:: 1 + len(points) // 4096].std(axis=0)
    axes = np.argsort(-spreads, kind="stable")[:count]
    return np.take(points, axes, axis=1).astype(np.float64)


def _nested(keys: list[np.ndarray]) -> Grouping:
    """Group points by their first key, those groups by the second, and so on."""
    order = np.lexsort(keys[::-1])
    begins = np.arange(len(order)) == 0
    levels = [np.flatnonzero(begins)]
    for key in keys:
        begins[1:] |= np.diff(key[order]) != 0
        levels.append(np.flatnonzero(begins))
    return Grouping(order, levels)
