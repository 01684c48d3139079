"""Dissimilarities a tile at a time, in float32 and in the metric's unit.

A `Tiler` lays a range of its rows out as `columns`, once, and then compares any other rows with
those. `Metric.tiler` picks the one that suits the metric and the form of the rows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from salsa_dr.metrics import tile_kernels
from salsa_dr.metrics.forms import as_sparse, directions
from salsa_dr.metrics.tile_kernels import LANES, STRIP
from salsa_dr.numerics import products
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Block, arrays_of, to_dense

if TYPE_CHECKING:
    from salsa_dr.metrics.metrics import Metric


def padded(count: int) -> int:
    """Return `count` rounded up to whole strips."""
    return -(-count // STRIP) * STRIP


def in_lanes(rows: np.ndarray) -> np.ndarray:
    """Lay a multiple of `LANES` rows out as (groups, n_columns, LANES), aligned for vectors."""
    tables = aligned((len(rows) // LANES, rows.shape[1], LANES), rows.dtype)
    tables[:] = rows.reshape(len(tables), LANES, -1).transpose(0, 2, 1)
    return tables


class Tiler(ABC):
    """Computes tiles of the dissimilarities between its own `rows` and any others.

    Each kind has its own layout of rows and of columns, which callers only slice and hand back.
    """

    def __init__(self, metric: "Metric", rows: Block) -> None:
        self.metric = metric
        self.n_features = rows.shape[1]
        self.rows = self.prepare(rows)

    @property
    @abstractmethod
    def seconds(self) -> float:
        """About what a pair costs one core."""

    def prepare(self, block: Block) -> Any:
        """Return a block's rows in the layout that `compare` takes. It can be sliced."""
        return block

    def columns(self, start: int, stop: int) -> Any:
        """Lay out a range of the tiler's own rows."""
        return self.rows[start:stop]

    @abstractmethod
    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        """Fill `out`, which is `padded` in width. What lies beyond the columns is finite."""


@dataclass(frozen=True)
class _SetBits:
    """The columns of each row's set bits, as in a CSR matrix."""

    starts: np.ndarray
    indices: np.ndarray

    def __getitem__(self, rows: slice) -> "_SetBits":
        return _SetBits(self.starts[rows.start : rows.stop + 1], self.indices)


class BitTiler(Tiler):
    """Rows of bits, by counting those that they share."""

    seconds = 5e-10

    def prepare(self, block: Block) -> _SetBits:
        (packed,) = arrays_of(pack_if_binary(block))
        packed = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, max(0, 8 - packed.shape[1])))))
        flip = np.zeros(packed.shape[1], np.uint8)
        starts = np.empty(len(packed) + 1, np.int64)
        indices = np.empty(int(np.bitwise_count(packed).sum()) + 8 * len(flip), np.int32)
        products.list_set_bits(frozen(packed), flip, starts, indices)
        return _SetBits(frozen(starts), frozen(indices))

    def columns(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.rows[start:stop]
        sizes = np.zeros(padded(stop - start), np.float32)
        tables = aligned((len(sizes) // STRIP, self.n_features, STRIP), np.uint8)
        tables.fill(0)
        tile_kernels.spread_bits(rows.starts, rows.indices, tables, sizes)
        return tables, sizes

    def compare(self, rows: _SetBits, columns: tuple[np.ndarray, ...], out: np.ndarray) -> None:
        factor = 1 / self.n_features if self.metric.name == "hamming" else 1.0
        formula = self.metric.formula
        tile_kernels.compare_bits(rows.starts, rows.indices, *columns, formula, factor, out)


class FloatTiler(Tiler):
    """Dense rows, by their differences."""

    @property
    def seconds(self) -> float:
        return 3e-10 + 2.5e-11 * self.n_features

    def prepare(self, block: Block) -> np.ndarray:
        cosine = self.metric.name == "cosine"
        prepared = np.empty((block.shape[0], self.n_features + cosine), np.float32)
        step = max(1, 2**17 // self.n_features)
        for start in range(0, len(prepared), step):
            rows = np.asarray(to_dense(block[start : start + step]), np.float64, order="C")
            if cosine:
                rows = directions(rows)
            elif self.metric.origin is not None:
                rows = rows - self.metric.origin
            with np.errstate(over="ignore"):
                prepared[start : start + step] = rows / self.metric.spread
        return prepared

    def columns(self, start: int, stop: int) -> np.ndarray:
        return in_lanes(np.pad(self.rows[start:stop], ((0, (start - stop) % STRIP), (0, 0))))

    def compare(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        tile_kernels.compare_floats(frozen(rows), columns, self.metric.formula, out)


class SparseTiler(Tiler):
    """Wide sparse rows, by their products in float64."""

    seconds = 2e-8

    def prepare(self, block: Block) -> sparse.csr_array:
        return as_sparse(block) / self.metric.spread

    def compare(self, rows: sparse.csr_array, columns: sparse.csr_array, out: np.ndarray) -> None:
        out[:, columns.shape[0] :] = 0
        out[:, : columns.shape[0]] = self._values(rows, columns)

    def _values(self, rows: sparse.csr_array, columns: sparse.csr_array) -> np.ndarray:
        name = self.metric.name
        if name == "manhattan":
            from sklearn.metrics.pairwise import manhattan_distances

            for side in (rows, columns):
                side.indices, side.indptr = sparse.safely_cast_index_arrays(side)
            return manhattan_distances(rows, columns)
        shared = (rows @ columns.T).toarray()
        a, b = rows.power(2).sum(axis=1)[:, None], columns.power(2).sum(axis=1)
        squares = a + b - 2 * shared
        squares[squares < 1e-14 * (a + b)] = 0  # equal rows differ only by rounding
        if name == "tanimoto":
            return squares / np.maximum(a + b - shared, 1)
        if name == "cosine":
            apart = 1 - shared / np.maximum(np.sqrt(a) * np.sqrt(b), 1e-300)
            return np.where(squares > 0, np.maximum(apart, 0), 0)
        return np.sqrt(squares) if name == "euclidean" else squares


class SciPyTiler(Tiler):
    """The user's function of two rows, or one of SciPy's metrics."""

    @property
    def seconds(self) -> float:
        return 3e-6 if self.metric.function else 2e-9 * (1 + self.n_features)

    def columns(self, start: int, stop: int) -> np.ndarray:
        return to_dense(self.rows[start:stop])

    def compare(self, rows: Block, columns: np.ndarray, out: np.ndarray) -> None:
        out[:, len(columns) :] = 0
        out[:, : len(columns)] = self.metric.by_scipy(rows, columns) / self.metric.unit
