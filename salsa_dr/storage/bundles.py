"""Work files of JSON, arrays and text, which one process leaves for another or for a later run."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numcodecs import blosc

from salsa_dr.errors import StoreError
from salsa_dr.storage import paths
from salsa_dr.storage.chunk_files import read_checked, write_checked

MOST_HELD_BYTES = 2**23
_TEXT = "text"
_WORD = 8  # bytes: each array starts at a multiple, and so is aligned


@dataclass
class Bundle:
    """Some JSON, named arrays, and named columns of text that are all of one length."""

    about: Any
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    text: dict[str, pa.Array] = field(default_factory=dict)
    compress: bool = False

    @property
    def nbytes(self) -> int:
        return sum(one.nbytes for one in (*self.arrays.values(), *self.text.values()))


class Bundles:
    """Bundles by name, in a `folder`; without one, in this process's memory.

    A small job is sooner done again than saved, so the first few megabytes are only held until
    `spill` is called, as it must be before another process is to see them.
    """

    def __init__(self, folder: str | None) -> None:
        self.folder = folder
        self._held: dict[str, Bundle] = {}
        self._room = math.inf if folder is None else MOST_HELD_BYTES

    def save(self, name: str, bundle: Bundle) -> None:
        if self._room > 0 and (size := bundle.nbytes) < self._room:
            self._held[name], self._room = bundle, self._room - size
        else:
            self.spill()
            write_checked(f"{self.folder}/{name}", *_encode(bundle))

    def spill(self) -> None:
        """Write what is held, and hold nothing from now on."""
        self._room = 0
        for name, bundle in list(self._held.items()):
            write_checked(f"{self.folder}/{name}", *_encode(bundle))
            del self._held[name]

    def load(self, name: str) -> Bundle | None:
        """Return None for a bundle that was never saved, or that a crash has damaged."""
        if (held := self._held.get(name)) or self.folder is None:
            return held
        with suppress(StoreError):
            return _decode(read_checked(f"{self.folder}/{name}"))
        return None

    def remove(self, name: str) -> None:
        if not self._held.pop(name, None) and self.folder:
            paths.remove(f"{self.folder}/{name}")


def _encode(bundle: Bundle) -> list[np.ndarray]:
    """Return the header's length, the header, and the arrays' bytes. The text is one more array."""
    arrays = dict(bundle.arrays)
    if bundle.text:
        table, sink = pa.record_batch(bundle.text), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_batch(table)
        arrays[_TEXT] = np.frombuffer(sink.getvalue(), np.uint8)
    pieces, listed = [], {}
    for name, array in arrays.items():
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        if bundle.compress:
            data = np.frombuffer(blosc.compress(data, b"lz4", 3, blosc.NOSHUFFLE), np.uint8)
        listed[name] = array.dtype.str, array.shape, len(data)
        pieces += [data, np.zeros(-len(data) % _WORD, np.uint8)]
    header = json.dumps([bundle.about, listed, bundle.compress]).encode()
    header += b" " * (-len(header) % _WORD)
    return [np.array([len(header)], "<u8"), np.frombuffer(header, np.uint8), *pieces]


def _decode(data: np.ndarray) -> Bundle:
    start = _WORD + int(data[:_WORD].view("<u8")[0])
    about, listed, is_compressed = json.loads(data[_WORD:start].tobytes())
    bundle = Bundle(about)
    for name, (dtype, shape, size) in listed.items():
        stored = data[start : start + size]
        values = np.frombuffer(blosc.decompress(stored) if is_compressed else stored, dtype)
        bundle.arrays[name] = values.reshape(shape)
        start += size + -size % _WORD
    if _TEXT in bundle.arrays:
        table = pa.ipc.open_stream(pa.py_buffer(bundle.arrays.pop(_TEXT))).read_next_batch()
        bundle.text = dict(zip(table.column_names, table.columns, strict=True))
    return bundle
