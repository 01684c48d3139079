"""Counts of rows on lattices of every fineness, so that a view's work does not grow with the map.

At level 0, one tile of 256 x 256 cells covers the square of the plane's curve, and each further
level halves the cells. Tiles go on beyond the square. A tile with few rows is counted from them
when it is needed. Any other is the sum of its four quarters, and is kept in a file.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from salsa_dr import progress
from salsa_dr.explorer.index.files import made_once
from salsa_dr.explorer.index.subsets import Subset
from salsa_dr.explorer.index.values import OrderedValues
from salsa_dr.storage.dataset import TemporaryFolder

TILE_BITS = 8
TILE_CELLS = 1 << TILE_BITS
MOST_READ_CHUNKS = 12  # for a tile that has no file
_FINEST_LEVEL = 20
_LEAST_CELL_PIXELS = 2
_KEPT_TILES = 32

# A cell's rows are counted in parts. Those of classes are the missing rows, and then each class.
MISSING, EXACT, ABOVE, BELOW = range(4)
_FIRST_CLASS = 1


class Tile(NamedTuple):
    level: int
    column: int
    row: int

    def quarters(self) -> Iterator["Tile"]:
        for up, right in product((0, 1), repeat=2):
            yield Tile(self.level + 1, 2 * self.column + right, 2 * self.row + up)


class Tally(NamedTuple):
    """For each part of each cell that has rows: their number, and the sum of their values."""

    columns: np.ndarray
    rows: np.ndarray
    parts: np.ndarray
    counts: np.ndarray
    sums: np.ndarray

    @property
    def classes(self) -> np.ndarray:
        """The class that each part stands for, or -1 for the missing rows."""
        return self.parts.astype(np.int64) - _FIRST_CLASS


class Grid(NamedTuple):
    """A part of a lattice: its box, its numbers of rows and columns, and what lies in it."""

    box: tuple[float, ...]
    shape: tuple[int, int]
    tally: Tally


@dataclass(frozen=True)
class Shading:
    """The values that colour the rows: numbers, or so many classes and one for all others."""

    values: OrderedValues
    n_classes: int
    log: bool

    @property
    def n_parts(self) -> int:
        return _FIRST_CLASS + self.n_classes + 1 if self.n_classes else BELOW + 1

    def read(self, chunk: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows' places on the colour scale, and their relations."""
        records = self.values.read(chunk, places)
        values = records["value"].astype(np.float64)
        if self.log:
            values = np.log10(values, out=np.full(len(values), np.nan), where=values > 0)
        return values, records["relation"]

    def parts(self, chunk: int, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the part that each row is counted in, and what it adds to the sum."""
        values, relations = self.read(chunk, places)
        missing = np.isnan(values)
        values[missing] = 0
        if self.n_classes:
            parts = _FIRST_CLASS + values.astype(np.uint8)
        else:
            parts = EXACT + (relations != 0).view(np.uint8) + (relations < 0)
        parts[missing] = MISSING
        return parts, values


class Pyramid:
    """The tiles of a subset's rows. Without a `folder`, its files last only as long as it does."""

    def __init__(self, subset: Subset, shading: Shading | None, folder: Path | None) -> None:
        self._subset, self._shading, self._plane = subset, shading, subset.plane
        self._n_parts = shading.n_parts if shading else 1
        self._corner = np.broadcast_to(self._plane.square.corner, 2)
        if folder is None:
            self._temporary = TemporaryFolder()
            folder = Path(self._temporary.name)
        self._folder = folder
        self.tally = lru_cache(_KEPT_TILES)(self._reported_tally)

    def cell_side(self, level: int) -> float:
        return math.ldexp(self._plane.square.side, -level - TILE_BITS)

    def level_for(self, box: Sequence[float], width: float, height: float) -> int:
        """Return the level whose cells are 2 to 4 pixels wide, when a box fills so many pixels."""
        pixel = max((box[2] - box[0]) / width, (box[3] - box[1]) / height)
        extent = self._plane.extent
        whole = max(float((extent[2:] - extent[:2]).max()), self._plane.square.side)
        side = min(max(_LEAST_CELL_PIXELS * pixel, self.cell_side(_FINEST_LEVEL)), whole)
        return math.floor(math.log2(self.cell_side(0) / side))

    def cells_around(self, box: Sequence[float], level: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first column and row of the cells in a box that may have rows, and the end."""
        extent = self._plane.extent
        low, high = np.maximum(box[:2], extent[:2]), np.minimum(box[2:], extent[2:])
        if (low > high).any():
            return np.zeros(2, np.int64), np.zeros(2, np.int64)
        first, last = self._cells(np.column_stack([low, high]), level).T.astype(np.int64)
        return first, last + 1

    def box_of(self, first: np.ndarray, end: np.ndarray, level: int) -> tuple[float, ...]:
        """Return the box of a range of cells."""
        corners = self._corner + np.array([first, end]) * self.cell_side(level)
        return tuple(corners.ravel().tolist())

    def grid(self, first: np.ndarray, end: np.ndarray, level: int) -> Grid:
        """Return the cells from the column and row `first` up to `end`."""
        width, height = (end - first).tolist()
        ranges = map(range, first >> TILE_BITS, ((end - 1) >> TILE_BITS) + 1)
        tallies = [_summed(np.empty(0, np.int64), None, None, n_parts=1)]
        for column, row in product(*ranges):
            tally = self.tally(Tile(level, column, row))
            columns = tally.columns + np.int32(column * TILE_CELLS - first[0])
            rows = tally.rows + np.int32(row * TILE_CELLS - first[1])
            kept = np.flatnonzero(
                (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
            )
            tallies.append(Tally(*(one[kept] for one in (columns, rows, *tally[2:]))))
        joined = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
        return Grid(self.box_of(first, end, level), (height, width), joined)

    def _cells(self, points: np.ndarray, level: int) -> np.ndarray:
        """Return the columns and rows of points, (2, n). Levels differ by exact factors of two."""
        cells = points - self._corner[:, None]
        cells *= math.ldexp(1 / self._plane.square.side, level + TILE_BITS)
        return np.floor(cells, out=cells)

    def _chunks_in(self, tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the chunks that reach into a tile, and their first and last tiles, from it."""
        boxes, own = self._plane.boxes.T, np.array([[tile.column], [tile.row]])
        first = self._cells(boxes[:2], tile.level - TILE_BITS) - own
        last = self._cells(boxes[2:], tile.level - TILE_BITS) - own
        chunks = np.flatnonzero(((first <= 0) & (last >= 0)).all(axis=0))
        return chunks, first[:, chunks], last[:, chunks]

    def _reported_tally(self, tile: Tile) -> Tally:
        _, first, _ = self._chunks_in(tile)
        with progress.task(
            "Counting the rows", int((first == 0).all(axis=0).sum()), "tiles"
        ) as task:
            return self._tally(tile, task)

    def _tally(self, tile: Tile, task: progress.Task) -> Tally:
        chunks, first, last = self._chunks_in(tile)
        file = self._folder / "{}_{}_{}.npz".format(*tile)
        # A chunk that is far larger than the tile would be read for each quarter again.
        n_small = np.count_nonzero((last - first <= 1).all(axis=0))
        if n_small <= MOST_READ_CHUNKS:
            tally = self._counted(tile, chunks)
        elif file.exists():
            with np.load(file) as arrays:
                tally = Tally(**arrays)
        else:
            finest = tile.level >= _FINEST_LEVEL
            tally = self._counted(tile, chunks) if finest else self._from_quarters(tile, task)
            made_once(file, partial(np.savez, **tally._asdict()))
            return tally
        task.advance(int((first == 0).all(axis=0).sum()))
        return tally

    def _from_quarters(self, tile: Tile, task: progress.Task) -> Tally:
        pieces = []
        for quarter in tile.quarters():
            tally = self._tally(quarter, task)
            columns = (tally.columns.astype(np.int64) + quarter.column % 2 * TILE_CELLS) >> 1
            rows = (tally.rows.astype(np.int64) + quarter.row % 2 * TILE_CELLS) >> 1
            keys = (rows * TILE_CELLS + columns) * self._n_parts + tally.parts
            pieces.append((keys, tally.sums, tally.counts))
        keys, sums, counts = map(np.concatenate, zip(*pieces, strict=True))
        return _summed(keys, sums, counts, n_parts=self._n_parts)

    def _counted(self, tile: Tile, chunks: np.ndarray) -> Tally:
        """Count a tile from the rows of some chunks."""
        keys, sums = [np.empty(0, np.int32)], [np.empty(0)]
        for chunk in chunks.tolist():
            cells = self._cells(self._plane.points(chunk), tile.level)
            cells -= [[tile.column * TILE_CELLS], [tile.row * TILE_CELLS]]
            inside = (cells >= 0) & (cells < TILE_CELLS)
            inside = inside[0] & inside[1]
            if not inside.any():
                continue
            if self._subset.tests:
                places = self._subset.places(chunk)
                places = places[inside[places]]
            else:
                places = np.flatnonzero(inside)
            own_keys = (cells[1] * TILE_CELLS + cells[0]).take(places).astype(np.int32)
            if self._shading:
                parts, values = self._shading.parts(chunk, places)
                own_keys = own_keys * self._n_parts + parts
                sums.append(values)
            keys.append(own_keys)
        all_sums = np.concatenate(sums) if self._shading else None
        return _summed(np.concatenate(keys), all_sums, None, n_parts=self._n_parts)


def _summed(
    keys: np.ndarray, sums: np.ndarray | None, counts: np.ndarray | None, n_parts: int
) -> Tally:
    """Add up what has the same key: a cell's number times `n_parts`, plus a part."""
    if 16 * len(keys) < TILE_CELLS**2 * n_parts:  # sorting a few is quicker than a table of all
        distinct, keys = np.unique(keys, return_inverse=True)
        totals = np.bincount(keys, counts)
        kept = np.arange(len(distinct))
    else:
        totals = np.bincount(keys, counts)
        distinct = kept = np.flatnonzero(totals > 0)
    added = np.zeros(len(kept)) if sums is None else np.bincount(keys, sums)[kept]
    return _tally_of(distinct, totals[kept], added, n_parts)


def _tally_of(keys: np.ndarray, counts: np.ndarray, sums: np.ndarray, n_parts: int) -> Tally:
    cells, parts = np.divmod(keys.astype(np.uint32), np.uint32(n_parts))
    return Tally(
        columns=(cells & (TILE_CELLS - 1)).astype(np.uint8),
        rows=(cells >> TILE_BITS).astype(np.uint8),
        parts=parts.astype(np.uint8),
        counts=counts.astype(np.uint32),
        sums=sums.astype(np.float32),
    )
