"""Exact search of some rows for blocks of queries, each query by itself.

`Searcher` picks the quickest way for its rows and their metric: `bit_kernels` for bits, a k-d tree
for few columns, `float_kernels` for many, `sparse_kernels` for wide sparse rows, and tiles of the
metric for the rest.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.metrics.forms import as_words, coordinates
from salsa_dr.metrics.metrics import FORMULAS, Metric, as_metric
from salsa_dr.metrics.pairs import ReferencePoints
from salsa_dr.metrics.tile_kernels import LANES
from salsa_dr.neighbors import bit_kernels, float_kernels
from salsa_dr.neighbors.bit_kernels import count_bits
from salsa_dr.neighbors.hits import Hits, scan_tile
from salsa_dr.neighbors.lists import NeighborLists, starts_of
from salsa_dr.neighbors.sieve import Sieve
from salsa_dr.neighbors.sparse_kernels import scan_sparse
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, to_dense

_TREE_NORMS = {**dict.fromkeys(float_kernels.METRICS, 2), "manhattan": 1, "chebyshev": np.inf}
_MOST_TREE_COLUMNS = 6
_MOST_DENSIFIED_COLUMNS, _MOST_DENSIFIED_VALUES = 1024, 1 << 27
_FIRST_ROOM = 32  # for each query's hits within a radius, before they have been counted
_BIT_QUERIES, _FLOAT_QUERY_VALUES = 1024, 1 << 16  # that stay in cache together


class Searcher:
    """Finds the rows that are nearest to queries. Of two at one distance, the earlier comes first.

    It can be pickled, and shared by threads. Its tables are built on first use. `rows` may also be
    the columns of a matrix, as a `ReferencePoints`; an unknown pair then gives no neighbour.
    """

    def __init__(self, rows: Block | ReferencePoints, metric: Metric, function: Any = None):
        self.rows, self.metric = rows, as_metric(metric, function)
        self._ways: dict[bool, _Way] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> Any:
        return Searcher, (self.rows, self.metric)

    def __len__(self) -> int:
        return len(self.rows) if isinstance(self.rows, ReferencePoints) else int(self.rows.shape[0])

    @property
    def seconds(self) -> float:
        """About what a query costs one core."""
        return self._kind(self._in_bits).seconds(self)

    @property
    def order(self) -> np.ndarray | None:
        """The order in which the rows themselves are quickest to search for, if any is."""
        return self._way(self._in_bits).order

    def nearest(
        self, block: Block, k: int, first_row: int = 0, *, limit: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances and indices, (n_queries, k), of each query's nearest rows.

        Rows beyond the `limit` may be missed, which is quicker. Empty places hold infinity.
        """
        return self._search(block, first_row, lambda way: partial(way.nearest, k, limit)).table()

    def within(self, block: Block, radius: float, first_row: int = 0) -> NeighborLists:
        """Return the rows at most `radius` from each query, nearest first."""
        return self._search(block, first_row, lambda way: partial(way.within, radius))

    def _search(self, block: Block, first_row: int, ask: Callable[["_Way"], Any]) -> NeighborLists:
        if not isinstance(self.rows, ReferencePoints):
            require_finite(block, first_row)
        if self._in_bits and not isinstance(block := pack_if_binary(block), Bits):
            self.metric.require_suited(block)
            binary = np.isin(rows := to_dense(block), (0, 1)).all(axis=1)
            if binary.any():  # these must get what they would get alone
                parts = [self._search(rows[some], first_row, ask) for some in (binary, ~binary)]
                return NeighborLists.joined(parts).take(
                    np.argsort(np.argsort(~binary, kind="stable"))
                )
        found: NeighborLists = ask(self._way(self._in_bits and isinstance(block, Bits)))(
            block, first_row
        )
        return found

    @property
    def _in_bits(self) -> bool:
        return isinstance(self.rows, Bits) and self.metric.name in FORMULAS

    def _kind(self, in_bits: bool) -> "type[_Way]":
        if in_bits or isinstance(self.rows, ReferencePoints):
            return _BitScan if in_bits else _TileScan
        count, width = self.rows.shape
        name = self.metric.name
        if name in _TREE_NORMS and width <= _MOST_TREE_COLUMNS:
            return _Tree
        small = width <= _MOST_DENSIFIED_COLUMNS and count * width <= _MOST_DENSIFIED_VALUES
        if sparse.issparse(self.rows) and (name == "tanimoto" or not small):
            return _SparseScan if name in (*float_kernels.METRICS, "tanimoto") else _TileScan
        return _FloatScan if name in float_kernels.METRICS else _TileScan

    def _way(self, in_bits: bool) -> "_Way":
        with self._lock:
            if in_bits not in self._ways:
                self._ways[in_bits] = self._kind(in_bits)(self.rows, self.metric)
            return self._ways[in_bits]


