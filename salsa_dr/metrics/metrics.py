"""Metrics by name, for rows of any form: what every method that compares rows calls.

A `Metric` gives a `Ruler` for some rows. The ruler lays a range of them out as `columns`, once,
and then `compare`s any other rows with those, a tile at a time, in float32 and in its own unit.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.metrics import tile_kernels
from salsa_dr.metrics.tile_kernels import ABSOLUTE, COSINE, LANES, ROOT, SQUARES, STRIP, TANIMOTO
from salsa_dr.numerics import products
from salsa_dr.numerics.lanes import aligned
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, to_dense
from salsa_dr.storage.serialization import storable

ALIASES = {"jaccard": "tanimoto", "cityblock": "manhattan", "l1": "manhattan", "l2": "euclidean"}
FORMULAS = {
    "euclidean": ROOT,
    "tanimoto": TANIMOTO,
    "hamming": ABSOLUTE,
    "cosine": COSINE,
    "manhattan": ABSOLUTE,
    "sqeuclidean": SQUARES,
}
_FROM_SCIPY = ("braycurtis", "canberra", "chebyshev", "correlation", "dice", "jensenshannon")
NAMES = (*FORMULAS, *_FROM_SCIPY)
FUNCTION = "function"
_SCIPY_NAMES = {"tanimoto": "jaccard", "manhattan": "cityblock"}
_WIDEST_DENSIFIED = 1024


def padded(count: int) -> int:
    """Return `count` rounded up to whole strips."""
    return -(-count // STRIP) * STRIP


def power_of_two(size: float) -> float:
    """Return a unit near `size`, by which dividing loses nothing."""
    return math.ldexp(1.0, math.frexp(size)[1]) if size > 0 else 1.0


def directions(rows: np.ndarray) -> np.ndarray:
    """Return points whose squared distances are the cosine distances of float64 rows.

    Rows of zeros have a direction of their own, in one more column.
    """
    rows = np.column_stack([rows, ~rows.any(axis=1)])
    rows /= np.abs(rows).max(axis=1, keepdims=True)
    rows /= np.sqrt(2 * np.square(rows).sum(axis=1, keepdims=True))
    return rows


class PortableFunction:
    """A user's function, perhaps a lambda, in a form that reaches any worker."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.function))

    def __setstate__(self, state: bytes) -> None:
        self.function = cloudpickle.loads(state)


