"""The algorithms of exact search: scans of every row, and a k-d tree."""

from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np
from scipy import sparse

from salsa_dr.metrics.forms import as_sparse, as_words, coordinates
from salsa_dr.metrics.metrics import Metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.metrics.tiles import Tiler, in_lanes
from salsa_dr.neighbors import bit_kernels, float_kernels
from salsa_dr.neighbors.bit_kernels import GROUP, STRIP, WORDS, BitQueries, BitStrips, count_bits
from salsa_dr.neighbors.cells import Cells, Layout, Visits
from salsa_dr.neighbors.float_kernels import NOWHERE, FloatStrips, RoundedRows
from salsa_dr.neighbors.hits import Hits, scan_tile
from salsa_dr.neighbors.lists import NeighborLists, Table, sorted_table, starts_of
from salsa_dr.neighbors.sieve import Sieve
from salsa_dr.neighbors.sparse_kernels import scan_sparse
from salsa_dr.numerics.lanes import aligned
from salsa_dr.storage.rows import Bits, Block

TREE_NORMS = {**dict.fromkeys(float_kernels.METRICS, 2), "manhattan": 1, "chebyshev": np.inf}
_FIRST_ROOM = 32  # for each query's hits within a radius, before they have been counted
_BIT_QUERIES, _FLOAT_QUERY_VALUES = 1024, 1 << 16  # that stay in cache together


class SearchAlgorithm(Protocol):
    """`order` is that in which the rows themselves are quickest to search for, if any is."""

    order: np.ndarray | None

    def nearest(self, block: Block, first_row: int, k: int, limit: float) -> Table: ...

    def within(self, block: Block, first_row: int, radius: float) -> NeighborLists: ...

    def count_within(self, block: Block, first_row: int, radius: float) -> np.ndarray: ...


class Scan(ABC):
    """An algorithm that looks at every row, and offers the near ones to the queries' `Hits`."""

    order: np.ndarray | None = None

    @abstractmethod
    def scan(self, block: Block, first_row: int, hits: Hits) -> None: ...

    def nearest(self, block: Block, first_row: int, k: int, limit: float) -> Table:
        hits = Hits.empty(np.full(block.shape[0], k))
        hits.limits[:] = limit
        self.scan(block, first_row, hits)
        return sorted_table(hits.distances.reshape(-1, k), hits.indices.reshape(-1, k))

    def within(self, block: Block, first_row: int, radius: float) -> NeighborLists:
        count, parts = block.shape[0], []
        queries, room = np.arange(count), np.full(count, _FIRST_ROOM)
        while len(queries):  # those that lacked room are searched once more
            hits = Hits.empty(room, radius)
            self.scan(block, first_row, hits)
            crowded = hits.counts > room
            kept = (hits.indices >= 0) & np.repeat(~crowded, room)
            parts.append((np.repeat(queries, room)[kept], hits.indices[kept], hits.distances[kept]))
            queries, room, block = queries[crowded], hits.counts[crowded], block[crowded]
        return NeighborLists.of(count, *map(np.concatenate, zip(*parts, strict=True)))

    def count_within(self, block: Block, first_row: int, radius: float) -> np.ndarray:
        hits = Hits.empty(np.zeros(block.shape[0], np.int64), radius)
        self.scan(block, first_row, hits)
        return hits.counts


