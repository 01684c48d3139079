"""Appending to and reading the arrays of `stores.create_array`, a chunk file at a time.

Zarr's own calls cost a millisecond each, share one event loop and turn text into Python objects.
The files are the same either way, so any Zarr library reads them.
"""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numcodecs import VLenUTF8, blosc

from salsa_dr.storage import paths, stores
from salsa_dr.storage.cells import narrowest_type, text_bytes
from salsa_dr.storage.chunk_files import checksum_of, chunk_path, read_checked, write_checked

CHUNK_ROWS = 16_384
TEXT = "string"


def encode_text(text: pa.Array) -> np.ndarray:
    """Return Zarr's "vlen-utf8" bytes: the count, then each cell behind its length."""
    lengths = pc.binary_length(text).to_numpy().astype("<u4")
    prefixes = pa.Array.from_buffers(pa.binary(4), len(text), [None, pa.py_buffer(lengths)])
    cells = pc.binary_join_element_wise(prefixes.cast(pa.binary()), text.cast(pa.binary()), b"")
    return np.frombuffer(len(text).to_bytes(4, "little") + text_bytes(cells), np.uint8)


def decode_text(data: np.ndarray | bytes) -> pa.Array:
    return pa.array(VLenUTF8().decode(data), pa.string())


def _join(pieces: list[np.ndarray | pa.Array]) -> np.ndarray | pa.Array:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else pa.concat_arrays(pieces)


def digest_of(checksums: bytes) -> str:
    """Return a hash of an array, from the checksums of its chunks end to end."""
    digest = ""
    for start in range(0, len(checksums), 4):
        digest = hashlib.sha256(digest.encode() + checksums[start : start + 4]).hexdigest()
    return digest


class Appender:
    """Builds an array whose length is known only at the end. `dtype` is NumPy's name, or `TEXT`.

    Set `cell_type` to "integer" to have it widened to a type that holds all the text written.
    Without a `path`, nothing is written: the array is kept in memory, and `values` gives it.
    Several may write one array side by side, each from a `start` at which a chunk begins.
    """

    def __init__(
        self,
        path: str | None,
        dtype: str,
        width: int | None = None,
        chunk_rows: int = CHUNK_ROWS,
        start: int = 0,
    ) -> None:
        self.path, self.dtype, self.width, self.chunk_rows = path, dtype, width, chunk_rows
        self.length = start
        self.checksums = bytearray()  # of the chunks so far
        self.files: list[str] = []
        self.cell_type = "text"
        self._pending: list[np.ndarray | pa.Array] = []  # what is in no chunk yet
        self._kept: list[np.ndarray | pa.Array] = []
        self._compress = not dtype.startswith("float")  # measured values hardly shrink

    def append(self, values: np.ndarray | pa.Array) -> None:
        if self.path is None:
            self._kept.append(values)
        start = 0
        while start < len(values):
            piece = values[start : start + self.chunk_rows - self.length % self.chunk_rows]
            self._pending.append(piece)
            self.length += len(piece)
            start += len(piece)
            if self.length % self.chunk_rows == 0:
                self._write()

    def values(self) -> np.ndarray | pa.Array:
        """Return the whole of an array that is kept in memory."""
        whole = _join(self._kept)
        self._kept = [whole if self.dtype == TEXT else np.ascontiguousarray(whole, self.dtype)]
        return self._kept[0]

    def close(self) -> None:
        """Write the last chunk."""
        if self._pending:
            spare = -self.length % self.chunk_rows if self.length > self.chunk_rows else 0
            if self.dtype == TEXT:  # zeros leave `cell_type` as it is
                self._pending.append(pa.repeat("0", spare))
            else:
                self._pending.append(np.zeros((spare, *self._row_shape), self.dtype))
            self._write()

    def finish(self, described: dict[tuple, bytes]) -> None:
        """Write the last chunk and the metadata, which `described` keeps for arrays alike."""
        self.close()
        if self.path is None:
            return
        shape = (self.length, *self._row_shape)
        dtype = str if self.dtype == TEXT else self.dtype
        layout = shape, dtype, self.chunk_rows, self._compress
        if layout in described:
            paths.write_bytes(f"{self.path}/zarr.json", described[layout])
        else:
            described[layout] = stores.create_array(self.path, *layout)

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return () if self.width is None else (self.width,)

    def _encoded(self) -> list[np.ndarray]:
        """Return the pending chunk's bytes, in pieces where that saves a copy."""
        if self.dtype == TEXT:
            text = _join(self._pending)
            self.cell_type = narrowest_type(text, self.cell_type)
            data = encode_text(text)
        elif self._compress:
            data = np.ascontiguousarray(_join(self._pending), self.dtype)
        else:
            return [np.asarray(piece, self.dtype) for piece in self._pending]
        return [np.frombuffer(blosc.compress(data, b"lz4", 3, blosc.SHUFFLE), np.uint8)]

    def _write(self) -> None:
        if self.path is None:
            checksum = checksum_of(*self._encoded())
        else:
            index = (self.length - 1) // self.chunk_rows
            file = chunk_path(self.path, index, 1 + len(self._row_shape))
            checksum = write_checked(file, *self._encoded())
            self.files.append(file)
        self.checksums += checksum
        self._pending = []


class ChunkedArray:
    """Reads ranges of rows. A chunk that is missing or damaged is an error that names it."""

    def __init__(self, path: str) -> None:
        self.path = path

    @cached_property
    def _metadata(self) -> dict[str, Any]:
        return stores.read_metadata(self.path)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._metadata["shape"])

    @property
    def dtype(self) -> str:
        return str(self._metadata["data_type"])

    @property
    def chunk_rows(self) -> int:
        return int(self._metadata["chunk_grid"]["configuration"]["chunk_shape"][0])

    def read(self, start: int, stop: int) -> Any:
        """Return a NumPy array, or an Arrow array of text."""
        pieces = list(self._pieces(start, min(stop, self.shape[0])))
        if pieces:
            return _join(pieces)
        if self.dtype == TEXT:
            return pa.array([], pa.string())
        return np.empty((0, *self.shape[1:]), self.dtype)

    def _pieces(self, start: int, stop: int) -> Iterator[np.ndarray | pa.Array]:
        size = self.chunk_rows
        for index in range(start // size, -(-stop // size)) if start < stop else ():
            first = index * size
            piece = self._chunk(index)[max(0, start - first) : stop - first]
            # A small view would keep its whole chunk in memory.
            yield piece.copy() if self.dtype != TEXT and 2 * len(piece) < size else piece

    def _chunk(self, index: int) -> np.ndarray | pa.Array:
        data = read_checked(chunk_path(self.path, index, len(self.shape)))
        compressed = any(codec["name"] == "blosc" for codec in self._metadata["codecs"])
        if self.dtype == TEXT:
            return decode_text(blosc.decompress(data) if compressed else data)
        shape = (self.chunk_rows, *self.shape[1:])
        if not compressed:
            return data.view(self.dtype).reshape(shape)
        values = np.empty(shape, self.dtype)
        blosc.decompress(data, values)
        return values