@storable("Metric")
@dataclass(frozen=True)
class Metric:
    """A metric, with the origin and the units in which float32 does justice to some rows.

    Attributes
    ----------
    name : one of `NAMES`, or `FUNCTION`
    origin, spread : dense rows are compared as `(row - origin) / spread`
    unit : a tile's values times this are the dissimilarities
    """

    name: str
    origin: np.ndarray | None = None
    spread: float = 1.0
    unit: float = 1.0

    @classmethod
    def of(cls, name: str, rows: Block, function: PortableFunction | None = None) -> "Metric":
        """Suit the metric to `rows`."""
        if name in (FUNCTION, *_FROM_SCIPY):
            few = rows[:: -(-rows.shape[0] // 32)]
            values = pairwise(name, function, few, few)
            return cls(name, unit=power_of_two(values.max()))
        if isinstance(rows, Bits) or name in ("tanimoto", "hamming", "cosine"):
            return cls(name)
        origin = None
        if isinstance(rows, np.ndarray):
            origin = np.median(rows[:: -(-len(rows) // 64)].astype(np.float64), axis=0)
            extent = np.maximum(rows.max(axis=0) - origin, origin - rows.min(axis=0)).max()
        else:
            extent = np.abs(rows.data.astype(np.float64)).max(initial=0)
        spread = power_of_two(extent)
        return cls(name, origin, spread, spread**2 if name == "sqeuclidean" else spread)

    def ruler(
        self, rows: Block, others: Block, function: PortableFunction | None = None
    ) -> "Ruler":
        """Return the quickest way to compare `others` with `rows`."""
        if self.name == "tanimoto":
            require_binary(rows)
            require_binary(others)
        if self.name not in FORMULAS:
            return _Pairwise(self, rows, function)
        if isinstance(rows, Bits) and isinstance(pack_if_binary(others), Bits):
            return _BitRuler(self, rows)
        if self.name == "tanimoto":
            return _SparseRuler(self, rows)
        if self.name == "hamming":
            return _Pairwise(self, rows, function)
        wide = sparse.issparse(rows) and rows.shape[1] > _WIDEST_DENSIFIED
        return _SparseRuler(self, rows) if wide else _FloatRuler(self, rows)


def require_binary(rows: Block) -> None:
    if not isinstance(rows, Bits):
        values = rows if isinstance(rows, np.ndarray) else rows.data
        if (other := values[(values != 0) & (values != 1)]).size:
            raise InputError(
                f"Tanimoto compares bits, but the rows hold {other[0]:g}. For counts or "
                "measurements choose another metric, such as 'cosine' or 'braycurtis'; or give "
                "X > 0 if only presence matters."
            )


class Ruler(ABC):
    """Compares rows. `seconds` is about what a pair costs one core."""

    seconds: float

    def __init__(self, metric: Metric, rows: Block) -> None:
        self.metric, self.n_features = metric, rows.shape[1]
        self.rows = self.prepare(rows)

    @abstractmethod
    def prepare(self, block: Block) -> Any:
        """Return a block's rows in the form that `compare` takes. It can be sliced."""

    def columns(self, start: int, stop: int) -> Any:
        """Lay out a range of the ruler's own rows."""
        return self.rows[start:stop]

    @abstractmethod
    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        """Fill `out`, which is `padded` in width. What lies beyond the columns is finite."""


@dataclass(frozen=True)
class _SetBits:
    starts: np.ndarray
    indices: np.ndarray

    def __getitem__(self, rows: slice) -> "_SetBits":
        return _SetBits(self.starts[rows.start : rows.stop + 1], self.indices)


class _BitRuler(Ruler):
    seconds = 5e-10

    def prepare(self, block: Any) -> _SetBits:
        packed = pack_if_binary(block).packed  # type: ignore[union-attr]
        packed = np.ascontiguousarray(np.pad(packed, ((0, 0), (0, max(0, 8 - packed.shape[1])))))
        starts, flip = np.empty(len(packed) + 1, np.int64), np.zeros(packed.shape[1], np.uint8)
        indices = np.empty(int(np.bitwise_count(packed).sum()) + 8 * len(flip), np.int32)
        products.list_set_bits(frozen(packed), flip, starts, indices)
        return _SetBits(starts, indices)

    def columns(self, start: int, stop: int) -> Any:
        rows, sizes = self.rows[start:stop], np.zeros(padded(stop - start), np.float32)
        tables = aligned((len(sizes) // STRIP, self.n_features, STRIP), np.uint8)
        tables.fill(0)
        tile_kernels.spread_bits(frozen(rows.starts), frozen(rows.indices), tables, sizes)
        return tables, sizes

    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        factor = 1 / self.n_features if self.metric.name == "hamming" else 1.0
        entries = frozen(rows.starts), frozen(rows.indices)
        tile_kernels.compare_bits(*entries, *columns, FORMULAS[self.metric.name], factor, out)


class _FloatRuler(Ruler):
    def __init__(self, metric: Metric, rows: Block) -> None:
        super().__init__(metric, rows)
        self.seconds = 3e-10 + 2.5e-11 * self.n_features

    def prepare(self, block: Block) -> np.ndarray:
        metric, cosine = self.metric, self.metric.name == "cosine"
        prepared = np.empty((block.shape[0], self.n_features + cosine), np.float32)
        step = max(1, 2**17 // self.n_features)
        for start in range(0, len(prepared), step):
            rows = np.asarray(to_dense(block[start : start + step]), np.float64, order="C")
            if cosine:
                rows = directions(rows)
            elif metric.origin is not None:
                rows = rows - metric.origin
            with np.errstate(over="ignore"):
                prepared[start : start + step] = rows / metric.spread
        return prepared

    def columns(self, start: int, stop: int) -> np.ndarray:
        rows = np.pad(self.rows[start:stop], ((0, padded(stop - start) - stop + start), (0, 0)))
        tables = aligned((len(rows) // LANES, rows.shape[1], LANES), np.float32)
        tables[:] = rows.reshape(len(tables), LANES, -1).transpose(0, 2, 1)
        return tables

    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        tile_kernels.compare_floats(frozen(rows), columns, FORMULAS[self.metric.name], out)


class _SparseRuler(Ruler):
    """Wide sparse rows, by products in float64."""

    seconds = 2e-8

    def prepare(self, block: Block) -> Any:
        rows = to_dense(block) if isinstance(block, Bits) else block
        return sparse.csr_array(rows, dtype=np.float64) / self.metric.spread

    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        out[:, columns.shape[0] :] = 0
        out[:, : columns.shape[0]] = self._values(rows, columns)

    def _values(self, rows: Any, columns: Any) -> Any:
        if (name := self.metric.name) == "manhattan":
            from sklearn.metrics.pairwise import manhattan_distances

            for side in (rows, columns):
                side.indices, side.indptr = sparse.safely_cast_index_arrays(side)
            return manhattan_distances(rows, columns)
        shared = (rows @ columns.T).toarray()
        a, b = rows.power(2).sum(axis=1)[:, None], columns.power(2).sum(axis=1)
        squares = a + b - 2 * shared
        squares[squares < 1e-14 * (a + b)] = 0  # rounding is all that parts equal rows
        if name == "tanimoto":
            return squares / np.maximum(a + b - shared, 1)
        if name == "cosine":
            apart = 1 - shared / np.maximum(np.sqrt(a) * np.sqrt(b), 1e-300)
            return np.where(squares > 0, np.maximum(apart, 0), 0)
        return np.sqrt(squares) if name == "euclidean" else squares


class _Pairwise(Ruler):
    """The user's function of two rows, or one of SciPy's."""

    def __init__(self, metric: Metric, rows: Block, function: PortableFunction | None) -> None:
        super().__init__(metric, rows)
        self.function = function
        self.seconds = 3e-6 if function else 2e-9 * (1 + self.n_features)

    def prepare(self, block: Block) -> Block:
        return block

    def columns(self, start: int, stop: int) -> np.ndarray:
        return to_dense(self.rows[start:stop])

    def compare(self, rows: Any, columns: Any, out: np.ndarray) -> None:
        out[:, len(columns) :] = 0
        values = pairwise(self.metric.name, self.function, rows, columns)
        out[:, : len(columns)] = values / self.metric.unit


def pairwise(
    name: str, function: PortableFunction | None, rows: Block, columns: Block
) -> np.ndarray:
    """Return all dissimilarities of some rows from others, in float64, as SciPy computes them."""
    from scipy.spatial.distance import cdist

    sides = [np.asarray(to_dense(side), np.float64) for side in (rows, columns)]
    values = cdist(*sides, function.function if function else _SCIPY_NAMES.get(name, name))
    a, b = np.nonzero(values != 0 if function else ~(values > 1e-7))
    for some in range(0, len(a), step := max(1, 2**16 // rows.shape[1])):
        ours, theirs = a[some : some + step], b[some : some + step]
        equal = (sides[0][ours] == sides[1][theirs]).all(axis=1)
        values[ours[equal], theirs[equal]] = 0
    return require_distances(values, name, function)


def require_distances(
    values: np.ndarray, name: str, function: PortableFunction | None
) -> np.ndarray:
    if (wrong := values[~(np.isfinite(values) & (values > -1e-12))]).size:
        what = "The metric's function" if function else f"The {name} metric"
        raise InputError(
            f"{what} gives {wrong[0]:g} for a pair of these rows, but a dissimilarity is "
            "finite and at least 0. Choose another metric, or mark such pairs NaN in a "
            "precomputed matrix."
        )
    return np.asarray(np.maximum(values, 0))
