"""The distinct rows of some input, in an order that follows from their content.

Whatever is computed from them cannot depend on the order of the rows, ties included.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.execution.resources import require_memory
from salsa_dr.metrics.matrix_checks import CheckedMatrix, check_matrix
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import MatrixPairs, ReferencePoints, distinct_rows
from salsa_dr.neighbors.searcher import Searcher
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.matrices import Matrix
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, RowSource

_BAND_BYTES = 32 << 20


@dataclass(frozen=True)
class DistinctRows:
    """Distinct rows under a metric, or the distinct rows of a matrix.

    Attributes
    ----------
    rows : the points' features; None for a matrix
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

    def sample(self, count: int, seed: int) -> np.ndarray:
        """Return the numbers of `count` random points, or of all if they are no more."""
        drawn = np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False)
        return np.sort(drawn)

    def subset(self, numbers: np.ndarray) -> "DistinctRows":
        """Return some of the points. Their `places` are their own numbers."""
        rows = None if self.rows is None else self.rows[numbers]
        own = {"masses": self.masses[numbers], "firsts": self.firsts[numbers]}
        return replace(self, rows=rows, places=np.arange(len(numbers)), **own)

    @property
    def reference(self) -> Block | ReferencePoints:
        """What a `Searcher` of these points is made of. It is `storable`."""
        if self.matrix is None:
            return self.rows
        return replace(self.matrix.pairs.reference(self.firsts), ceiling=self.matrix.ceiling)

    @cached_property
    def searcher(self) -> Searcher:
        """A searcher of the points, for queries that come from `take`."""
        rows = self.rows if self.matrix is None else self.matrix.pairs.reference(self.firsts)
        return Searcher(rows, self.metric)

    def take(self, numbers: np.ndarray) -> Block:
        """Return some of the points as queries: their features, or their rows of the matrix."""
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


def gather_points(source: RowSource, executor: Executor, metric: Metric) -> DistinctRows:
    """Check the rows of a source, and return its distinct ones."""
    if isinstance(source, Matrix):
        return DistinctRows.of_matrix(executor, check_matrix(executor, source, None, False, "auto"))
    n_rows, width = source.shape
    require_memory(
        n_rows * held_row_bytes(source),
        f"The neighbours of {n_rows:,} rows of {width:,} columns",
        "Fit on a sample (dataset.sample(n)), and place the other rows with transform.",
    )
    return DistinctRows.of(source.read_all(), metric)


def _firsts(places: np.ndarray) -> np.ndarray:
    return np.unique(places, return_index=True)[1]


def _keys(pairs: MatrixPairs, start: int, stop: int) -> list[np.ndarray]:
    """Hash each row of a matrix, whatever the order of its columns."""
    mixed = (np.nan_to_num(pairs.read(start, stop), nan=-1.0) + 0.0).view(np.uint64)
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    return [mixed.sum(axis=1)]
