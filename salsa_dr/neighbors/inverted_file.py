"""An inverted file: a query is compared, exactly, with the rows of its most promising cells.

The cells that a query searches are its probes. Nothing but the rows and their order decides the
cells, and a query's result does not depend on the other queries.
"""

import threading
from functools import partial

import numpy as np

from salsa_dr.metrics.forms import coordinates
from salsa_dr.metrics.metrics import FORMULAS, Metric
from salsa_dr.neighbors import float_kernels
from salsa_dr.neighbors.cells import Cells, Layout, Visits
from salsa_dr.neighbors.hits import Hits
from salsa_dr.neighbors.lists import Table, sorted_table
from salsa_dr.neighbors.partition import Mapper, Partition
from salsa_dr.neighbors.scans import BitScan, FloatScan
from salsa_dr.neighbors.searcher import MOST_TREE_COLUMNS, Searcher
from salsa_dr.neighbors.sieve import Sieve
from salsa_dr.storage.checkpoints import Checkpoint
from salsa_dr.storage.rows import Bits, Block

_WANTED_RECALL = 0.96  # of a sample, so that all rows reach 0.95
SAMPLE = 1000
FEWEST_ROWS = 20_000  # below this, cells save no time
QUERY_SECONDS = 6e-6  # to choose a query's cells, search its home and sort its hits
_ROW_SECONDS = 2e-6  # to sort a row into its cell
_MOST_QUERIES, _MOST_VISITS = 32_768, 1 << 22  # in a batch; many queries share a cell's reading


def can_partition(rows: object, metric: Metric) -> bool:
    """Tell whether rows are of a kind that cells speed up. Few columns suit a k-d tree better."""
    dense = isinstance(rows, np.ndarray) and rows.shape[1] > MOST_TREE_COLUMNS
    return (dense or isinstance(rows, Bits)) and metric.function is None


class InvertedFile:
    """Rows, and the cell that is the home of each. It can be pickled, and shared by threads.

    Dense rows are sorted into cells by their sketches: the few whole numbers of their `sieve`.
    """

    def __init__(
        self,
        rows: Block,
        metric: Metric,
        sieve: Sieve | None,
        partition: Partition,
        homes: np.ndarray,
    ) -> None:
        self.rows, self.metric, self.sieve = rows, metric, sieve
        self.partition, self.homes = partition, homes
        self._cells = Cells(homes, np.bincount(homes, minlength=len(partition)))
        self._built: BitScan | FloatScan | _CellByCell | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return InvertedFile, (self.rows, self.metric, self.sieve, self.partition, self.homes)

    @classmethod
    def of(
        cls, rows: Block, metric: Metric, mapper: Mapper = map, checkpoint: Checkpoint | None = None
    ) -> "InvertedFile":
        sieve, sketches = None, rows
        if not isinstance(rows, Bits):
            points = coordinates(rows, metric.name)
            sieve = Sieve.of(points)
            sketches = sieve.round(points)[0]
        fit = partial(Partition.fit, sketches, mapper)
        partition, homes = (checkpoint or Checkpoint()).remember("cells", fit)
        return cls(rows, metric, sieve, partition, homes)

    def nearest(self, block: Block, k: int, probes: int) -> Table:
        """Return the distances and indices of each query's nearest rows in its best cells.

        It probes more cells where so few might not hold `k` rows.
        """
        enough = 1 + int(np.sort(self._cells.sizes).cumsum().searchsorted(k))
        probes = min(max(probes, enough), len(self.partition))
        cells = self.partition.best_cells(self._sketches(block), probes)
        scan, hits = self._scan(), Hits.empty(np.full(len(cells), k))
        scan.visit(block, scan.layout.visits(cells), hits)
        return sorted_table(hits.distances.reshape(-1, k), hits.indices.reshape(-1, k))

    def exact(self, block: Block, k: int) -> Table:
        return self.nearest(block, k, len(self.partition))

    def probes_for(self, queries: Block, true: np.ndarray) -> int:
        """Return how many probes find nearly all of some queries' `true` neighbours."""
        ranks = self.partition.ranks(self._sketches(queries))
        needed = np.take_along_axis(ranks, self.homes[true], axis=1)
        # With two, a row finds itself even if rounding swaps its two best cells.
        return max(2, 1 + int(np.quantile(needed, _WANTED_RECALL, method="higher")))

    def order_of(self, queries: Block, mapper: Mapper = map) -> np.ndarray:
        """Return the order in which queries are quickest: a batch then shares most of its cells."""
        own = queries is self.rows
        homes = self.homes if own else self.partition.homes(self._sketches(queries), mapper)
        return np.argsort(homes, kind="stable")

    def _sketches(self, block: Block) -> Block:
        if self.sieve is None:
            return block
        return self.sieve.round(coordinates(block, self.metric.name))[0]

    def _scan(self) -> "BitScan | FloatScan | _CellByCell":
        rows, metric = self.rows, self.metric
        with self._lock:
            if self._built is not None:
                return self._built
            if isinstance(rows, Bits) and metric.name in FORMULAS:
                self._built = BitScan(rows, metric, self._cells)
            elif metric.name in float_kernels.METRICS:
                self._built = FloatScan(rows, metric, self._cells)
            else:
                self._built = _CellByCell(rows, metric, self._cells)
            return self._built


