"""Hashes that tell some rows from others: of all of them, or quickly of a few."""

import hashlib

import numpy as np

from salsa_dr.execution.executor import Executor
from salsa_dr.storage.rows import Block, RowSource, arrays_of, to_dense


def stamp_of(source: RowSource) -> str:
    """Return a hash of the shape and of evenly spaced rows, or of the first where reading costs."""
    n_rows, width = source.shape
    count = min(n_rows, 128, max(4, 2**17 // width))
    rows = np.linspace(0, n_rows - 1, count).astype(int).tolist()
    spans = [(row, row + 1) for row in rows] if source.in_memory else [(0, count)]
    values = np.concatenate([to_dense(source.read(*span)) for span in spans])
    values = values if values.dtype == object else values.astype(np.float64)
    return f"{n_rows} x {width}: {hashlib.sha256(_bytes_of(values)).hexdigest()}"


def _bytes_of(array: np.ndarray) -> bytes | memoryview:
    is_objects = array.dtype == object
    return repr(array.tolist()).encode() if is_objects else np.ascontiguousarray(array).data


def content_of(source: RowSource, executor: Executor) -> object:
    """Return JSON that changes with the rows: their store's hash, or else one pass's."""
    if (identity := getattr(source, "identity", None)) is not None:
        return identity
    if not len(source):
        return 0
    with executor.load(source, keep=False) as rows:
        return executor.map_reduce(_hash_block, rows)


def _hash_block(block: Block, first_row: int) -> int:
    digest = hashlib.sha256(f"{first_row}".encode())
    for array in arrays_of(block):
        digest.update(array.dtype.str.encode())
        digest.update(_bytes_of(array))
    return int.from_bytes(digest.digest()[:16], "little")