class BitScan(Scan):
    """Rows of bits, for `bit_kernels`. With `cells`, queries can `visit` only some of them."""

    def __init__(self, rows: Bits, metric: Metric, cells: Cells | None = None) -> None:
        self.formula = metric.formula, float(rows.n_bits if metric.name == "hamming" else 1)
        words = as_words(rows)
        sizes = count_bits(words)
        self.order = np.argsort(sizes, kind="stable")
        self.layout = Layout.of(self.order, STRIP, cells)
        places = self.layout.places

        sample = np.ascontiguousarray(words[:: -(-len(words) // 4096)]).view(np.uint8)
        popularity = np.unpackbits(sample, axis=1, bitorder="little").sum(axis=0, dtype=np.int32)
        self.ranks = np.argsort(np.argsort(popularity, kind="stable"))
        lacking = aligned((len(places), len(self.ranks) + 1, WORDS), np.uint64)
        lacking[:, :-1] = ~np.uint64(0)
        lacking[:, -1] = 0  # this line pads a query's last group
        bit_kernels.turn_rows(words, places.ravel(), self.ranks, lacking)
        # An empty place repeats the size before it, so a strip's last size is its greatest.
        strip_sizes = np.maximum.accumulate(np.where(places < 0, 0, sizes[places]), axis=1)
        self.strips = BitStrips(lacking, strip_sizes.ravel(), places.ravel())

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        queries = self._queries(block)
        by_size = np.argsort(queries.sizes, kind="stable")
        for some in np.array_split(by_size, -(-len(by_size) // _BIT_QUERIES)):
            # Strips of about the queries' size come first: good hits rule out the others.
            gaps = np.abs(self.strips.sizes[::STRIP] - queries.sizes[some[len(some) // 2]] + 0.25)
            visits = Visits.of_all(some, np.argsort(gaps, kind="stable")[:, None] + [0, 1])
            bit_kernels.scan_bits(self.strips, self.formula, queries, visits, hits)

    def visit(self, block: Block, visits: Visits, hits: Hits) -> None:
        queries = self._queries(block)
        bit_kernels.scan_bits(self.strips, self.formula, queries, visits.strip_by_strip(), hits)

    def _queries(self, block: Block) -> BitQueries:
        assert isinstance(block, Bits)
        words = as_words(block)
        sizes = count_bits(words)
        starts = starts_of(sizes + -sizes % GROUP)
        lines = np.full(starts[-1], len(self.ranks) * WORDS, np.int32)
        bit_kernels.list_lines(words, self.ranks, starts, lines)
        return BitQueries(sizes, starts, lines)


class FloatScan(Scan):
    """Dense rows, for `float_kernels`. With `cells`, queries can `visit` only some of them."""

    def __init__(self, rows: Block, metric: Metric, cells: Cells | None = None) -> None:
        self.metric = metric
        points = coordinates(rows, metric.name)
        self.sieve = Sieve.of(points)
        self.layout = Layout.of(np.arange(len(points)), LANES, cells)
        places, rounded = self.layout.places.ravel(), self._rounded(points)
        offsets = np.where(places < 0, NOWHERE, -(rounded.norms[places] // 2))
        self.strips = FloatStrips(points, in_lanes(rounded.pairs[places]), offsets, places)

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        step = min(max(_FLOAT_QUERY_VALUES // block.shape[1] // 4 * 4, 32), 512)
        for start in range(0, block.shape[0], step):
            queries = block[start : start + step]
            visits = Visits.of_all(np.arange(queries.shape[0]), self.layout.strips)
            self.visit(queries, visits, hits.part(start, start + step))

    def visit(self, block: Block, visits: Visits, hits: Hits) -> None:
        terms = self.sieve.scale, self.sieve.slack, self.metric.name == "euclidean"
        queries = self._rounded(coordinates(block, self.metric.name))
        float_kernels.scan_floats(self.strips, terms, queries, visits, hits)

    def _rounded(self, points: np.ndarray) -> RoundedRows:
        whole, norms = self.sieve.round(points)
        return RoundedRows(points, whole.view(np.int32), norms)


class SparseScan(Scan):
    """Wide sparse rows, as a list of rows for each column in use."""

    def __init__(self, rows: Block, metric: Metric) -> None:
        self.metric = metric
        matrix, norms = self._prepared(rows)
        self.used, places = np.unique(matrix.indices, return_inverse=True)
        shape = matrix.shape[0], len(self.used)
        columns = sparse.csr_array((matrix.data, places, matrix.indptr), shape).tocsc()
        starts, members = columns.indptr.astype(np.int64), columns.indices.astype(np.int32)
        self.columns = starts, members, columns.data
        self.norms = np.pad(norms, (0, -len(norms) % 8), constant_values=np.nan)

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        rows, norms = self._prepared(block)
        places = np.searchsorted(self.used, rows.indices)
        known = np.append(self.used, -1)[places] == rows.indices
        queries = starts_of(known)[rows.indptr], places[known], rows.data[known]
        scan_sparse(self.columns, self.norms, queries, norms, self.metric.formula, hits)

    def _prepared(self, block: Block) -> tuple[sparse.csr_array, np.ndarray]:
        """Return the rows and their squared norms. For cosines, they are as in `directions`."""
        self.metric.require_suited(block)
        rows = as_sparse(block).copy()
        rows.sum_duplicates()
        if self.metric.name == "cosine":
            norms = rows.power(2).sum(axis=1)
            rows.data /= np.repeat(np.sqrt(2 * np.where(norms, norms, 1)), np.diff(rows.indptr))
            rows = sparse.hstack([rows, sparse.csr_array((norms == 0)[:, None] * 0.5**0.5)], "csr")
        return rows, rows.power(2).sum(axis=1)


class TileScan(Scan):
    """Any rows under any metric, or the columns of a matrix, by tiles of dissimilarities."""

    def __init__(self, rows: Block | ReferencePoints, metric: Metric) -> None:
        if not isinstance(rows, ReferencePoints):
            rows = ReferencePoints(metric.scaled_to(rows), rows)
        self.reference = rows
        self.laid_out: tuple[Tiler, object] | None = None

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        unit = self.reference.metric.unit
        with np.errstate(over="ignore"):  # a radius is rounded as the values are
            hits.limits[:] = (hits.limits / unit).astype(np.float32)
        if self.laid_out is None and self.reference.columns is None:
            self.laid_out = self.reference.lay_out(block)
        for rows, values in self.reference.measure(block, first_row, laid_out=self.laid_out):
            scan_tile(values, len(self.reference), rows.start, hits)
        hits.distances[:] *= unit


class TreeSearch:
    """Rows of few columns, in SciPy's k-d tree."""

    def __init__(self, rows: Block, metric: Metric) -> None:
        from scipy.spatial import KDTree

        self.metric, self.norm = metric, TREE_NORMS[metric.name]
        self.power = 2 if metric.name in ("sqeuclidean", "cosine") else 1
        self.tree = KDTree(coordinates(rows, metric.name), balanced_tree=False)
        self.order: np.ndarray | None = self.tree.indices

    def nearest(self, block: Block, first_row: int, k: int, limit: float) -> Table:
        queries = coordinates(block, self.metric.name)
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        pending, asked = np.arange(len(queries)), k + 1
        while len(pending):  # ask for more, until all that tie with the last are among them
            found, which = self.tree.query(queries[pending], asked, p=self.norm)
            found **= self.power
            tied = (found[:, 1:] == found[:, :-1]).any(axis=1)
            found[tied], which[tied] = sorted_table(found[tied], which[tied])
            distances[pending], indices[pending] = found[:, :k], which[:, :k]
            pending = pending[(found[:, -1] == found[:, k - 1]) & (asked <= self.tree.n)]
            asked *= 2
        return distances, indices

    def within(self, block: Block, first_row: int, radius: float) -> NeighborLists:
        queries = type(self.tree)(coordinates(block, self.metric.name))
        reach = radius ** (1 / self.power) * (1 + 1e-12)
        pairs = queries.sparse_distance_matrix(self.tree, reach, self.norm, "ndarray")
        pairs["v"] **= self.power
        pairs = pairs[pairs["v"] <= radius]
        return NeighborLists.of(queries.n, pairs["i"], pairs["j"], pairs["v"])

    def count_within(self, block: Block, first_row: int, radius: float) -> np.ndarray:
        queries, reach = coordinates(block, self.metric.name), radius ** (1 / self.power)
        return self.tree.query_ball_point(queries, reach, self.norm, return_length=True)
