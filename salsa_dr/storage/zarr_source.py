"""Rows of a Zarr array that another tool wrote, read where they lie."""

from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.storage.rows import Bits, Block, RowSource


class ZarrSource(RowSource):
    """A 2-D Zarr array, of format 2 or 3. Its absent chunks hold its fill value, as Zarr says."""

    def __init__(self, array: Any) -> None:
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"A Zarr array must hold numbers in rows and columns, not {array.dtype} of shape "
                f"{array.shape}."
            )
        self.array, self.shape, self.chunk_rows = array, array.shape, array.chunks[0]
        self.form = "bits" if array.dtype == bool else "dense"
        width = array.shape[1]
        self.row_bytes = -(-width // 8) if self.form == "bits" else width * array.dtype.itemsize
        self.in_memory = type(array.store).__name__ == "MemoryStore"

    def read(self, start: int, stop: int) -> Block:
        try:
            rows = self.array[start:stop]
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"Rows {start:,} to {stop:,} of {self.array.store_path} cannot be decoded: "
                f"{error}. Is a chunk damaged?"
            ) from error
        if self.form == "bits":
            return Bits(np.packbits(rows, axis=1), self.shape[1])
        return np.asarray(rows, rows.dtype.newbyteorder("="))
