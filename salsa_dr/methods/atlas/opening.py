"""Opening the laid-out families into their points, tile by tile."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr.execution.shuffle import Bin, Parcels, Shuffle, grouped, scattered, taken
from salsa_dr.methods.atlas.families import Families, links_of
from salsa_dr.methods.atlas.layout import Canvas, Level
from salsa_dr.methods.atlas.tiles import Tiles
from salsa_dr.methods.atlas.tiling import Box, cut, tile_numbers, z_order

_MARGIN = 5  # around a tile, in units of the families' spacing


@dataclass(frozen=True)
class Opener:
    """Opens families into their points, in tiles of the laid-out map."""

    canvas: Canvas
    depth: int
    spacing: float
    boxes: Box

    @classmethod
    def of(cls, canvas: Canvas, families: Level, centers: np.ndarray, most: int) -> "Opener":
        """Cut the map of the families at `centers` into tiles of at `most` so many points."""
        keys = z_order(centers)
        order = np.argsort(keys, kind="stable")
        starts = cut(keys[order], families.masses[order].astype(np.int64), most)
        boxes = [Box.around(centers[own]) for _, own in grouped(tile_numbers(starts, centers))]
        spacing = canvas.spacing(len(centers))
        # Large families open two levels down, where overlapping tiles agree better.
        depth = max(min(families.depth, 2), families.depth - 2)
        return cls(canvas, depth, spacing, Box.stacked(boxes))

    def offers(
        self, tiles: Tiles, families: Families, centers: np.ndarray, shuffle: Shuffle
    ) -> list[Bin]:
        """Return a bin for each of the `tiles`, with offers of a "position" for each "point"."""
        own_centers = np.split(centers, families.firsts[1:-1])
        firsts = tiles.firsts[:-1]
        arguments = zip(firsts, families.neighbors, families.labels, own_centers, strict=True)
        shuffle.run("Regrouping", self._regroup, arguments)
        lay_out = partial(self._open, tiles.firsts)
        shuffle.run("Laying out tiles", lay_out, enumerate(shuffle.bins("regrouped")))
        shuffle.discard("regrouped")
        return shuffle.bins("positions")

    def _regroup(self, first: int, neighbors: Bin, labels: Bin, centers: np.ndarray) -> Parcels:
        """Send a tile's points to each new tile that has their family inside or in its margin."""
        family = labels.read()["family"]
        margin = _MARGIN * self.spacing
        points = neighbors.read() | {
            "number": first + np.arange(len(family)),
            "center": centers[family],
        }
        for tile in self.boxes.near(Box.around(centers), margin):
            inside = self.boxes[tile].gaps(centers) <= margin
            if inside.any():
                yield "regrouped", tile, taken(points, inside[family])

    def _open(self, firsts: np.ndarray, tile: int, regrouped: Bin) -> Parcels:
        """Lay out a new tile with its margin, and offer the positions to the points' first tiles.

        Tiles that overlap disagree a little, so analogues must take their positions from the same
        one. The families are therefore formed anew, across the first tiles' borders, and a point
        takes the offer in which its family lies deepest inside: that with the least "gap".
        """
        points = regrouped.read()
        numbers, centers, neighbors = points["number"], points["center"], points["neighbors"]
        found = numbers.searchsorted(neighbors).clip(max=len(numbers) - 1)
        links = links_of(np.where(numbers[found] == neighbors, found, -1), len(numbers))
        hierarchy = Level.of(links, centers).hierarchy(self.depth)
        positions = self.canvas.open_families(hierarchy, self.spacing)
        gaps = self.boxes[tile].gaps(hierarchy.levels[-1].anchors)[hierarchy.families()]
        homes = np.searchsorted(firsts, np.asarray(numbers), "right") - 1
        offers = {"point": (numbers - firsts[homes]).astype(np.int32), "position": positions}
        offers["gap"] = gaps.astype(np.float32)
        yield from scattered("positions", offers, homes)
