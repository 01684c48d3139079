"""A whole fit of an atlas to a GTM.

1. The rows are sorted into tiles by their places on the GTM, and equal rows are merged.
2. Each point finds its neighbours in its tile and a halo, and neighbours join into families.
3. The families are laid out together, each tied to its place on the GTM.
4. The laid-out map is cut into tiles afresh, and in each the families open into their points.
   A margin of other families is laid out with them and then dropped, so no seams show.

Few points are their own families, and need no last step.
"""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_disk, require_memory
from salsa_dr.execution.shuffle import Bin, Folder, Parcels, Shuffle, grouped, scattered, taken
from salsa_dr.methods.atlas.families import MOST_TILES_SEARCHED, Families, Linker, links_of
from salsa_dr.methods.atlas.layout import Canvas, Level, coarsenings
from salsa_dr.methods.atlas.model import AtlasModel, FittedTile
from salsa_dr.methods.atlas.tiles import Tiles, cell_width, sort_into_tiles
from salsa_dr.methods.atlas.tiling import Box, cut, tile_numbers, z_order
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.metrics.metrics import Metric
from salsa_dr.storage import maps
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import LazyEmbedding
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

MOST_HELD_BYTES = 1 << 28  # of work that stays in memory though there is a folder for it
MOST_SHIFT, _ROOM = 0.745, 0.7  # of the median row, in cells: at most, and as first aimed for
_MOST_ATTEMPTS = 3
_SAMPLED_ROWS = 100_000  # whose shifts are measured
_TILES, _LEAST_TILE, _MOST_TILE = 64, 1 << 14, 1 << 18
_MOST_TASK_BYTES = 1 << 26  # of the features in a tile, or in a piece of the input
_FAMILIES_PER_TILE_ROW, _FAMILIES_PER_NODE, _MOST_FAMILIES = 8, 20, 1 << 20
_MARGIN = 4  # of a tile that is opened, in the families' spacing


