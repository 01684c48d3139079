"""Each point's neighbours within reach on the map, and the graph of families that they join."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from salsa_dr.execution.shuffle import Bin, Columns, Parcels, Shuffle, joined, taken
from salsa_dr.methods.atlas.layout import Canvas, Level
from salsa_dr.methods.atlas.tiles import Tiles
from salsa_dr.methods.atlas.tiling import Box, cut, z_order
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.inverted_file import nearest_among

# Of so many full tiles' worth of points around a tile, its candidates are the nearest few tiles'.
MOST_TILES_READ, _MOST_TILES_SEARCHED = 8, 3
_PATCHES, _LEAST_PATCH = 256, 512  # the points of a patch share their candidates
_SPARE = 1.4  # more neighbours are sought than kept, since some of a patch's are out of reach


def links_of(neighbors: np.ndarray, n_columns: int) -> sparse.csr_array:
    """Return lists of neighbours as a matrix. The r-th weighs 1 / r, and -1 stands for none."""
    known = neighbors >= 0
    weights = np.broadcast_to(1 / np.arange(1, known.shape[1] + 1, dtype=np.float32), known.shape)
    starts = np.append(0, known.sum(axis=1).cumsum()).astype(np.int32)
    entries = weights[known], neighbors[known].astype(np.int32), starts
    return sparse.csr_array(entries, (len(neighbors), n_columns))


@dataclass(frozen=True)
class Families:
    """Groups of points that are few enough for one memory. Each lies within one tile.

    Attributes
    ----------
    level : Level
        Their graph, masses and anchors.
    firsts : (n_tiles + 1,)
        The number of each tile's first family, and then the number of families.
    neighbors, labels : list of Bin
        For each tile, its points' "neighbors" among all points, and their "family" in the tile.
    sample : dict
        The "family" and the GTM "place" of some rows.
    """

    level: Level
    firsts: np.ndarray
    neighbors: list[Bin]
    labels: list[Bin]
    sample: Columns


@dataclass(frozen=True)
class Linker:
    """Finds `n_neighbors` for each point, and coarsens their graph `depth` times in each tile."""

    canvas: Canvas
    metric: Metric
    n_neighbors: int
    tile_rows: int
    depth: int

    def families(self, tiles: Tiles, stride: int, shuffle: Shuffle) -> Families:
        """Return the families, with a sample of one in `stride` rows."""
        numbers = range(len(tiles))
        nearby = [tiles.boxes.near(tiles.boxes[tile], self.canvas.reach) for tile in numbers]
        link = partial(self._link, tiles.firsts)
        around = [{other: tiles.points[other] for other in others} for others in nearby]
        shuffle.run("Neighbours", link, enumerate(around))

        parts = [one.read() for one in shuffle.bins("families")]
        firsts = np.append(0, np.cumsum([len(part["mass"]) for part in parts]))
        neighbors, labels = shuffle.bins("neighbors"), shuffle.bins("labels")
        join = partial(_join, tiles.firsts, firsts, stride)
        around = [{other: labels[other] for other in sorted(others)} for others in nearby]
        shuffle.run("Families", join, zip(numbers, neighbors, tiles.members, around, strict=True))

        links, families = shuffle.bins("links")[0].read()["links"], joined(parts)
        level = Level((links + links.T).tocsr(), families["mass"], families["anchor"], self.depth)
        return Families(level, firsts, neighbors, labels, shuffle.bins("sample")[0].read())

    def _link(self, firsts: np.ndarray, tile: int, around: dict[int, Bin]) -> Parcels:
        """Search a tile, given those `around` it, nearest first."""
        first, stop = firsts[tile : tile + 2]
        own = around[tile].read() | {"number": np.arange(first, stop)}
        others = {other: points for other, points in around.items() if other != tile}
        candidates = self._candidates(own, others, firsts)

        keys = z_order(own["anchor"])
        starts = cut(keys, np.ones(len(keys)), max(_LEAST_PATCH, self.canvas.n_points / _PATCHES))
        patches = np.split(np.arange(len(keys)), keys.searchsorted(starts[1:]))
        neighbors = np.concatenate(
            [self._neighbors(taken(own, one), candidates) for one in patches]
        )

        inner = links_of(np.where(neighbors < stop, neighbors - first, -1), len(keys))
        hierarchy = Level.of(inner, own["anchor"]).hierarchy(self.depth)
        top = hierarchy.levels[-1]
        yield "neighbors", tile, {"neighbors": neighbors}
        yield "labels", tile, {"family": hierarchy.families()}
        yield "families", tile, {"mass": top.masses, "anchor": top.anchors}

    def _candidates(self, own: Columns, others: dict[int, Bin], firsts: np.ndarray) -> Columns:
        """Return a tile's points, and a bounded number of those within reach of its box."""
        box, parts = Box.around(own["anchor"]), [own]
        for other, points in others.items():
            if sum(len(one["number"]) for one in parts) >= MOST_TILES_READ * self.tile_rows:
                break
            halo = points.read() | {"number": np.arange(*firsts[other : other + 2])}
            parts.append(taken(halo, box.gaps(halo["anchor"]) <= self.canvas.reach))
        candidates = joined(parts)
        del parts
        if len(candidates["number"]) <= (most := _MOST_TILES_SEARCHED * self.tile_rows):
            return candidates
        gaps = box.gaps(candidates["anchor"])
        return taken(candidates, gaps <= np.partition(gaps, most)[most])

    def _neighbors(self, patch: Columns, candidates: Columns) -> np.ndarray:
        """Return the numbers of each point's nearest within reach, padded with -1."""
        anchors, reach = patch["anchor"], self.canvas.reach
        near = taken(candidates, Box.around(anchors).gaps(candidates["anchor"]) <= reach)
        sought = min(round(_SPARE * self.n_neighbors) + 1, len(near["number"]))
        _, found = nearest_among(near["features"], patch["features"], sought, self.metric)
        numbers = near["number"][found]
        usable = within_reach(near["anchor"], found, anchors, reach)
        usable &= numbers != patch["number"][:, None]
        ranks = usable.cumsum(axis=1) - 1
        kept = usable & (ranks < self.n_neighbors)
        number_type = np.int32 if self.canvas.n_points < 2**31 else np.int64
        neighbors = np.full((len(anchors), self.n_neighbors), -1, number_type)
        neighbors[kept.nonzero()[0], ranks[kept]] = numbers[kept]
        return neighbors


