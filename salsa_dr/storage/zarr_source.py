"""Rows of a Zarr array that another tool wrote, read where they lie."""

import zlib

import numpy as np
import zarr
from zarr.storage import LocalStore, MemoryStore

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage.rows import Bits, Block, RowSource


class ZarrCells:
    """A Zarr array that means the same on every worker, or says that it does not.

    Zarr takes a chunk that it cannot find for one of zeros. So would it take them all, on a worker
    that runs in another folder or does not share the file system.
    """

    def __init__(self, array: zarr.Array) -> None:
        store, self._folder = array.store, None
        if isinstance(store, LocalStore):
            self._folder = store.root.absolute() / array.path
            if not store.root.is_absolute():
                array = zarr.open_array(LocalStore(self._folder, read_only=True), mode="r")
        self._array, self.in_memory = array, isinstance(store, MemoryStore)

    def __getitem__(self, window: slice | tuple[slice, slice]) -> np.ndarray:
        if self._folder and not self._folder.is_dir():
            raise StoreError(
                f"{self._folder} is gone, or a worker cannot see it. Keep it on a file system that "
                "all workers share."
            )
        try:
            return np.asarray(self._array[window])
        except (RuntimeError, ValueError, EOFError, zlib.error) as error:
            raise InputError(
                f"{self._array.store_path} cannot be decoded: {error}. Is a chunk damaged?"
            ) from error


class ZarrSource(RowSource):
    """A 2-D Zarr array, of format 2 or 3. Its absent chunks hold its fill value, as Zarr says."""

    def __init__(self, array: zarr.Array) -> None:
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"A Zarr array must hold numbers in rows and columns, not {array.dtype} of shape "
                f"{array.shape}."
            )
        n_rows, width = array.shape
        self._cells = ZarrCells(array)
        self.shape, self.chunk_rows = (n_rows, width), array.chunks[0]
        self.form = "bits" if array.dtype == bool else "dense"
        self.row_bytes = -(-width // 8) if self.form == "bits" else width * array.dtype.itemsize
        self.in_memory = self._cells.in_memory

    def read(self, start: int, stop: int) -> Block:
        rows = self._cells[start:stop]
        if self.form == "bits":
            return Bits(np.packbits(rows, axis=1), self.shape[1])
        return np.asarray(rows, rows.dtype.newbyteorder("="))
