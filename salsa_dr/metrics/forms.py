"""Blocks of rows in the forms that the metrics' kernels take.

Objects, such as strings, are held in blocks of one column.
"""

import numpy as np
from scipy import sparse

from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.packing import pack_if_binary
from salsa_dr.storage.rows import Bits, Block, Form, to_dense

_CACHED_VALUES = 1 << 15


def is_objects(block: Block) -> bool:
    return isinstance(block, np.ndarray) and block.dtype == object


def in_form(form: Form, block: Block) -> Block:
    """Return `block` in the form that is quickest to compare with rows of `form`."""
    if is_objects(block):
        return block
    if form == "sparse":
        return as_sparse(block)
    if form == "bits" and isinstance(block := pack_if_binary(block), Bits):
        return block
    return np.ascontiguousarray(to_dense(block), np.float64)


def as_sparse(block: Block) -> sparse.csr_array:
    """Return sparse rows of float64, which are not copied without need."""
    return sparse.csr_array(to_dense(block) if isinstance(block, Bits) else block, dtype=np.float64)


def as_words(rows: Bits) -> np.ndarray:
    """Return packed rows as 64-bit words."""
    spare = -rows.packed.shape[1] % 8
    packed = np.pad(rows.packed, ((0, 0), (0, spare))) if spare else rows.packed
    return frozen(np.ascontiguousarray(packed).view(np.uint64))


def coordinates(block: Block, metric_name: str) -> np.ndarray:
    """Return rows as dense floats, which are not copied without need; for cosines, `directions`."""
    rows = to_dense(block)
    if metric_name == "cosine":
        points = np.empty((len(rows), rows.shape[1] + 1))
        size = max(1, _CACHED_VALUES // points.shape[1])
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            points[part] = directions(np.ascontiguousarray(rows[part], np.float64))
        return frozen(points)
    return frozen(np.ascontiguousarray(rows, np.float32 if rows.dtype == "f4" else np.float64))


def directions(rows: np.ndarray) -> np.ndarray:
    """Return points whose squared distances are the cosine distances of float64 rows.

    Rows of zeros have a direction of their own, in one more column.
    """
    rows = np.column_stack([rows, ~rows.any(axis=1)])
    rows /= np.abs(rows).max(axis=1, keepdims=True)
    rows /= np.sqrt(2 * np.square(rows).sum(axis=1, keepdims=True))
    return rows
