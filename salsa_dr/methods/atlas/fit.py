"""A whole fit of an atlas to a GTM.

1. The rows are sorted into tiles by their places on the GTM, and equal rows are merged.
2. Each point finds its neighbours in its tile and a halo, and neighbours join into families.
3. The families are laid out together, each tied to its place on the GTM.
4. The laid-out map is cut into tiles afresh, and in each the families open into their points.
   A margin of other families is laid out with them, so no seams show.

Few points are their own families, and need no last step.
"""

import logging
from functools import partial

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.shuffle import Bin, Folder, Parcels, Shuffle, scattered
from salsa_dr.methods.atlas.families import Linker
from salsa_dr.methods.atlas.layout import Canvas, coarsenings
from salsa_dr.methods.atlas.model import AtlasModel, FittedTile
from salsa_dr.methods.atlas.opening import Opener
from salsa_dr.methods.atlas.plan import Plan
from salsa_dr.methods.atlas.tiles import cell_width, sort_into_tiles
from salsa_dr.methods.base.shuffled_coordinates import ShuffledCoordinates
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.metrics.metrics import Metric
from salsa_dr.storage import maps
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import LazyEmbedding
from salsa_dr.storage.rows import RowSource

log = logging.getLogger(__name__)

# The median row's distance from its GTM place, in cells: at most, and as it is first aimed for.
_MOST_SHIFT, _ROOM = 0.745, 0.7
_MOST_ATTEMPTS = 3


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
        source,
        gtm,
        shuffle,
        measured=measured,
        metric=metric,
        piece_rows=plan.piece_rows,
        tile_rows=plan.tile_rows,
    )
    canvas = Canvas(int(tiles.firsts[-1]), len(gtm.grid.shape), cell_width(gtm))
    depth = coarsenings(canvas.n_points, plan.most_families(gtm.grid.n_nodes))
    linker = Linker(canvas, metric, plan.n_neighbors, plan.tile_rows, depth)
    families = linker.families(tiles, plan.sampling_stride, shuffle)
    canvas = canvas.suited_to(families.level)

    def shift(centers: np.ndarray) -> float:
        moves = centers[families.sample["family"]] - families.sample["place"]
        return float(np.median(np.linalg.norm(moves, axis=1)) / canvas.cell)

    room = _ROOM
    for attempt in range(_MOST_ATTEMPTS):
        lay_out = partial(canvas.lay_out_families, families.level, shift, room, executor)
        centers = checkpoint.remember(f"family places {attempt}", lay_out)
        if depth:
            opener = Opener.of(canvas, families.level, centers, most=2 * plan.layout_rows)
            offers = opener.offers(tiles, families, centers, shuffle)
            fitted = list(map(FittedTile, tiles.points, offers))
        else:
            fitted = list(map(FittedTile.at, tiles.points, np.split(centers, tiles.firsts[1:-1])))
        restore = partial(_restore_order, plan.piece_rows, plan.sampling_stride)
        shuffle.run("Restoring the order", restore, zip(fitted, tiles.members, strict=True))
        median_shift = float(np.median(shuffle.bins("shifts")[0].read()["shift"]) / canvas.cell)
        if median_shift <= _MOST_SHIFT:
            break
        room = shift(centers) * _ROOM / median_shift  # the families spread as they opened
    else:
        log.warning(
            f"The median row lies {median_shift:.2f} cells from its place on the GTM, so "
            "landscapes will not fit the picture. Use a GTM with fewer nodes."
        )

    def in_input_order(kind: str, column: str) -> np.ndarray | LazyEmbedding:
        reader = ShuffledCoordinates(dict(enumerate(shuffle.bins(kind))), column, plan.piece_rows)
        shape = plan.n_rows, canvas.n_axes
        return reader(0, plan.n_rows) if maps.is_small(shape) else LazyEmbedding(shape, reader)

    return AtlasModel(
        gtm=gtm,
        metric=metric.name,
        canvas=canvas,
        boxes=tiles.boxes,
        median_shift=median_shift,
        tiles=tuple(fitted),
        embedding=in_input_order("embedding", "position"),
        gtm_embedding=in_input_order("places", "place"),
    )


def _restore_order(piece_rows: int, stride: int, tile: FittedTile, members: Bin) -> Parcels:
    rows = members.read()
    positions = tile.positions()[rows["point"]]
    placed = {"row": rows["row"], "position": positions}
    yield from scattered("embedding", placed, rows["row"] // piece_rows)
    yield "shifts", 0, {"shift": np.linalg.norm(positions - rows["place"], axis=1)[::stride]}
