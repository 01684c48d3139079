"""Telling rows of zeros and ones from other numbers, and packing them."""

import numpy as np

from salsa_dr.storage.rows import Bits, Block, to_dense

# Beyond this width, binary rows are smaller in sparse form than packed.
_WIDEST_SPARSE = 16_384


def pack_if_binary(block: Block) -> Block:
    """Return the block as `Bits` if it holds only 0 and 1, and unchanged otherwise."""
    if isinstance(block, Bits):
        return block
    n_rows, width = block.shape
    if not isinstance(block, np.ndarray) and width > _WIDEST_SPARSE:
        return block
    if not _is_binary(to_dense(block[:1])):
        return block
    packed = np.empty((n_rows, -(-width // 8)), np.uint8)
    step = max(1, 2**18 // max(1, width))
    for start in range(0, n_rows, step):
        rows = to_dense(block[start : start + step])
        if not _is_binary(rows):
            return block
        packed[start : start + step] = np.packbits(rows != 0, axis=1)
    return Bits(packed, width)


def _is_binary(values: np.ndarray) -> bool:
    return values.dtype == bool or np.count_nonzero(values == 1) == np.count_nonzero(values)
