"""`Metric`: the distance between rows of any form, by tiles in float32 and by pairs in float64."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import cloudpickle
import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.metrics import pair_kernels
from salsa_dr.metrics.forms import as_sparse, as_words, coordinates, in_form, is_objects
from salsa_dr.metrics.pair_kernels import OF_BITS, OF_NUMBERS
from salsa_dr.metrics.tile_kernels import ABSOLUTE, COSINE, ROOT, SQUARES, TANIMOTO
from salsa_dr.metrics.tiles import BitTiler, FloatTiler, SciPyTiler, SparseTiler, Tiler
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, MemorySource, arrays_of, form_of, to_dense
from salsa_dr.storage.serialization import storable

Array = np.ndarray

ALIASES = {"jaccard": "tanimoto", "cityblock": "manhattan", "l1": "manhattan", "l2": "euclidean"}
# The metrics that the tile kernels compute. The others are left to SciPy.
FORMULAS = {
    "euclidean": ROOT,
    "tanimoto": TANIMOTO,
    "hamming": ABSOLUTE,
    "cosine": COSINE,
    "manhattan": ABSOLUTE,
    "sqeuclidean": SQUARES,
}
FUNCTION = "function"
# The metrics and kernels that take numbers of either sign, as standardised columns hold.
SIGNED_MEASURES = (
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation"),
    *("linear", "poly", "rbf", "sigmoid"),
)
_SCIPY_NAMES = {"tanimoto": "jaccard", "manhattan": "cityblock"}
_WIDEST_DENSIFIED = 1024
_COPIED_VALUES = 1 << 17


def power_of_two(size: float) -> float:
    """Return a unit near `size`, by which dividing loses nothing."""
    return math.ldexp(1.0, math.frexp(size)[1]) if size > 0 else 1.0


@storable("Metric", function=None)
@dataclass(frozen=True)
class Metric:
    """A named metric or the user's function, with units in which float32 suits some rows.

    Attributes
    ----------
    name : str
        A metric's own name (no alias), "precomputed", or `FUNCTION`.
    origin, spread
        Tiles compare dense rows as `(row - origin) / spread`.
    unit : float
        A tile's values times this are the dissimilarities. Pairs are always in the data's units.
    function : callable or None
        The user's function of two rows. It reaches any worker, but no store holds it.
    """

    name: str
    origin: Array | None = None
    spread: float = 1.0
    unit: float = 1.0
    function: Callable[..., float] | None = None

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(vars(self)))  # plain pickle refuses a lambda

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @property
    def formula(self) -> int:
        """The number by which the tile kernels know this metric."""
        return FORMULAS[self.name]

    def with_function(self, given: object) -> Self:
        """Return a fitted metric ready for use, `given` the parameter `metric` as it is now."""
        if self.name != FUNCTION:
            return self
        if not callable(given):
            raise InputError(
                "This was fitted with a function as its metric, and a store holds no code. Give it "
                "again in Python, with set_params(metric=function)."
            )
        return replace(self, function=given)

    def check(self, block: Block, first_row: int | Array) -> int:
        """Refuse rows that this metric cannot compare. Return how many there are."""
        require_finite(block, first_row)
        self.require_suited(block)
        return int(block.shape[0])

    def require_suited(self, block: Block) -> None:
        """Refuse, if this is Tanimoto's distance, rows that are not bits."""
        if self.name == "tanimoto" and not isinstance(block, Bits):
            values = arrays_of(block)[0]
            if (other := values[(values != 0) & (values != 1)]).size:
                raise InputError(
                    f"Tanimoto compares bits, but the rows hold {other[0]:g}. For counts or "
                    "measurements choose another metric, such as 'cosine' or 'braycurtis'; or give "
                    "X > 0 if only presence matters."
                )

    def scaled_to(self, rows: Block) -> "Metric":
        """Return the metric with an origin and units in which float32 tiles suit these rows."""
        if self.name not in FORMULAS:
            few = rows[:: -(-rows.shape[0] // 32)]
            return replace(self, unit=power_of_two(self.by_scipy(few, few).max()))
        if isinstance(rows, Bits) or self.name in ("tanimoto", "hamming", "cosine"):
            return Metric(self.name)
        origin = None
        if isinstance(rows, np.ndarray):
            origin = np.median(rows[:: -(-len(rows) // 64)].astype(np.float64), axis=0)
            extent = np.maximum(rows.max(axis=0) - origin, origin - rows.min(axis=0)).max()
        else:
            extent = np.abs(rows.data.astype(np.float64)).max(initial=0)
        spread = power_of_two(extent)
        unit = spread**2 if self.name == "sqeuclidean" else spread
        return Metric(self.name, origin, spread, unit)

    def tiler(self, rows: Block, others: Block) -> Tiler:
        """Return the quickest way to compare blocks like `others` with `rows`, by tiles."""
        self.require_suited(rows)
        self.require_suited(others)
        compiled = self.name in FORMULAS
        if compiled and isinstance(rows, Bits) and isinstance(pack_if_binary(others), Bits):
            return BitTiler(self, rows)
        if not compiled or self.name == "hamming":
            return SciPyTiler(self, rows)
        wide = sparse.issparse(rows) and rows.shape[1] > _WIDEST_DENSIFIED
        return (SparseTiler if wide or self.name == "tanimoto" else FloatTiler)(self, rows)

    def across(self, few: Block, rows: Block) -> Array:
        """Return the distances, (len(few), len(rows)), between all pairs."""
        few = in_form(form_of(rows), few)
        if isinstance(rows, np.ndarray) and not self.function and self.name not in OF_BITS:
            return self.by_scipy(few, rows)
        which, whose = np.indices((rows.shape[0], few.shape[0])).reshape(2, -1)
        return self.paired(few, whose, rows, which).reshape(rows.shape[0], -1).T

    def paired(self, few: Block, whose: Array, rows: Block, which: Array) -> Array:
        """Return the distance between `few[whose[n]]` and `rows[which[n]]`, for each n."""
        if self.name in OF_NUMBERS and _is_floats(few, "d") and _is_floats(rows, "fd"):
            return self._paired(few, whose, rows, which)  # no row needs to be copied
        width = rows.shape[1]
        if self.name in OF_BITS and not isinstance(few, np.ndarray) and type(few) is type(rows):
            width = sum(MemorySource(side).row_bytes // 8 for side in (few, rows))
        step = max(1, _COPIED_VALUES // max(width, 4))
        found = np.empty(len(which))
        for start in range(0, len(found), step):
            part = slice(start, start + step)
            ours, theirs = needed_rows(few, whose[part]), needed_rows(rows, which[part])
            found[part] = self._paired(*ours, *theirs)
        return found

    def for_pair_kernels(
        self, few: Block, rows: Block
    ) -> tuple[Array, Array, tuple[int, int]] | None:
        """Return both blocks and the formula as `pair_kernels` takes them, or None if it cannot."""
        if isinstance(few, Bits) and isinstance(rows, Bits) and self.name in OF_BITS:
            return as_words(few), as_words(rows), (OF_BITS.index(self.name), rows.n_bits)
        if sparse.issparse(rows) or self.name not in (*OF_NUMBERS, "cosine"):
            return None
        ours, theirs = coordinates(_plain(few), self.name), coordinates(rows, self.name)
        kind = pair_kernels.SQUARES if self.name == "cosine" else OF_BITS.index(self.name)
        return ours, theirs, (kind, theirs.shape[1])

    def by_scipy(self, rows: Block, columns: Block) -> Array:
        """Return all distances of some rows from others as SciPy gives them, and 0 for equals."""
        from scipy.spatial.distance import cdist

        left, right = _plain(rows), _plain(columns)
        values = cdist(left, right, self.function or _SCIPY_NAMES.get(self.name, self.name))
        down, across = np.nonzero(values != 0 if self.function else ~(values > 1e-7))
        step = max(1, 2**16 // rows.shape[1])
        for start in range(0, len(down), step):
            ours, theirs = down[start : start + step], across[start : start + step]
            equal = (left[ours] == right[theirs]).all(axis=1)
            values[ours[equal], theirs[equal]] = 0
        return self._checked(values)

    def _paired(self, few: Block, whose: Array, rows: Block, which: Array) -> Array:
        if sparse.issparse(rows) and self.name in OF_BITS:
            return self._of_sparse(as_sparse(few)[whose], as_sparse(rows[which]))
        if self.name == "tanimoto":
            few, rows = pack_if_binary(few), pack_if_binary(rows)
        if prepared := self.for_pair_kernels(few, rows):
            ours, theirs, formula = prepared
            whose, which = (frozen(np.ascontiguousarray(n, np.int64)) for n in (whose, which))
            return np.asarray(pair_kernels.of_pairs(ours, whose, theirs, which, formula))
        ours, theirs = _plain(few), _plain(rows)
        if self.function:
            values = [self.function(ours[a], theirs[b]) for a, b in zip(whose, which, strict=True)]
            return self._checked(np.array(values, np.float64))
        found = np.empty(len(which))
        for own in np.unique(whose):
            pairs = whose == own
            found[pairs] = self.by_scipy(ours[own, None], theirs[which[pairs]])[0]
        return found

    def _of_sparse(self, left: sparse.csr_array, right: sparse.csr_array) -> Array:
        """Return the distance between each row of `left` and the same row of `right`."""
        if self.name == "cosine":
            lengths = np.sqrt([left.power(2).sum(axis=1), right.power(2).sum(axis=1)])
            scales = [sparse.diags_array(1 / np.where(one > 0, one, 1)) for one in lengths]
            apart = (scales[0] @ left - scales[1] @ right).power(2).sum(axis=1) / 2
            return np.where((lengths > 0).sum(axis=0) == 1, 1, apart)
        gaps = abs(left - right)
        if self.name == "hamming":
            return (gaps != 0).sum(axis=1) / left.shape[1]
        if self.name == "tanimoto":
            return gaps.sum(axis=1) / np.maximum(left.maximum(right).sum(axis=1), 1)
        if self.name == "chebyshev":
            return gaps.max(axis=1).toarray().ravel()
        sums = (gaps if self.name == "manhattan" else gaps.power(2)).sum(axis=1)
        return np.sqrt(sums) if self.name == "euclidean" else sums

    def _checked(self, values: Array) -> Array:
        if (wrong := values[~(np.isfinite(values) & (values > -1e-12))]).size:
            what = "The metric's function" if self.function else f"The {self.name} metric"
            raise InputError(
                f"{what} gives {wrong[0]:g} for a pair of these rows, but a dissimilarity is "
                "finite and at least 0. Choose another metric, or mark such pairs NaN in a "
                "precomputed matrix."
            )
        return np.maximum(values, 0)


def _is_floats(block: Block, kinds: str) -> bool:
    return isinstance(block, np.ndarray) and block.dtype.char in kinds and block.flags.c_contiguous


def needed_rows(block: Block, numbers: Array) -> tuple[Block, Array]:
    """Return a part of a block that holds the rows `numbers`, and their places in that part."""
    low, high = numbers.min(), numbers.max() + 1
    if high - low <= len(numbers):
        return block[low:high], numbers - low
    needed, places = np.unique(numbers, return_inverse=True)
    return block[needed], places


def _plain(block: Block) -> Array:
    """Return dense rows of float64, or the objects themselves."""
    rows = to_dense(block)
    return rows[:, 0] if is_objects(rows) else np.asarray(rows, np.float64)