class _Way(ABC):
    order: np.ndarray | None = None

    @abstractmethod
    def __init__(self, rows: Any, metric: Metric) -> None: ...

    @staticmethod
    @abstractmethod
    def seconds(searcher: Any) -> float: ...

    @abstractmethod
    def nearest(self, k: int, limit: float, block: Any, first_row: int) -> NeighborLists: ...

    @abstractmethod
    def within(self, radius: float, block: Any, first_row: int) -> NeighborLists: ...


class _Scan(_Way):
    """A way that looks at every row, and offers the near ones to the queries' `Hits`."""

    @abstractmethod
    def scan(self, block: Any, first_row: int, hits: Hits) -> None: ...

    def nearest(self, k: int, limit: float, block: Any, first_row: int) -> NeighborLists:
        hits = Hits.empty(np.full(block.shape[0], k))
        hits.limits[:] = limit
        self.scan(block, first_row, hits)
        return NeighborLists.of_table(
            *_sorted(hits.distances.reshape(-1, k), hits.indices.reshape(-1, k))
        )

    def within(self, radius: float, block: Any, first_row: int) -> NeighborLists:
        count, parts = block.shape[0], []
        queries, room = np.arange(count), np.full(count, _FIRST_ROOM)
        while len(queries):  # those that lacked room are searched once more
            self.scan(block, first_row, hits := Hits.empty(room, radius))
            crowded = hits.counts > room
            kept = (hits.indices >= 0) & np.repeat(~crowded, room)
            parts.append((np.repeat(queries, room)[kept], hits.indices[kept], hits.distances[kept]))
            queries, room, block = queries[crowded], hits.counts[crowded], block[crowded]
        return NeighborLists.of(count, *map(np.concatenate, zip(*parts, strict=True)))


def _sorted(distances: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((indices, distances))
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)


