"""Telling rows of zeros and ones from other numbers, and packing them."""

import numpy as np
from scipy import sparse

from salsa_dr.storage.rows import Bits, Block

# Beyond this width, binary rows are smaller in sparse form than packed.
_WIDEST_SPARSE = 16_384


def pack_if_binary(block: Block) -> Block:
    """Return the block as `Bits` if it holds only 0 and 1, and unchanged otherwise."""
    if isinstance(block, Bits):
        return block
    n_rows, width = block.shape
    if not isinstance(block, np.ndarray) and width > _WIDEST_SPARSE:
        return block
    if not isinstance(block, np.ndarray) and not block.has_canonical_format:
        summed = block.copy()
        summed.sum_duplicates()
        bits = pack_if_binary(summed)
        return bits if isinstance(bits, Bits) else block
    if _ones(block[:1]) is None:
        return block
    packed = np.empty((n_rows, -(-width // 8)), np.uint8)
    step = max(1, (2**17 if isinstance(block, np.ndarray) else 2**21) // max(1, width))
    for start in range(0, n_rows, step):
        if (ones := _ones(block[start : start + step])) is None:
            return block
        packed[start : start + step] = np.packbits(ones, axis=1)
    return Bits(packed, width)


def _ones(rows: np.ndarray | sparse.csr_array) -> np.ndarray | None:
    """Return an array of bytes that marks the ones, or None if there is a value besides 0 and 1."""
    if not isinstance(rows, np.ndarray):
        if (ones := _ones(rows.data)) is None:
            return None
        return type(rows)((ones, rows.indices, rows.indptr), rows.shape).toarray()
    if rows.dtype in (bool, np.uint8):
        return rows if rows.dtype == bool or rows.max(initial=0) <= 1 else None
    ones = rows == 1
    return ones if np.count_nonzero(ones) + np.count_nonzero(rows == 0) == rows.size else None
