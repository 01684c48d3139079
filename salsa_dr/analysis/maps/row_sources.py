"""The features and the coordinates of rows on a map, as sources that workers can read."""

from functools import partial

import numpy as np

from salsa_dr.analysis.maps.map_rows import MapRows, spans
from salsa_dr.execution.executor import Executor
from salsa_dr.methods.base.placing import PendingCoordinates, Placer
from salsa_dr.storage import maps
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack
from salsa_dr.storage.samples import Sample
from salsa_dr.storage.subsets import DerivedRows


def coordinates_of(placed: MapRows) -> RowSource:
    """Return the rows' coordinates as a source, which the workers read or compute themselves."""
    read, shape = placed.read, placed.coordinates.shape
    if isinstance(read, PendingCoordinates):
        view = read.source, partial(_embedding, read.placer)
        return DerivedRows([view], shape[1], read.source.chunk_rows)
    if isinstance(placed.coordinates, np.ndarray) or maps.is_small(shape):
        return MemorySource(np.asarray(placed.coordinates, np.float64))
    return _StoredCoordinates(placed.coordinates)


def _embedding(placer: Placer, block: Block, first_row: int) -> np.ndarray:
    return placer(block, first_row)["embedding"].astype(np.float64)


class _StoredCoordinates(RowSource):
    form, chunk_rows = "dense", maps.PIECE_ROWS

    def __init__(self, embedding: maps.LazyEmbedding) -> None:
        self.embedding, self.shape = embedding, embedding.shape
        self.row_bytes = 8 * self.shape[1]

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.embedding.read(start, stop).astype(np.float64)


def read_on_workers(executor: Executor, source: RowSource) -> Block:
    """Have the workers read a few rows that lie all over a store, and return their block."""
    if source.in_memory:
        return source.read_all()
    step = max(1, -(-len(source) // (4 * executor.n_workers)))
    parts = (source.part(*span) for span in spans(len(source), step))
    return stack(list(executor.map(RowSource.read_all, parts)))


def sample_rows(n_rows: int, count: int, seed: int = 0) -> np.ndarray:
    """Return the sorted numbers of `count` random rows, which cover all `n_rows` evenly."""
    return Sample(MemorySource(np.empty((n_rows, 0))), count, seed).rows(0, count)
