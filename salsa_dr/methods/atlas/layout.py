"""The forces of an atlas: t-SNE's, and springs that tie the points to their anchors.

A graph is coarsened a few times and laid out from the coarsest level down. Each level is drawn to
the scale at which its points have one density, so the same forces suit all levels and all sizes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import uniform_filter

from salsa_dr.execution.executor import Executor
from salsa_dr.numerics.coarsening import coarsen
from salsa_dr.numerics.force_layout import Forces, LayoutStage, relax
from salsa_dr.storage.serialization import storable

_SHRINKAGE = 3.3  # about what coarsening divides the points by
# These are in the forces' own units, in which attraction begins to fade at a distance of 1.
_DENSITY = 2.0
_REPULSION, _MOST_REPULSION = 0.012, 0.1  # it is stronger among sparse points
_NARROW_CELL, _WEAKENING = 4.6, 0.3  # it adds up across wider cells, and is weakened by this power
_LEAST_CELL, _MOST_SPARSE_SCALE = 8.0, 100.0  # few rows get more room, so that islands fit cells
_JITTER = 0.1
# These are in cells.
_REACH = 1.6
_SPRING = 0.13  # before it is adjusted
_LEEWAY = 0.06  # of the median row's room, which may stay unused

_USUAL_CROWDING = 2.0  # of rows on their own GTM, which the other settings allow for
_COARSEST_POINTS = 10  # in a cell
_FEWEST_IN_REACH = 512  # on a map of even density
_TETHER = (
    0.025  # the spring from a point to its family's place, for a unit of the families' spacing
)
_MOST_ADJUSTMENTS, _MOST_LOOSENINGS = 12, 3
_OPENING = LayoutStage(30, exaggeration=3), LayoutStage(60)
_COARSE, _FINE = (LayoutStage(40),), (LayoutStage(60),)


@dataclass(frozen=True)
class Level:
    """A symmetric graph of points that have `masses` and `anchors`, after `depth` coarsenings."""

    graph: sparse.csr_array
    masses: np.ndarray
    anchors: np.ndarray
    depth: int = 0

    @classmethod
    def of(cls, links: sparse.csr_array, anchors: np.ndarray) -> "Level":
        """Return the level of single points, from the links that each has to its neighbours."""
        return cls((links + links.T).tocsr(), np.ones(len(anchors), np.float32), anchors)

    def hierarchy(self, count: int) -> "Hierarchy":
        """Return this level with `count` coarser ones."""
        levels, groupings = [self], []
        for _ in range(count):
            finer = levels[-1]
            graph, masses, groups = coarsen(finer.graph, finer.masses)
            sums = [np.bincount(groups, finer.masses * along) for along in finer.anchors.T]
            anchors = np.stack(sums, axis=1) / masses[:, None]
            levels.append(Level(graph, masses, anchors, finer.depth + 1))
            groupings.append(groups)
        return Hierarchy(levels, groupings)


class Hierarchy(NamedTuple):
    """Levels from the finest up, and for all but the last, each point's group in the next."""

    levels: list[Level]
    groupings: list[np.ndarray]

    def families(self) -> np.ndarray:
        """Return the point of the coarsest level that each point of the finest belongs to."""
        labels = np.arange(len(self.levels[0].masses), dtype=np.int32)
        for groups in self.groupings:
            labels = groups[labels]
        return labels


def coarsenings(n_points: int, most: float) -> int:
    """Return how often a graph must be coarsened to have about `most` points, or fewer."""
    return max(0, math.ceil(math.log(n_points / most, _SHRINKAGE)))


