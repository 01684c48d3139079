"""A fitted atlas: the tiles that hold its distinct rows, and how a row is placed among them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np

from salsa_dr import progress
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import default_budget
from salsa_dr.execution.shuffle import Bin, Columns
from salsa_dr.methods.atlas.families import within_reach
from salsa_dr.methods.atlas.layout import Canvas
from salsa_dr.methods.atlas.tiles import Anchoring
from salsa_dr.methods.atlas.tiling import Box
from salsa_dr.methods.base.placing import Results
from salsa_dr.methods.base.standardizing import Standardizer
from salsa_dr.methods.gtm.model import GTMModel
from salsa_dr.metrics.metrics import Metric
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.storage import maps, stores
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.maps import LazyEmbedding
from salsa_dr.storage.rows import Block, Form
from salsa_dr.storage.serialization import storable

_SOUGHT, _VOTERS = 24, 8  # of a new row's nearest: those that are looked at, and those that count


@dataclass(frozen=True)
class FittedTile:
    """Reads a tile from the bins that a fit left."""

    points: Bin
    offers: Bin

    @classmethod
    def at(cls, points: Bin, positions: np.ndarray) -> "FittedTile":
        """Return a tile whose points have one position each, in their order."""
        numbers = np.arange(len(positions))
        return cls(points, Bin(({"point": numbers, "gap": numbers, "position": positions},)))

    def positions(self) -> np.ndarray:
        """Return for each point the best position that it was offered."""
        offers = self.offers.read()
        order = np.lexsort((offers["gap"], offers["point"]))
        best = order[np.diff(offers["point"][order], prepend=-1) > 0]
        return np.asarray(offers["position"][best])

    def __call__(self) -> Columns:
        return self.points.read() | {"position": self.positions()}


@storable("AtlasModel", tiles=None, embedding=None, gtm_embedding=None)
@dataclass(frozen=True, kw_only=True)
class AtlasModel:
    """A GTM, and the distinct rows that were laid out on it.

    Attributes
    ----------
    gtm, gtm_settings : GTMModel, dict
        The GTM, and its parameters as JSON.
    metric : str
    canvas : Canvas
        The number of distinct rows, and the scale that they were drawn to.
    boxes : Box
        Around each tile's anchors.
    median_shift : float
        The median row's distance from its place on the GTM, in cells.
    tiles : tuple of callable
        Each returns a tile's "features", "anchor" and "position". They can be pickled.
    embedding, gtm_embedding : (n_rows, n_axes) or None
        The rows' positions, and their places on the GTM.
    """

    gtm: GTMModel
    gtm_settings: dict[str, object] = field(default_factory=dict)
    metric: str
    canvas: Canvas
    boxes: Box
    median_shift: float
    tiles: tuple[Callable[[], Columns], ...] = ()
    embedding: np.ndarray | LazyEmbedding | None = None
    gtm_embedding: np.ndarray | LazyEmbedding | None = None

    @property
    def space(self) -> Standardizer:
        return self.gtm.space

    def write_tiles(self, path: str, executor: Executor, checkpoint: Checkpoint) -> None:
        """Have the workers store each tile as a group under `path`."""
        stores.write_group(path)
        items = [(f"{path}/{number}", tile) for number, tile in enumerate(self.tiles)]
        with progress.task("Writing tiles", len(items), "tiles") as task:
            task.advance(checkpoint.recall("written tiles", 0))
            for _ in executor.map(_write_tile, items[task.done :]):
                task.advance()
                checkpoint.note("written tiles", task.done)

    def stored_tiles(self, path: str) -> tuple[Callable[[], Columns], ...]:
        """Return the readers of the tiles that `write_tiles` stored."""
        return tuple(partial(maps.read_value, f"{path}/{n}") for n in range(len(self.boxes.low)))


def _write_tile(item: tuple[str, Callable[[], Columns]]) -> None:
    path, tile = item
    maps.write_value(path, tile())


class AtlasPlacer:
    """Gives rows the named outputs: the atlas's "embedding", and any of the GTM's details."""

    def __init__(
        self,
        model: AtlasModel,
        form: Form,
        outputs: tuple[str, ...],
        metric: Metric,
        standardizer: Standardizer | None,
    ) -> None:
        self._arguments = model, form, outputs, metric, standardizer
        self._model = model
        self._outputs = outputs
        self._metric = metric
        self._standardizer = standardizer
        self._anchoring = Anchoring.of(model.gtm, form)
        self._details = tuple(name for name in outputs if name != "embedding")
        self._gtm_placer = model.gtm.placer(form, self._details)
        row_bytes = len(model.gtm.origin) * (3 / 8 if form == "bits" else 24) + 50
        tile_bytes = row_bytes * model.canvas.n_points / len(model.tiles)
        self._tile = lru_cache(int(default_budget(4) / tile_bytes) + 1)(self._load)

    def __reduce__(self) -> tuple[type, tuple]:
        return AtlasPlacer, self._arguments

    def __call__(self, block: Block, first_row: int) -> Results:
        results = self._gtm_placer(block, first_row) if self._details else {}
        if "embedding" in self._outputs:
            _, anchors = self._anchoring(block, first_row)
            if self._standardizer:
                block = self._standardizer.apply(block)
            self._metric.check(block, first_row)
            results["embedding"] = self._beside(*self._analogues(block, anchors))
        return {name: results[name] for name in self._outputs}

    def _load(self, number: int) -> tuple[Searcher, np.ndarray, np.ndarray]:
        tile = self._model.tiles[number]()
        return Searcher(tile["features"], self._metric), tile["anchor"], tile["position"]

    def _analogues(self, block: Block, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and positions of each row's nearest held rows.

        Those within reach come first, as in the fit. Empty places have an infinite distance.
        """
        boxes, reach = self._model.boxes, self._model.canvas.reach
        tiles = range(len(self._model.tiles))
        least_gaps = np.full(len(anchors), np.inf)
        for number in tiles:
            least_gaps = np.minimum(least_gaps, boxes[number].gaps(anchors))
        distances = np.full((len(anchors), _VOTERS), np.inf)
        remoteness = np.full(distances.shape, 3)
        positions = np.zeros((*distances.shape, anchors.shape[1]), np.float32)
        load = self._tile if len(anchors) > 1 else self._load  # a lone query keeps no tiles
        for number in tiles:
            rows = np.flatnonzero(boxes[number].gaps(anchors) <= np.maximum(reach, least_gaps))
            if not len(rows):
                continue
            searcher, held_anchors, held_positions = load(number)
            near, found = searcher.nearest(block[rows], min(_SOUGHT, len(searcher)))
            # A row's remoteness is 0 if it is the query itself, 1 within reach, and otherwise 2.
            same = (near == 0) & within_reach(held_anchors, found, anchors[rows], 0)
            far = 2 - within_reach(held_anchors, found, anchors[rows], reach) - same
            near, far = np.hstack([distances[rows], near]), np.hstack([remoteness[rows], far])
            best = np.arange(len(rows))[:, None], np.lexsort((near, far))[:, :_VOTERS]
            positions[rows] = np.hstack([positions[rows], held_positions[found]])[best]
            distances[rows], remoteness[rows] = near[best], far[best]
        return distances, positions

    def _beside(self, distances: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return a mean of the analogues' positions, around the one that has most others near."""
        weights = np.isfinite(distances) / np.arange(1, _VOTERS + 1)
        gaps = (positions[:, :, None] - positions[:, None]) * self._model.canvas.scale
        votes = weights[:, None] / (1 + np.square(gaps).sum(axis=3)) ** 2
        rows = np.arange(len(votes))
        chosen = votes[rows, (weights * votes.sum(axis=2)).argmax(axis=1)]
        means = (chosen[:, :, None] * positions).sum(axis=1) / chosen.sum(axis=1, keepdims=True)
        return np.where(distances[:, :1] == 0, positions[:, 0], means).astype(np.float32)