@dataclass(frozen=True)
class Plan:
    """How the work on `n_rows` of `row_bytes` is divided, whatever the workers."""

    n_rows: int
    row_bytes: int
    n_neighbors: int
    given_tile_rows: int | None = None

    @property
    def layout_rows(self) -> int:
        """The most rows in a tile, whatever their width."""
        return self.given_tile_rows or min(max(self.n_rows // _TILES, _LEAST_TILE), _MOST_TILE)

    @property
    def tile_rows(self) -> int:
        return min(self.layout_rows, max(1024, _MOST_TASK_BYTES // self.row_bytes))

    @property
    def piece_rows(self) -> int:
        """The rows of the input that one task reads. It is a power of two, as chunks are."""
        rows = min(
            max(self.n_rows // _TILES, _LEAST_TILE), _MOST_TASK_BYTES // (self.row_bytes + 40)
        )
        return 1 << max(rows, 1).bit_length() - 1

    @property
    def sampling_stride(self) -> int:
        return -(-self.n_rows // _SAMPLED_ROWS)

    def most_families(self, n_nodes: int = 0) -> int:
        """Return how many families are laid out together. Each must be small beside a cell."""
        wanted = max(_FAMILIES_PER_TILE_ROW * self.layout_rows, _FAMILIES_PER_NODE * n_nodes)
        return min(wanted, _MOST_FAMILIES)

    @property
    def work_bytes(self) -> int:
        """About the most that the stages hold for each other at once, on disk or in memory."""
        return self.n_rows * (2 * self.row_bytes + 12 * self.n_neighbors + 100)

    def memory_bytes(self, threads: int) -> int:
        """Return about the most memory that a process needs beside `work_bytes`."""
        candidates = min(self.n_rows, MOST_TILES_SEARCHED * self.tile_rows)
        searching = candidates * (4 * self.row_bytes + 100) + self.tile_rows * 60 * self.n_neighbors
        opening = min(self.n_rows, 3 * self.layout_rows) * 80 * self.n_neighbors
        families = min(self.n_rows, self.most_families()) * 150 * self.n_neighbors
        return max(threads * max(searching, opening), families)


def work_folder(
    plan: Plan, in_memory: bool, executor: Executor, checkpoint: Checkpoint
) -> Folder | None:
    """Return where the tiles are kept, or None for memory. Refuse a fit that has no room."""
    folder = None
    if plan.work_bytes > MOST_HELD_BYTES:
        if checkpoint.folder:
            folder = Folder(f"{checkpoint.folder}/atlas")
        elif executor.on_driver is executor and not in_memory:
            folder = Folder.temporary()
    what, memory = f"An atlas of {plan.n_rows:,} rows", plan.memory_bytes(executor.threads)
    require_memory(memory, what, "Use fewer workers, or a smaller tile_rows.")
    elsewhere = "Give checkpoint= a folder with room, which all workers can reach."
    if folder is None:
        require_memory(memory + plan.work_bytes, what, elsewhere)
        return None
    require_disk(
        folder.path, plan.work_bytes, what, f"Write the map elsewhere. In Python: {elsewhere}"
    )
    log.info(
        "%s needs about %.1f GiB of memory, and %.1f GiB of disk while it is made.",
        what,
        memory / 2**30,
        plan.work_bytes / 2**30,
    )
    return folder


def fit_atlas(
    source: RowSource,
    gtm: GTMModel,
    executor: Executor,
    checkpoint: Checkpoint,
    *,
    measured: RowSource,
    metric: Metric,
    plan: Plan,
    folder: Folder | None,
) -> AtlasModel:
    """Give each row a place. `measured` is the `source` in the space where the metric applies."""
    shuffle = Shuffle(executor, checkpoint, folder)
    tiles = sort_into_tiles(
        _pieces(source, plan.piece_rows),
        gtm,
        shuffle,
        measured=_pieces(measured, plan.piece_rows),
        metric=metric,
        tile_rows=plan.tile_rows,
    )
    canvas = Canvas(int(tiles.firsts[-1]), len(gtm.grid.shape), cell_width(gtm))
    depth = coarsenings(canvas.n_points, plan.most_families(gtm.grid.n_nodes))
    linker = Linker(canvas, metric, plan.n_neighbors, plan.tile_rows, depth)
    families = linker.families(tiles, plan.sampling_stride, shuffle)

    def shift(centers: np.ndarray) -> float:
        moves = centers[families.sample["family"]] - families.sample["place"]
        return float(np.median(np.linalg.norm(moves, axis=1)) / canvas.cell)

    room = _ROOM
    for attempt in range(_MOST_ATTEMPTS):
        lay_out = partial(canvas.lay_out_families, families.level, shift, room, executor)
        centers = checkpoint.remember(f"family places {attempt}", lay_out)
        if depth:
            opener = _Opener.of(canvas, families.level, centers, most=2 * plan.layout_rows)
            positions = opener.positions(tiles, families, centers, shuffle)
        else:
            parts = np.split(centers, tiles.firsts[1:-1])
            positions = [Bin(({"point": np.arange(len(one)), "position": one},)) for one in parts]
        fitted = [FittedTile(*bins) for bins in zip(tiles.points, positions, strict=True)]
        restore = partial(_restore_order, plan.piece_rows, plan.sampling_stride)
        shuffle.run("Restoring the order", restore, zip(fitted, tiles.members, strict=True))
        median_shift = float(np.median(shuffle.bins("shifts")[0].read()["shift"]) / canvas.cell)
        if median_shift <= MOST_SHIFT:
            break
        room = shift(centers) * _ROOM / median_shift  # the families spread as they opened
    else:
        log.warning(
            f"The median row lies {median_shift:.2f} cells from its place on the GTM, so "
            "landscapes will not fit the picture. Use a GTM with fewer nodes."
        )

    def in_input_order(kind: str, column: str) -> np.ndarray | LazyEmbedding:
        reader = _PieceReader(shuffle.bins(kind), column, plan.piece_rows)
        shape = plan.n_rows, canvas.n_axes
        return reader(0, plan.n_rows) if maps.is_small(shape) else LazyEmbedding(shape, reader)

    return AtlasModel(
        gtm=gtm,
        metric=metric.name,
        n_points=canvas.n_points,
        boxes=tiles.boxes,
        median_shift=median_shift,
        tiles=tuple(fitted),
        embedding=in_input_order("embedding", "position"),
        gtm_embedding=in_input_order("places", "place"),
    )


def _pieces(source: RowSource, size: int) -> dict[int, RowSource]:
    starts = range(0, len(source), size)
    return {start: source.part(start, min(start + size, len(source))) for start in starts}


@dataclass(frozen=True)
class _Opener:
    """Opens families into their points, in tiles of the laid-out map that begin at `starts`."""

    canvas: Canvas
    depth: int
    spacing: float
    starts: np.ndarray
    boxes: Box

    @classmethod
    def of(cls, canvas: Canvas, families: Level, centers: np.ndarray, most: int) -> "_Opener":
        keys = z_order(centers)
        order = np.argsort(keys, kind="stable")
        starts = cut(keys[order], families.masses[order].astype(np.int64), most)
        boxes = [Box.around(centers[own]) for _, own in grouped(tile_numbers(starts, centers))]
        spacing = 2 / len(centers) ** (1 / canvas.n_axes)
        return cls(canvas, families.depth, spacing, starts, Box.stacked(boxes))

    def positions(
        self, tiles: Tiles, families: Families, centers: np.ndarray, shuffle: Shuffle
    ) -> list[Bin]:
        """Return each "point" and its "position", for each of the first tiles."""
        own_centers = np.split(centers, families.firsts[1:-1])
        arguments = zip(
            tiles.firsts, families.neighbors, families.labels, own_centers, strict=False
        )
        shuffle.run("Regrouping", self._regroup, arguments)
        lay_out = partial(self._open, tiles.firsts)
        shuffle.run("Laying out tiles", lay_out, enumerate(shuffle.bins("regrouped")))
        shuffle.discard("regrouped")
        return shuffle.bins("positions")

    def _regroup(self, first: int, neighbors: Bin, labels: Bin, centers: np.ndarray) -> Parcels:
        family, margin = labels.read()["family"], _MARGIN * self.spacing
        points = neighbors.read() | {
            "number": first + np.arange(len(family)),
            "center": centers[family],
        }
        for tile in self.boxes.near(Box.around(centers), margin):
            inside = self.boxes[tile].gaps(centers) <= margin
            if inside.any():
                yield "regrouped", tile, taken(points, inside[family])

    def _open(self, firsts: np.ndarray, tile: int, regrouped: Bin) -> Parcels:
        points = regrouped.read()
        numbers, centers, neighbors = points["number"], points["center"], points["neighbors"]
        found = numbers.searchsorted(neighbors).clip(max=len(numbers) - 1)
        links = links_of(np.where(numbers[found] == neighbors, found, -1), len(numbers))
        positions = self.canvas.open_families(Level.of(links, centers), self.depth, self.spacing)
        own = tile_numbers(self.starts, centers) == tile
        homes = firsts.searchsorted(numbers[own], "right") - 1
        placed = {
            "point": (numbers[own] - firsts[homes]).astype(np.int32),
            "position": positions[own],
        }
        yield from scattered("positions", placed, homes)


def _restore_order(piece_rows: int, stride: int, tile: FittedTile, members: Bin) -> Parcels:
    rows = members.read()
    positions = tile.positions()[rows["point"]]
    placed = {"row": rows["row"], "position": positions}
    yield from scattered("embedding", placed, rows["row"] // piece_rows)
    yield "shifts", 0, {"shift": np.linalg.norm(positions - rows["place"], axis=1)[::stride]}


class _PieceReader:
    """Reads ranges of a column from the bins of the input's pieces, and keeps the last piece."""

    def __init__(self, pieces: list[Bin], column: str, piece_rows: int) -> None:
        self._pieces = pieces
        self._column = column
        self._piece_rows = piece_rows
        self._last = -1, np.empty(0)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        size, parts = self._piece_rows, []
        for number in range(start // size, -(-stop // size)):
            first = number * size
            parts.append(self._piece(number)[max(0, start - first) : stop - first])
        return np.concatenate(parts)

    def _piece(self, number: int) -> np.ndarray:
        last, values = self._last
        if number != last:
            rows = self._pieces[number].read()
            values = rows[self._column]
            if "row" in rows:
                values = values[np.argsort(rows["row"], kind="stable")]
            self._last = number, values
        return values