@storable("AtlasCanvas")
@dataclass(frozen=True)
class Canvas:
    """A map of `n_points` from -1 to 1 along `n_axes`, whose GTM's nodes are `cell` apart.

    Points that crowd into a part of the map are drawn as if they were `crowding` times as many.
    """

    n_points: int
    n_axes: int
    cell: float
    crowding: float = 1.0

    def suited_to(self, families: Level) -> "Canvas":
        """Return this canvas with the crowding around the median point of these families."""
        edges = np.arange(-1 - 1.5 * self.cell, 1 + 2 * self.cell, self.cell)
        cells = tuple(np.digitize(families.anchors, edges).T)
        counts = np.zeros([len(edges) + 1] * self.n_axes)
        np.add.at(counts, cells, families.masses)
        around = uniform_filter(counts, size=3)[cells]
        typical = np.quantile(around, 0.5, weights=families.masses, method="inverted_cdf")
        even = self.n_points / self.n_cells
        return replace(self, crowding=max(1.0, float(typical / even / _USUAL_CROWDING)))

    @property
    def n_cells(self) -> float:
        return float((1 + 2 / self.cell) ** self.n_axes)

    def spacing(self, count: float) -> float:
        """Return how far apart `count` points would be, if they were as crowded as these."""
        return float(2 / (count * self.crowding) ** (1 / self.n_axes))

    @property
    def reach(self) -> float:
        """How far apart the anchors of neighbours may be."""
        return max(_REACH * self.cell, (_FEWEST_IN_REACH / self.n_points) ** (1 / self.n_axes))

    @property
    def scale(self) -> float:
        """The forces' units in one of the map's, at the level of single points."""
        dense = 1 / self.spacing(self.n_points / _DENSITY)
        return float(max(dense, min(_LEAST_CELL / self.n_axes / self.cell, _MOST_SPARSE_SCALE)))

    def lay_out_families(
        self, families: Level, shift: Callable[[np.ndarray], float], room: float, executor: Executor
    ) -> np.ndarray:
        """Return the families' places. `shift` gives the median row's distance in cells, for any.

        The springs are adjusted until the rows use most of that much `room`, and no more.
        """
        count = coarsenings(len(families.masses), _COARSEST_POINTS * self.n_cells / self.crowding)
        spring = _SPRING / self.cell**2
        points = self._descend(
            families.hierarchy(count), _OPENING, spring=spring, executor=executor
        )
        least = room - _LEEWAY
        for turn in range(_MOST_ADJUSTMENTS):
            cells = shift(points)
            if cells <= room and (cells >= least or turn >= _MOST_LOOSENINGS):
                break
            spring *= np.clip(2 * cells / (least + room), 0.7, 1.5) ** 3
            points = self._relax(families, points, _FINE, spring=spring, executor=executor)
        return points.astype(np.float32)

    def open_families(self, points: Hierarchy, spacing: float) -> np.ndarray:
        """Return the places of points whose anchors are those of families `spacing` apart."""
        spring = _TETHER / spacing**2
        return self._descend(points, _COARSE, spring=spring).astype(np.float32)

    def _descend(
        self,
        hierarchy: Hierarchy,
        opening: tuple[LayoutStage, ...],
        *,
        spring: float,
        executor: Executor | None = None,
    ) -> np.ndarray:
        """Lay out the coarsest level from its anchors, and each other from the one above."""
        *finer, top = hierarchy.levels
        points = self._relax(top, top.anchors, opening, spring=spring, executor=executor)
        for level, groups in zip(reversed(finer), reversed(hierarchy.groupings), strict=True):
            stages = _COARSE if level.depth else _FINE
            points = self._relax(level, points[groups], stages, spring=spring, executor=executor)
        return points

    def _relax(
        self,
        level: Level,
        points: np.ndarray,
        stages: tuple[LayoutStage, ...],
        *,
        spring: float,
        executor: Executor | None,
    ) -> np.ndarray:
        """Move a level's points. They and the `spring` are given in the map's units."""
        unit_mass = _SHRINKAGE**level.depth
        scale = self.scale / unit_mass ** (1 / self.n_axes)
        masses = level.masses / unit_mass
        sparseness = _DENSITY * (self.scale * self.spacing(self.n_points)) ** self.n_axes
        weakening = min(1, _NARROW_CELL / (self.cell * scale)) ** _WEAKENING
        forces = Forces(
            graph=level.graph * np.float32(masses.sum() / (level.graph.data.sum() or 1)),
            masses=masses,
            anchors=level.anchors * scale,
            spring=spring / scale**2,
            repulsion=min(_REPULSION * sparseness * weakening, _MOST_REPULSION),
        )
        jitter = np.random.default_rng(0).normal(0, _JITTER, points.shape)
        return relax(points * scale + jitter, forces, stages, executor) / scale
