"""Counting the rows that repeat an earlier row's SMILES string, id or fingerprint.

Values are compared by 64-bit hashes. Beyond `MOST_EXACT_ROWS`, repeats within a chunk are still
all counted, and those between chunks are estimated from the smallest hashes.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.storage.cells import text_bytes
from salsa_dr.storage.chunks import CHUNK_ROWS

MOST_EXACT_ROWS = 5_000_000

_ODD = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = np.uint64(1)
_WORD = 8
_BYTE_MASKS = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], np.uint64)


def sampling_step(n_rows: int) -> int:
    """Return the number of values of which one is followed across chunks."""
    return -(-n_rows // MOST_EXACT_ROWS)


@dataclass
class RepeatCounter:
    """Counts the repeats within each chunk, and keeps one in `step` of its distinct hashes."""

    step: int
    within: int = 0
    _samples: list[np.ndarray] = field(default_factory=list)
    _pending: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def add(self, values: np.ndarray | pa.Array) -> None:
        """Take the next rows of packed bits, or cells of text. Empty cells repeat nothing."""
        hashes = hash_rows(values) if isinstance(values, np.ndarray) else hash_text(values)
        self._pending = np.concatenate([self._pending, hashes])
        while len(self._pending) >= CHUNK_ROWS:
            self._end_chunk()

    def merge(self, within: int, sample: np.ndarray) -> None:
        """Take what another counter found."""
        self.within += within
        self._samples.append(sample)

    def sample(self) -> np.ndarray:
        """Count the last chunk, and return the hashes that were kept."""
        self._end_chunk()
        return np.concatenate(self._samples)

    def total(self) -> int:
        sample = self.sample()
        sample.sort()
        return self.within + self.step * int(np.count_nonzero(sample[1:] == sample[:-1]))

    def _end_chunk(self) -> None:
        hashes, self._pending = np.split(self._pending, [CHUNK_ROWS])
        hashes = np.sort(hashes[hashes != _EMPTY])
        repeated = np.flatnonzero(hashes[1:] == hashes[:-1])
        distinct = np.delete(hashes, repeated)
        self.merge(len(repeated), distinct[distinct <= np.uint64((2**64 - 1) // self.step)])


def hash_rows(packed: np.ndarray) -> np.ndarray:
    """Hash each row of bytes, as a sum of its 32-bit words times fixed 64-bit numbers."""
    spare = -packed.shape[1] % 4
    padded = np.pad(packed, [(0, 0), (0, spare)]) if spare else np.ascontiguousarray(packed)
    words = padded.view("<u4")
    factors = _mixed(np.arange(1, words.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return _mixed(np.einsum("ij,j->i", words, factors))


def hash_text(text: pa.Array) -> np.ndarray:
    """Hash each cell, eight bytes at a time."""
    all_lengths = pc.binary_length(text).to_numpy().astype(np.int64)
    hashes, is_filled = np.full(len(text), _EMPTY), all_lengths > 0
    if not len(lengths := all_lengths[is_filled]):
        return hashes
    data = b"".join([text_bytes(text), bytes(_WORD)])
    word_at = np.ndarray(len(data) - _WORD, "<u8", data, strides=(1,))
    counts = -(-lengths // _WORD)
    firsts = np.cumsum(counts) - counts
    places = np.arange(counts.sum()) - np.repeat(firsts, counts)  # of each word within its cell
    words = word_at[np.repeat(np.cumsum(lengths) - lengths, counts) + _WORD * places]
    words[firsts + counts - 1] &= _BYTE_MASKS[lengths - _WORD * (counts - 1)]
    factors = _mixed(np.arange(1, counts.max() + 1, dtype=np.uint64)) | np.uint64(1)
    hashes[is_filled] = _mixed(np.add.reduceat(_mixed(words) * factors[places], firsts))
    return hashes


def _mixed(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit numbers one to one."""
    for _ in range(2):
        values = values * _ODD
        values ^= values >> np.uint64(32)
    return values