def within_reach(
    anchors: np.ndarray, found: np.ndarray, own: np.ndarray, reach: float
) -> np.ndarray:
    """Tell which of the `anchors` that were `found` for each row lie near the row's `own`."""
    pairs = zip(anchors.T, own.T, strict=True)
    return np.asarray(
        sum(np.square(theirs[found] - ours[:, None]) for theirs, ours in pairs) <= reach**2
    )


def _join(
    first_points: np.ndarray,
    first_families: np.ndarray,
    stride: int,
    tile: int,
    neighbors: Bin,
    members: Bin,
    around: dict[int, Bin],
) -> Parcels:
    """Add up the links from each of a tile's families to all others, and sample its rows."""
    labels = {other: first_families[other] + one.read()["family"] for other, one in around.items()}
    own, found = labels[tile], neighbors.read()["neighbors"]
    firsts = first_points[list(labels)]
    offsets = np.cumsum([0, *map(len, labels.values())])[:-1] - firsts
    positions = found + offsets[firsts.searchsorted(found, "right") - 1]
    theirs = np.concatenate(list(labels.values())).take(positions, mode="clip")
    links = links_of(
        np.where((found >= 0) & (theirs != own[:, None]), theirs, -1), first_families[-1]
    )
    membership = links_of((own - first_families[tile])[:, None], np.diff(first_families)[tile])
    yield "links", 0, {"links": membership.T.tocsr() @ links}

    rows = members.read()
    rows = taken(rows, np.argsort(rows["point"])[::stride])
    yield "sample", 0, {"family": own[rows["point"]], "place": rows["place"]}
