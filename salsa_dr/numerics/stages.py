"""A fit of prototypes in stages: found on a sample, then polished on more and more of the rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.blocks import Partitions
from salsa_dr.execution.executor import Executor, Loaded
from salsa_dr.execution.resources import require_memory
from salsa_dr.numerics.centered_rows import (
    CenteredRows,
    centering_for,
    gather_sample,
    measure,
    measure_rows,
)
from salsa_dr.numerics.moments import Moments
from salsa_dr.numerics.tiles import Centering, DenseTile, SparseTile, Tile
from salsa_dr.numerics.voronoi import ModelSpace, Voronoi
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import RowSource
from salsa_dr.storage.samples import Sample

State = TypeVar("State")

_PIECE_SECONDS = 4e-4  # less work than this is not worth handing to a thread
_MOST_PIECES = 32


def space_of(moments: Moments, standardize: bool) -> ModelSpace:
    """Return the space of the measured rows, whose cost is yet that of a single centre."""
    if moments.count < 2:
        raise InputError(f"X has {moments.count} sample(s), and a map needs at least 2 rows.")
    scale = centering_for(moments, "dense", standardize).scale
    spread = float(moments.scatter * scale @ scale) / moments.count
    return ModelSpace(
        moments.mean, scale, spread, spread, 1.0 if standardize else 1 / float(scale[0])
    )


class Stages:
    """The rows of one fit of `n_centres`. Each stage loads them only if it has yet to be done."""

    def __init__(
        self,
        source: RowSource,
        executor: Executor,
        checkpoint: Checkpoint,
        n_centers: int,
        seed: int,
    ) -> None:
        self.source, self.executor, self.checkpoint = source, executor, checkpoint
        self.n_centers, self.seed = n_centers, seed
        # The driver holds a dozen copies of the centres, and each thread a few, and its tiles.
        needed = n_centers * (source.shape[1] * (96 + 24 * executor.threads) + (8 << 10))
        what = f"{n_centers:,} centres of {source.shape[1]:,} columns"
        require_memory(needed, what, "Use fewer centres, fewer columns or fewer workers.")
        self.moments = checkpoint.remember("moments", partial(measure_rows, source, executor))

    def run(
        self,
        space: ModelSpace,
        start: Callable[[Voronoi], State],
        polish: Callable[[State, Voronoi], State],
        rows_per_center: int = 20,
    ) -> State:
        """Return what `start` finds on the first stage's rows, and `polish` on each later one's."""
        first, *later = stage_sizes(len(self.source), self.n_centers * rows_per_center // 20)

        def stage(size: int, work: Callable[[Voronoi], State]) -> State:
            with self._load(space, size, hold=size == first) as voronoi:
                return work(voronoi)

        state = self.checkpoint.remember("start", partial(stage, first, start))
        for size in later:
            polishing = partial(stage, size, partial(polish, state))
            state = self.checkpoint.remember(f"polish {size}", polishing)
        return state

    @contextmanager
    def _load(self, space: ModelSpace, size: int, hold: bool) -> Iterator[Voronoi]:
        source, executor, whole = self.source, self.executor, size == len(self.source)
        if not whole:
            draw = partial(gather_sample, executor) if hold else Sample
            source = draw(source, size, self.seed)
        centering, entries = Centering(space.mean, space.scale, source.form), self._entries()
        seconds = size * (5e-8 + 3e-11 * (entries + 16) * max(self.n_centers, 16))
        with ExitStack() as stack:
            rows = stack.enter_context(executor.load(source, seconds))
            table = CenteredRows(
                executor, rows, centering, self.moments if whole else measure(executor, rows)
            )
            held: Loaded | list[tuple[slice, Tile]] | None = None
            if hold and seconds < _PIECE_SECONDS:
                held = _tiles(source, centering, self.n_centers, size, 0, True)
            elif hold:
                # A piece's sums grow with the columns, so it needs entries enough to pay for them.
                most = min(seconds / _PIECE_SECONDS, size * entries / (100 * source.shape[1]))
                count = 1 << int(np.clip(most, 2, _MOST_PIECES)).bit_length() - 1
                step = -(-size // count)
                make = partial(_tiles, source, centering, self.n_centers, step)
                sizes = [int(step * 8 * (entries + 1))] * -(-size // step)
                pieces = Partitions(make, sizes, source.in_memory)
                held = stack.enter_context(executor.load_partitions(pieces, seconds))
            yield Voronoi(table, held)

    def _entries(self) -> float:
        """Return about how many values a row has in a tile."""
        if self.source.form == "bits":
            return float(np.minimum(self.moments.mean, 1 - self.moments.mean).sum())
        n_features = self.source.shape[1]
        return n_features if self.source.form == "dense" else min(n_features, 64)


def _tiles(
    source: RowSource, centering: Centering, columns: int, step: int, number: int, kept: bool
) -> list[tuple[slice, Tile]]:
    """Return a piece's tiles, each with memory of its own."""
    block = source.read(number * step, min((number + 1) * step, len(source)))
    return [(rows, _copied(tile)) for rows, tile in centering.tiles(block, columns)]


def _copied(tile: Tile) -> Tile:
    if isinstance(tile, DenseTile):
        return DenseTile(tile.rows.copy())
    starts, indices, values = tile.entries
    return SparseTile(starts.copy(), indices[: starts[-1]].copy(), values)


_ROWS_PER_NODE = 20
_FEWEST_SAMPLED = 20_000
_GROWTH = 8


def stage_sizes(n_rows: int, n_nodes: int) -> list[int]:
    """Return the rows to anneal on, and then the rows of each polishing stage, ending in all."""
    sample, sizes = max(_ROWS_PER_NODE * n_nodes, _FEWEST_SAMPLED), [n_rows]
    if n_rows <= 2 * sample:
        return sizes
    while sizes[0] // _GROWTH > 3 * sample:
        sizes.insert(0, sizes[0] // _GROWTH)
    return [sample, *sizes]
