"""Exact search of some rows for blocks of queries, each query by itself."""

import threading
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.neighbors import float_kernels, scans
from salsa_dr.neighbors.lists import NeighborLists, Table
from salsa_dr.neighbors.scans import SearchAlgorithm
from salsa_dr.numerics.moments import require_finite
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, to_dense

MOST_TREE_COLUMNS = 6
_MOST_DENSIFIED_COLUMNS, _MOST_DENSIFIED_VALUES = 1024, 1 << 27


class Searcher:
    """Finds the rows that are nearest to queries. Of two at one distance, the earlier comes first.

    It picks the quickest of the algorithms in `scans`, and builds its tables on first use. It can
    be pickled, and shared by threads. `rows` may also be the columns of a matrix, as
    `ReferencePoints`; an unknown pair then gives no neighbour.
    """

    def __init__(self, rows: Block | ReferencePoints, metric: Metric) -> None:
        self.rows, self.metric = rows, metric
        self._in_bits = isinstance(rows, Bits) and self.metric.name in FORMULAS
        self._built: dict[bool, SearchAlgorithm] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return Searcher, (self.rows, self.metric)

    def __len__(self) -> int:
        return len(self.rows) if isinstance(self.rows, ReferencePoints) else int(self.rows.shape[0])

    @property
    def seconds(self) -> float:
        """About what a query costs one core."""
        return self.seconds_among(len(self))

    def seconds_among(self, n_rows: int) -> float:
        """Return about what a query would cost among so many rows like these."""
        return self._choose(self._in_bits, n_rows)[1]

    @property
    def order(self) -> np.ndarray | None:
        """The order in which the rows themselves are quickest to search for, if any is."""
        return self._algorithm(self._in_bits).order

    def nearest(self, block: Block, k: int, first_row: int = 0, *, limit: float = np.inf) -> Table:
        """Return the distances and indices, (n_queries, k), of each query's nearest rows.

        Rows beyond the `limit` may be missed, which is quicker. Empty places hold infinity.
        """

        def ask(algorithm: SearchAlgorithm, queries: Block) -> NeighborLists:
            return NeighborLists.of_table(*algorithm.nearest(queries, first_row, k, limit))

        return self._search(block, first_row, ask).table()

    def within(self, block: Block, radius: float, first_row: int = 0) -> NeighborLists:
        """Return the rows at most `radius` from each query, nearest first."""

        def ask(algorithm: SearchAlgorithm, queries: Block) -> NeighborLists:
            return algorithm.within(queries, first_row, radius)

        return self._search(block, first_row, ask)

    def count_within(self, own_rows: Block, radius: float) -> np.ndarray:
        """Count the rows at most `radius` from each of some of the rows themselves."""
        return self._algorithm(self._in_bits).count_within(own_rows, 0, radius)

    def _search(
        self, block: Block, first_row: int, ask: Callable[[SearchAlgorithm, Block], NeighborLists]
    ) -> NeighborLists:
        if not isinstance(self.rows, ReferencePoints):
            require_finite(block, first_row)
        if self._in_bits:
            block = pack_if_binary(block)
        if self._in_bits and not isinstance(block, Bits):
            self.metric.require_suited(block)
            rows = to_dense(block)
            binary = np.isin(rows, (0, 1)).all(axis=1)
            if binary.any():  # these must get what they would get alone
                parts = [self._search(rows[some], first_row, ask) for some in (binary, ~binary)]
                places = np.argsort(np.argsort(~binary, kind="stable"))
                return NeighborLists.joined(parts).take(places)
        return ask(self._algorithm(self._in_bits and isinstance(block, Bits)), block)

    def _algorithm(self, in_bits: bool) -> SearchAlgorithm:
        with self._lock:
            if in_bits not in self._built:
                self._built[in_bits] = self._choose(in_bits, len(self))[0]()
            return self._built[in_bits]

    def _choose(self, in_bits: bool, count: int) -> tuple[Callable[[], SearchAlgorithm], float]:
        """Return what builds the algorithm for these queries, and the seconds that one takes."""
        rows, metric = self.rows, self.metric
        if isinstance(rows, ReferencePoints):
            return partial(scans.TileScan, rows, metric), 4e-9 * count
        if in_bits and isinstance(rows, Bits):
            return partial(scans.BitScan, rows, metric), 5e-6 + 8e-11 * count
        width, euclidean = rows.shape[1], metric.name in float_kernels.METRICS
        if metric.name in scans.TREE_NORMS and width <= MOST_TREE_COLUMNS:
            return partial(scans.TreeSearch, rows, metric), 1e-6 * 1.7**width
        small = width <= _MOST_DENSIFIED_COLUMNS and count * width <= _MOST_DENSIFIED_VALUES
        stays_sparse = metric.name == "tanimoto" or (euclidean and not small)
        if isinstance(rows, sparse.csr_array) and stays_sparse:
            row_seconds = 1e-9 + 5e-11 * rows.nnz / len(self)
            return partial(scans.SparseScan, rows, metric), 1e-5 + row_seconds * count
        if euclidean:
            return partial(scans.FloatScan, rows, metric), 1e-5 + 1.2e-11 * count * (width + 8)
        pair_seconds = metric.tiler(rows[:1], rows[:1]).seconds
        return partial(scans.TileScan, rows, metric), pair_seconds * count