def batch_size(probes: int) -> int:
    """Return how many queries to search at once."""
    return min(_MOST_QUERIES, _MOST_VISITS // probes)


class _CellByCell:
    """A search of each cell by itself, for the metrics that have no scan of their own."""

    def __init__(self, rows: Block, metric: Metric, cells: Cells) -> None:
        self.layout = Layout.of(np.arange(rows.shape[0]), 1, cells)
        self.members = self.layout.places.ravel()
        self.searchers = {
            start: Searcher(rows[self.members[start:stop]], metric)
            for start, stop in self.layout.strips
            if start < stop
        }

    def visit(self, block: Block, visits: Visits, hits: Hits) -> None:
        distances = hits.distances.reshape(block.shape[0], -1)
        indices, k = hits.indices.reshape(distances.shape), distances.shape[1]
        for (start, stop), (first, last) in zip(visits.strips, visits.turns, strict=True):
            queries = visits.queries[first:last]
            lengths, places = self.searchers[start].nearest(block[queries], min(k, stop - start))
            lengths, numbers = sorted_table(
                np.hstack([distances[queries], lengths]),
                np.hstack([indices[queries], self.members[start + places]]),
            )
            distances[queries], indices[queries] = lengths[:, :k], numbers[:, :k]


def nearest_among(
    rows: Block, queries: Block, k: int, metric: Metric, most_probes: int = 8
) -> Table:
    """Return the distances and numbers of the `k` rows nearest to some queries that are among them.

    This runs in the calling thread, and searches exactly where that is quicker or cells do not
    suit the rows. Otherwise a query probes as many cells as a sample needs, up to `most_probes`.
    """
    exact, n_queries = Searcher(rows, metric), queries.shape[0]
    saved = (n_queries - SAMPLE) * (exact.seconds - QUERY_SECONDS)
    pays = len(exact) >= FEWEST_ROWS and saved > _ROW_SECONDS * len(exact)
    if not (pays and can_partition(rows, metric)):
        return exact.nearest(queries, k)
    index = InvertedFile.of(rows, metric)
    sample = queries[:: max(1, n_queries // SAMPLE)]
    probes = min(index.probes_for(sample, index.exact(sample, k + 1)[1][:, 1:]), most_probes)
    distances, indices = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
    order, size = index.order_of(queries), batch_size(probes)
    for start in range(0, n_queries, size):
        batch = order[start : start + size]
        distances[batch], indices[batch] = index.nearest(queries[batch], k, probes)
    return distances, indices
