"""The distinct rows of some input, in an order that follows from their content.

Whatever is computed from them cannot depend on the order of the rows, ties included.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import memory_size, require_memory
from salsa_dr.execution.shuffle import Folder
from salsa_dr.metrics.matrix_checks import CheckedMatrix, check_matrix
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import MatrixPairs, ReferencePoints, distinct_rows
from salsa_dr.neighbors.piecewise import FEWEST_PIECE_ROWS, PIECE_BYTES, AnySearcher, searcher_of
from salsa_dr.neighbors.sharded_rows import SHARDS, ShardedRows, sort_into_shards
from salsa_dr.numerics.mixing import mixed
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Block, RowSource, form_of
from salsa_dr.storage.subsets import Subset

Reference: TypeAlias = Block | ReferencePoints | ShardedRows

_BAND_BYTES = 32 << 20
_SHARDS_AT_ONCE = 4  # that a thread may hold: a piece and its queries each straddle two


@dataclass(frozen=True)
class DistinctRows:
    """Distinct rows under a metric, or the distinct rows of a matrix.

    Attributes
    ----------
    rows : the points' features, as a block or, if they are too many, a source; None for a matrix
    places : (n_rows,), each row's point
    masses, firsts : (n_points,), how many rows each point stands for, and the first of them
    """

    rows: Any
    places: np.ndarray
    masses: np.ndarray
    firsts: np.ndarray
    metric: Metric
    matrix: CheckedMatrix | None = None

    @classmethod
    def of(cls, block: Block, metric: Metric) -> "DistinctRows":
        require_finite(block, 0)
        rows, places, masses = distinct_rows(pack_if_binary(block))
        metric.require_suited(rows)
        return cls(rows, places, masses, _firsts(places), metric)

    @classmethod
    def of_matrix(cls, executor: Executor, matrix: CheckedMatrix) -> "DistinctRows":
        pairs, firsts = matrix.pairs, _firsts(matrix.twins)
        keys = np.concatenate(
            pairs.for_rows(executor, partial(_keys, pairs), 4e-9 * len(pairs) ** 2)
        )
        order = np.lexsort((firsts, keys[firsts]))
        places = np.argsort(order)[matrix.twins]
        masses = np.bincount(places).astype(np.float64)
        return cls(None, places, masses, firsts[order], Metric("precomputed"), matrix)

    def __len__(self) -> int:
        return len(self.masses)

    @property
    def are_bits(self) -> bool:
        return self.rows is not None and form_of(self.rows) == "bits"

    @property
    def on_disk(self) -> bool:
        return isinstance(self.rows, RowSource)

    def in_memory(self) -> "DistinctRows":
        """Return the same points, with their rows in this process's memory."""
        if not self.on_disk:
            return self
        _require_room(self.rows, "Give approximate=False, which searches them from disk.")
        return replace(self, rows=self.rows.read_all())

    def sample(self, count: int, seed: int) -> np.ndarray:
        """Return the numbers of `count` random points, or of all if they are no more."""
        drawn = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        return np.sort(drawn)

    def subset(self, numbers: np.ndarray) -> "DistinctRows":
        """Return some of the points. Their `places` are their own numbers.

        Of points on disk, the `numbers` must be sorted.
        """
        rows = self.rows
        if self.on_disk:
            rows = Subset(rows, numbers, rows.chunk_rows)
        elif rows is not None:
            rows = rows[numbers]
        own = {"masses": self.masses[numbers], "firsts": self.firsts[numbers]}
        return replace(self, rows=rows, places=np.arange(len(numbers)), **own)

    @property
    def reference(self) -> Reference:
        """What a searcher of these points is made of. It is `storable`."""
        if self.matrix is None:
            return self.rows
        return replace(self.matrix.pairs.reference(self.firsts), ceiling=self.matrix.ceiling)

    @cached_property
    def searcher(self) -> AnySearcher:
        """A searcher of the points, for queries that come from `take`."""
        rows = self.rows if self.matrix is None else self.matrix.pairs.reference(self.firsts)
        return searcher_of(rows, self.metric)

    def take(self, numbers: np.ndarray) -> Block:
        """Return some of the points as queries: their features, or their rows of the matrix."""
        if self.on_disk:
            return read_chosen(self.rows, numbers)
        if self.matrix is None:
            return self.rows[numbers]
        pairs, wanted = self.matrix.pairs, self.firsts[numbers]
        taken = np.empty((len(wanted), len(pairs)))
        bands = wanted // max(1, _BAND_BYTES // pairs.source.row_bytes)
        for band in np.unique(bands):
            inside = bands == band
            rows = wanted[inside]
            taken[inside] = pairs.read(int(rows.min()), int(rows.max()) + 1)[rows - rows.min()]
        return taken


def held_row_bytes(source: RowSource) -> int:
    """Return the memory that a row takes while the distinct rows are found and searched."""
    return 100 + (26 * source.shape[1] if source.form == "dense" else 4 * source.row_bytes)


def gather_points(
    source: RowSource, executor: Executor, metric: Metric, checkpoint: Checkpoint | None = None
) -> DistinctRows:
    """Check the rows of a source, and return its distinct ones.

    A caller that can use them from disk gives a `checkpoint`. Stored rows beyond the executor's
    memory are then sorted into shards, and no process holds them all.
    """
    if isinstance(source, Matrix):
        return DistinctRows.of_matrix(executor, check_matrix(executor, source, None, False, "auto"))
    remedy = "Fit on a sample (dataset.sample(n)), and place the other rows with transform."
    fitting_rows = executor.memory // held_row_bytes(source)
    if checkpoint and len(source) > fitting_rows and not source.in_memory:
        if folder := Folder.for_work(SHARDS, False, executor, checkpoint):
            share = fitting_rows // (_SHARDS_AT_ONCE * executor.threads)
            size = max(FEWEST_PIECE_ROWS, min(share, PIECE_BYTES // source.row_bytes))
            size = checkpoint.remember("shard rows", lambda: 1 << size.bit_length() - 1)
            rows, places = sort_into_shards(source, metric, size, folder, executor, checkpoint)
            masses = np.bincount(places).astype(np.float64)
            return DistinctRows(rows, places, masses, _firsts(places), metric)
        remedy = "Give checkpoint= a folder that all workers can reach, and the rows go there."
    _require_room(source, remedy)
    return DistinctRows.of(source.read_all(), metric)


def fits_in_memory(source: RowSource) -> bool:
    """Tell whether this machine could hold the rows while they are searched."""
    return len(source) * held_row_bytes(source) <= memory_size()


def _require_room(source: RowSource, remedy: str) -> None:
    what = f"The neighbours of {len(source):,} rows of {source.shape[1]:,} columns"
    require_memory(len(source) * held_row_bytes(source), what, remedy)


def _firsts(places: np.ndarray) -> np.ndarray:
    return np.unique(places, return_index=True)[1]


def _keys(pairs: MatrixPairs, start: int, stop: int) -> list[np.ndarray]:
    """Hash each row of a matrix, whatever the order of its columns."""
    words = (np.nan_to_num(pairs.read(start, stop), nan=-1.0) + 0.0).view(np.uint64)
    return [mixed(words, rounds=2).sum(axis=1)]