class _BitScan(_Scan):
    order: np.ndarray

    def __init__(self, rows: Bits, metric: Metric) -> None:
        self.formula = bit_kernels.formula_of(metric.name, rows.n_bits)
        sizes = count_bits(words := as_words(rows))
        self.order = np.argsort(sizes, kind="stable")
        self.sizes = sizes[self.order]
        few = np.ascontiguousarray(words[:: -(-len(words) // 4096)]).view(np.uint8)
        popularity = np.unpackbits(few, axis=1, bitorder="little").sum(axis=0, dtype=np.int32)
        self.ranks = np.argsort(np.argsort(popularity, kind="stable"))
        shape = -(-len(words) // bit_kernels.STRIP), len(self.ranks) + 1, bit_kernels.WORDS
        self.lacking = aligned(shape, np.uint64)
        self.lacking[:, :-1], self.lacking[:, -1] = ~np.uint64(0), 0  # the last line pads groups
        bit_kernels.turn_rows(words, self.order, self.ranks, self.lacking)

    @staticmethod
    def seconds(searcher: Any) -> float:
        return 5e-6 + 8e-11 * len(searcher)

    def scan(self, block: Bits, first_row: int, hits: Hits) -> None:
        sizes = count_bits(words := as_words(block))
        by_size, table = np.argsort(sizes, kind="stable"), (self.lacking, self.sizes, self.order)
        for queries in np.array_split(by_size, -(-len(by_size) // _BIT_QUERIES)):
            starts = starts_of((own := sizes[queries]) + -own % bit_kernels.GROUP)
            lines = np.full(starts[-1], len(self.ranks) * bit_kernels.WORDS, np.int32)
            bit_kernels.list_lines(frozen(words[queries]), self.ranks, starts, lines)
            strips = self._strips_from(own[len(own) // 2])
            bit_kernels.scan_bits(*table, strips, *self.formula, queries, own, starts, lines, hits)

    def _strips_from(self, size: int) -> np.ndarray:
        """Return the strips, those of about this size first: good hits rule out the others."""
        middles = self.sizes[:: bit_kernels.STRIP]
        return np.argsort(np.abs(middles - size + 0.25), kind="stable")


class _FloatScan(_Scan):
    def __init__(self, rows: Block, metric: Metric) -> None:
        self.metric, self.rows = metric.name, coordinates(rows, metric.name)
        self.sieve = Sieve.of(self.rows)
        pairs, norms = self._rounded(self.rows, LANES)
        self.tables = aligned((len(pairs) // LANES, pairs.shape[1], LANES), np.int32)
        self.tables[:] = pairs.reshape(len(self.tables), LANES, -1).transpose(0, 2, 1)
        self.offsets = -(norms // 2)

    @staticmethod
    def seconds(searcher: Any) -> float:
        return float(1e-5 + 1.2e-11 * len(searcher) * (searcher.rows.shape[1] + 8))

    def _rounded(self, rows: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray]:
        whole, norms = self.sieve.round(rows, multiple)
        return whole.view(np.int32), norms

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        terms = self.sieve.scale, self.sieve.slack, self.metric == "euclidean"
        step = min(max(_FLOAT_QUERY_VALUES // self.rows.shape[1] // 4 * 4, 32), 512)
        for start in range(0, block.shape[0], step):
            queries = coordinates(block[start : start + step], self.metric)
            rounded = self._rounded(queries, float_kernels.TOGETHER)
            float_kernels.scan_floats(
                self.rows, self.tables, self.offsets, terms, queries, *rounded, start, hits
            )


class _SparseScan(_Scan):
    def __init__(self, rows: Any, metric: Metric) -> None:
        self.metric = metric
        rows, norms = self._prepared(rows)
        self.used, places = np.unique(rows.indices, return_inverse=True)
        shape = rows.shape[0], len(self.used)
        self.columns = _lists(sparse.csr_array((rows.data, places, rows.indptr), shape).tocsc())
        self.norms = np.pad(norms, (0, -len(norms) % 8), constant_values=np.nan)

    @staticmethod
    def seconds(searcher: Any) -> float:
        return float(1e-5 + 1e-9 * len(searcher) + 5e-11 * searcher.rows.nnz)

    def _prepared(self, block: Block) -> tuple[Any, np.ndarray]:
        """Return the rows and their squared norms. For cosines, they are as in `directions`."""
        self.metric.require_suited(block)
        rows = block if sparse.issparse(block) else to_dense(block)
        rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        if self.metric.name == "cosine":
            norms = rows.power(2).sum(axis=1)
            rows.data /= np.repeat(np.sqrt(2 * np.where(norms, norms, 1)), np.diff(rows.indptr))
            rows = sparse.hstack([rows, sparse.csr_array((norms == 0)[:, None] * 0.5**0.5)], "csr")
        return rows, rows.power(2).sum(axis=1)

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        rows, norms = self._prepared(block)
        places = np.searchsorted(self.used, rows.indices)
        known = np.append(self.used, -1)[places] == rows.indices
        queries = starts_of(known)[rows.indptr], places[known], rows.data[known]
        scan_sparse(self.columns, self.norms, queries, norms, self.metric.formula, hits)


def _lists(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data


class _TileScan(_Scan):
    laid_out: Any = None

    def __init__(self, rows: Any, metric: Metric) -> None:
        given = isinstance(rows, ReferencePoints)
        self.reference = rows if given else ReferencePoints(metric.scaled_to(rows), rows)
        self.unit = self.reference.metric.unit

    @staticmethod
    def seconds(searcher: Any) -> float:
        if isinstance(searcher.rows, ReferencePoints):
            return 4e-9 * len(searcher)
        few = searcher.rows[:1]
        return float(searcher.metric.tiler(few, few).seconds * len(searcher))

    def scan(self, block: Block, first_row: int, hits: Hits) -> None:
        with np.errstate(over="ignore"):  # a radius is rounded as the values are
            hits.limits[:] = (hits.limits / self.unit).astype(np.float32)
        if self.laid_out is None and self.reference.columns is None:
            self.laid_out = self.reference.lay_out(block)
        for rows, values in self.reference.measure(block, first_row, laid_out=self.laid_out):
            scan_tile(values, len(self.reference), rows.start, hits)
        hits.distances[:] *= self.unit


class _Tree(_Way):
    def __init__(self, rows: Block, metric: Metric) -> None:
        from scipy.spatial import KDTree

        self.metric, self.norm = metric.name, _TREE_NORMS[metric.name]
        self.power = 2 if metric.name in ("sqeuclidean", "cosine") else 1
        self.tree = KDTree(coordinates(rows, metric.name), balanced_tree=False)
        self.order = self.tree.indices

    @staticmethod
    def seconds(searcher: Any) -> float:
        return float(1e-6 * 1.7 ** searcher.rows.shape[1])

    def nearest(self, k: int, limit: float, block: Block, first_row: int) -> NeighborLists:
        queries = coordinates(block, self.metric)
        distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        open_, asked = np.arange(len(queries)), k + 1
        while len(open_):  # ask for more, until all that tie with the last are among them
            found, which = self.tree.query(queries[open_], asked, p=self.norm)
            found **= self.power
            if (tied := (found[:, 1:] == found[:, :-1]).any(axis=1)).any():
                found[tied], which[tied] = _sorted(found[tied], which[tied])
            distances[open_], indices[open_] = found[:, :k], which[:, :k]
            more = (found[:, -1] == found[:, k - 1]) & (asked <= self.tree.n)
            open_, asked = open_[more], 2 * asked
        return NeighborLists.of_table(distances, indices)

    def within(self, radius: float, block: Block, first_row: int) -> NeighborLists:
        queries = type(self.tree)(coordinates(block, self.metric))
        reach = radius ** (1 / self.power) * (1 + 1e-12)
        pairs = queries.sparse_distance_matrix(self.tree, reach, self.norm, "ndarray")
        pairs["v"] **= self.power
        pairs = pairs[pairs["v"] <= radius]
        return NeighborLists.of(queries.n, pairs["i"], pairs["j"], pairs["v"])
