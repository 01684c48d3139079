"""A metric in float64, for rows and for objects that only the user's function understands.

Objects, such as strings, are held in blocks of one column.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.metrics.metrics import (
    PortableFunction,
    directions,
    pairwise,
    require_binary,
    require_distances,
)
from salsa_dr.metrics.pair_kernels import OF_BITS, OF_NUMBERS, SQUARES, of_pairs
from salsa_dr.numerics.moments import require_finite
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, Form, arrays_of, to_dense

Array = np.ndarray

_COPIED_VALUES = 1 << 17


def is_objects(block: Block) -> bool:
    return isinstance(block, np.ndarray) and block.dtype == object


def form_of(block: Block) -> Form:
    return (
        "dense"
        if isinstance(block, np.ndarray)
        else "bits"
        if isinstance(block, Bits)
        else "sparse"
    )


def in_form(form: Form, block: Block) -> Block:
    """Return `block` in the form that is quickest to compare with rows of `form`."""
    if is_objects(block):
        return block
    if form == "sparse":
        return block if sparse.issparse(block) else sparse.csr_array(to_dense(block))
    if form == "bits" and isinstance(block := pack_if_binary(block), Bits):
        return block
    return np.ascontiguousarray(to_dense(block), np.float64)


@dataclass(frozen=True)
class Measure:
    """A metric by name, or the user's function."""

    name: str
    function: PortableFunction | None = None

    def check(self, block: Block, first_row: int | Array) -> int:
        """Refuse rows that this metric cannot compare. Return how many there are."""
        require_finite(block, first_row)
        if self.name == "tanimoto":
            require_binary(block)
        return int(block.shape[0])

    def compiled(self, few: Block, rows: Block) -> tuple[Array, Array, tuple[int, int]] | None:
        """Return both blocks and the formula as `pair_distances` takes them, if it does."""
        if isinstance(few, Bits) and isinstance(rows, Bits) and self.name in OF_BITS:
            return as_words(few), as_words(rows), (OF_BITS.index(self.name), rows.n_bits)
        if sparse.issparse(rows) or self.name not in (*OF_NUMBERS, "cosine"):
            return None
        ours, theirs = (coordinates(block, self.name) for block in (_plain(few), rows))
        kind = SQUARES if self.name == "cosine" else OF_BITS.index(self.name)
        return ours, theirs, (kind, theirs.shape[1])

    def paired(self, few: Block, whose: Array, rows: Block, which: Array) -> Array:
        """Return the distance between `few[whose[n]]` and `rows[which[n]]`, for each n."""
        if self.name in OF_NUMBERS and _is_floats(few, "d") and _is_floats(rows, "fd"):
            return self._paired(few, whose, rows, which)  # where they lie
        found, width = np.empty(len(which)), rows.shape[1]
        if self.name in OF_BITS and not isinstance(few, np.ndarray) and type(few) is type(rows):
            width = sum(
                a.nbytes // 8 // side.shape[0] for side in (few, rows) for a in arrays_of(side)
            )
        for start in range(0, len(found), step := max(1, _COPIED_VALUES // max(width, 4))):
            part = slice(start, start + step)
            (ours, a), (theirs, b) = (_picked(n[part]) for n in (whose, which))
            found[part] = self._paired(few[ours], a, rows[theirs], b)
        return found

    def across(self, few: Block, rows: Block) -> Array:
        """Return the distances, (len(few), len(rows)), between all pairs."""
        few = in_form(form_of(rows), few)
        if isinstance(rows, np.ndarray) and not self.function and self.name not in OF_BITS:
            return pairwise(self.name, None, few, rows)
        which, whose = np.indices((rows.shape[0], few.shape[0])).reshape(2, -1)
        return self.paired(few, whose, rows, which).reshape(rows.shape[0], -1).T

    def _paired(self, few: Block, whose: Array, rows: Block, which: Array) -> Array:
        if sparse.issparse(rows) and self.name in OF_BITS:
            return np.asarray(_of_sparse(in_form("sparse", few)[whose], rows[which], self.name))
        if self.name == "tanimoto":
            few, rows = pack_if_binary(few), pack_if_binary(rows)
        if given := self.compiled(few, rows):
            whose, which = (frozen(np.ascontiguousarray(n, np.int64)) for n in (whose, which))
            return np.asarray(of_pairs(given[0], whose, given[1], which, given[2]))
        ours, theirs = _plain(few), _plain(rows)
        if self.function:
            function = self.function.function
            values = [function(ours[a], theirs[b]) for a, b in zip(whose, which, strict=True)]
            return require_distances(np.array(values, np.float64), self.name, self.function)
        found = np.empty(len(which))
        for own in np.unique(whose):
            pairs = whose == own
            found[pairs] = pairwise(self.name, None, ours[own, None], theirs[which[pairs]])[0]
        return found


def _is_floats(block: Block, kinds: str) -> bool:
    return isinstance(block, np.ndarray) and block.dtype.char in kinds and block.flags.c_contiguous


def _picked(numbers: Array) -> tuple[Any, Array]:
    """Return an index of the rows that are needed, each once, and their places among those."""
    low, high = numbers.min(), numbers.max() + 1
    if high - low <= len(numbers):
        return slice(low, high), numbers - low
    return np.unique(numbers, return_inverse=True)


def _of_sparse(left: Any, right: Any, name: str) -> Any:
    a, b = left.astype(np.float64), right.astype(np.float64)
    if name == "cosine":
        lengths = np.sqrt([a.power(2).sum(axis=1), b.power(2).sum(axis=1)])
        scales = [sparse.diags_array(1 / np.where(one > 0, one, 1)) for one in lengths]
        apart = (scales[0] @ a - scales[1] @ b).power(2).sum(axis=1) / 2
        return np.where((lengths > 0).sum(axis=0) == 1, 1, apart)
    gaps = abs(a - b)
    if name == "hamming":
        return (gaps != 0).sum(axis=1) / a.shape[1]
    if name == "tanimoto":
        return gaps.sum(axis=1) / np.maximum(a.maximum(b).sum(axis=1), 1)
    if name == "chebyshev":
        return gaps.max(axis=1).toarray().ravel()
    sums = (gaps if name == "manhattan" else gaps.power(2)).sum(axis=1)
    return np.sqrt(sums) if name == "euclidean" else sums


def _plain(block: Block) -> Array:
    rows = to_dense(block)
    return rows[:, 0] if is_objects(rows) else np.asarray(rows, np.float64)


def coordinates(block: Block, metric: str) -> np.ndarray:
    """Return rows as these kernels take them: floats, which are not copied without need."""
    rows = to_dense(block)
    if metric == "cosine":
        return frozen(directions(np.ascontiguousarray(rows, np.float64)))
    return frozen(np.ascontiguousarray(rows, np.float32 if rows.dtype == "f4" else np.float64))


def as_words(rows: Bits) -> np.ndarray:
    spare = -rows.packed.shape[1] % 8
    packed = np.pad(rows.packed, ((0, 0), (0, spare))) if spare else rows.packed
    return frozen(np.ascontiguousarray(packed).view(np.uint64))
