"""The structures that search sketches: trees of boxes, and vantage-point trees.

Sketches are float32. Each belongs to a part, and a query has a sketch of its own for each part.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.numerics.tiles import frozen
from salsa_dr.search import box_kernels
from salsa_dr.search.answers import joined
from salsa_dr.search.groupings import GROUPINGS
from salsa_dr.search.vantage_tree import VantageTree
from salsa_dr.storage.serialization import storable

_EUCLIDEAN = Metric("euclidean")
_PATIENCE, _SHARE = 32, 256  # near rows are sought among so many each, and 1 in so many of all
_ROOM = 1 << 18  # candidates that are gathered before they are handed on


class Candidates(NamedTuple):
    """Rows for the first few queries, end to end. A size of -1 stands for too many.

    `seen` counts the sketches that were looked at.
    """

    rows: np.ndarray
    sizes: np.ndarray
    seen: int


def _widened(sketches: np.ndarray, multiple: int) -> np.ndarray:
    *shape, width = sketches.shape
    wide = np.zeros((*shape, width + -width % multiple), np.float32)
    wide[..., :width] = sketches
    return wide


@storable("BoxTree")
@dataclass(frozen=True)
class BoxTree:
    """Laid out as `box_kernels` describes. `order` gives the row of each sketch."""

    table: np.ndarray
    low: np.ndarray
    high: np.ndarray
    links: np.ndarray
    n_inner: int
    order: np.ndarray

    @classmethod
    def of(cls, structure: str, sketches: np.ndarray, members: list[np.ndarray]) -> "BoxTree":
        whole = len(members) == 1
        groupings = [GROUPINGS[structure](sketches if whole else sketches[m]) for m in members]
        order = np.concatenate([m[one.order] for m, one in zip(members, groupings, strict=True)])
        offsets = np.cumsum([0, *map(len, members)])[:-1]
        levels = []
        for depth in range(max(len(one.levels) for one in groupings)):
            # A shallow part repeats its leaves.
            own = [one.levels[min(depth, len(one.levels) - 1)] for one in groupings]
            levels.append(np.concatenate([*map(np.add, offsets, own)]))
        ordered = sketches[np.pad(order, (0, -len(order) % LANES), "edge")]
        ordered = _widened(ordered, box_kernels.AXES_AT_ONCE)
        firsts = np.cumsum([0, *map(len, levels)])
        low, high = [ordered], [ordered]
        links: list[np.ndarray] = []
        for depth, starts in reversed(list(enumerate(levels))):
            edges = np.append(starts, len(order))
            if links:
                edges = np.searchsorted(levels[depth + 1], edges)
            low.append(np.minimum.reduceat(low[-1], edges[:-1]))
            high.append(np.maximum.reduceat(high[-1], edges[:-1]))
            edges += firsts[depth + 1] if links else 0
            parts = np.searchsorted(offsets, starts, "right") - 1
            links.append(np.column_stack([edges[:-1], edges[1:], parts]))
        table = ordered.reshape(-1, LANES, ordered.shape[1]).transpose(0, 2, 1).copy()
        lows, highs = (_widened(np.concatenate(side[:0:-1]), LANES) for side in (low, high))
        return cls(table, lows, highs, np.concatenate(links[::-1]), int(firsts[-2]), order)

    def search(self, queries: np.ndarray, limits: np.ndarray, count: int, most: int) -> Candidates:
        """Find the rows whose sketches are within the `limits`, or `count` near ones."""
        found, sizes = np.empty(most + _ROOM, np.int64), np.empty(len(queries), np.int64)
        squares = (np.minimum(limits, 1e19) ** 2 + 1e-36).astype(np.float32)
        tree = *map(frozen, (self.table, self.low, self.high, self.links)), self.n_inner
        patience = _PATIENCE * count + len(self.order) // _SHARE
        done, seen = box_kernels.search(
            *tree, _widened(queries, LANES), squares, count, patience, most, found, sizes
        )
        sizes = sizes[:done]
        return Candidates(self.order[found[: sizes[sizes > 0].sum()]], sizes, seen)


@storable("VantageForest")
@dataclass(frozen=True)
class VantageForest:
    """A vantage-point tree for each part."""

    sketches: np.ndarray
    trees: tuple[VantageTree, ...]

    def search(self, queries: np.ndarray, limits: np.ndarray, count: int, most: int) -> Candidates:
        """Find the rows whose sketches are within the `limits`, or `count` near ones."""
        found: list[np.ndarray] = []
        sizes: list[int] = []
        seen = held = 0
        while len(sizes) < len(queries) and held < _ROOM:
            one = slice(len(sizes), len(sizes) + 1)
            hits = [
                tree.search(self.sketches, _EUCLIDEAN, queries[one, part], limits[one], count)
                for part, tree in enumerate(self.trees)
            ]
            seen += sum(measured for _, measured in hits)
            _, rows, distances = joined([pairs for pairs, _ in hits])
            rows = rows[np.argsort(distances)[:count]] if count else rows
            sizes.append(len(rows) if len(rows) <= most else -1)
            found.append(rows[: max(0, sizes[-1])])
            held += len(found[-1])
        return Candidates(np.concatenate(found), np.array(sizes), seen)


SketchTree: TypeAlias = BoxTree | VantageForest


def build_tree(structure: str, sketches: np.ndarray, members: list[np.ndarray]) -> SketchTree:
    """Arrange sketches in a structure. `members` are the rows of each part."""
    if structure == "vptree":
        trees = tuple(VantageTree.of(sketches, _EUCLIDEAN, numbers) for numbers in members)
        return VantageForest(sketches, trees)
    return BoxTree.of(structure, sketches, members)
