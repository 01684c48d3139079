"""Sorting rows into tiles by their places on a GTM, with equal rows merged into one point."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from salsa_dr.execution.resources import require_memory
from salsa_dr.execution.shuffle import Bin, Columns, Parcels, Shuffle, scattered
from salsa_dr.methods.atlas.tiling import Box, census_of, cut_censuses, tile_numbers, z_order
from salsa_dr.methods.base.placing import Placer
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import distinct_rows
from salsa_dr.storage.rows import Block, Form, RowSource

_WARMTH = 0.25  # of the critical temperature
_MOST_LEAN = 0.5  # in cells


def cell_width(gtm: GTMModel) -> float:
    """Return the least distance between two nodes."""
    return 2 / (max(gtm.grid.shape) - 1)


@dataclass(frozen=True)
class Anchoring:
    """Gives rows their places on a GTM, and their anchors.

    Most rows stand exactly on a node. A row's anchor leans from there toward its place at a higher
    temperature, so a node's rows are spread out by their content, and a full node can be cut.
    """

    cold: Placer
    warm: Placer
    cell: float

    @classmethod
    def of(cls, gtm: GTMModel, form: Form) -> "Anchoring":
        temperature = max(1.0, _WARMTH * gtm.critical_temperature)
        cold = gtm.placer(form, ("embedding",))
        return cls(cold, gtm.placer(form, ("embedding",), temperature), cell_width(gtm))

    def __call__(self, block: Block, first_row: int) -> tuple[np.ndarray, np.ndarray]:
        places = self.cold(block, first_row)["embedding"]
        lean = self.warm(block, first_row)["embedding"] - places
        cells = np.linalg.norm(lean, axis=1, keepdims=True) / self.cell
        return places, places + _MOST_LEAN * lean / np.hypot(1, cells)


@dataclass(frozen=True)
class Tiles:
    """The distinct rows, which are called points, and are numbered tile by tile.

    Attributes
    ----------
    firsts : (n_tiles + 1,)
        The number of each tile's first point, and then the number of points.
    boxes : Box
        Around each tile's anchors.
    points : list of Bin
        For each tile, the "features" and "anchor" of its points, along the curve.
    members : list of Bin
        For each tile, each "row" of the input, with its "point" in the tile and its GTM "place".
    """

    firsts: np.ndarray
    boxes: Box
    points: list[Bin]
    members: list[Bin]

    def __len__(self) -> int:
        return len(self.points)


def sort_into_tiles(
    source: RowSource,
    gtm: GTMModel,
    shuffle: Shuffle,
    *,
    measured: RowSource,
    metric: Metric,
    piece_rows: int,
    tile_rows: int,
) -> Tiles:
    """Sort rows into tiles. `measured` is the `source` in the space where the `metric` applies."""
    first_rows = range(0, len(source), piece_rows)

    def pieces(rows: RowSource) -> Iterator[RowSource]:
        return (rows.part(first, min(first + piece_rows, len(rows))) for first in first_rows)

    place = partial(_place, Anchoring.of(gtm, source.form))
    unplaced = zip(first_rows, pieces(source), strict=True)
    shuffle.run("Placing on the GTM", place, unplaced, count=len(first_rows))
    starts, sizes = cut_censuses(shuffle.bins("census"), tile_rows)
    require_memory(
        int(sizes.max()) * (4 * measured.row_bytes + 1000),
        f"The {sizes.max():,} rows that stand on one spot of the GTM",
        "Drop repeated rows, or use a GTM that was fitted to rows like these.",
    )
    placed = zip(first_rows, pieces(measured), shuffle.bins("places"), strict=True)
    shuffle.run("Sorting into tiles", partial(_sort, starts, metric), placed, count=len(first_rows))
    shuffle.run("Merging equal rows", _merge, enumerate(shuffle.bins("rows")))
    shuffle.discard("rows")
    extents = shuffle.bins("extents")[0].read()
    firsts = np.append(0, extents["count"].cumsum())
    boxes = Box(extents["low"], extents["high"])
    return Tiles(firsts, boxes, shuffle.bins("points"), shuffle.bins("members"))


def _place(anchoring: Anchoring, first_row: int, piece: RowSource) -> Parcels:
    places, anchors = anchoring(piece.read_all(), first_row)
    yield "places", first_row, {"place": places, "anchor": anchors}
    yield "census", first_row, census_of(anchors)


def _sort(
    starts: np.ndarray, metric: Metric, first_row: int, piece: RowSource, places: Bin
) -> Parcels:
    features = piece.read_all()
    metric.check(features, first_row)
    rows: Columns = places.read() | {"row": first_row + np.arange(len(piece)), "features": features}
    yield from scattered("rows", rows, tile_numbers(starts, rows["anchor"]))


def _merge(tile: int, sorted_rows: Bin) -> Parcels:
    """Number a tile's distinct rows by their content alone, so the input's order is forgotten."""
    rows = sorted_rows.read()
    features, points, _ = distinct_rows(rows["features"])
    anchors = rows["anchor"][np.unique(points, return_index=True)[1]]
    order = np.argsort(z_order(anchors), kind="stable")
    points = np.argsort(order).astype(np.int32)[points]
    box = Box.around(anchors)
    yield "points", tile, {"features": features[order], "anchor": anchors[order]}
    yield "members", tile, {"row": rows["row"], "point": points, "place": rows["place"]}
    yield (
        "extents",
        0,
        {"count": np.array([len(order)]), "low": box.low[None], "high": box.high[None]},
    )
