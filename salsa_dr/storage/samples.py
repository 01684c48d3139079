"""A random sample of a source's rows, which is itself a source."""

from copy import copy

import numpy as np

from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack

_READ_BYTES = 8 << 20


class Sample(RowSource):
    """One random row from each of `size` equal stretches of the source, in their order.

    So sorted data is covered evenly. Each draw depends on its position and the seed alone, and
    any worker can read any part of the sample without the rest.
    """

    def __init__(self, source: RowSource, size: int, seed: int) -> None:
        self.shape = (size, source.shape[1])
        self.form, self.row_bytes, self.features = source.form, source.row_bytes, source.features
        self.in_memory = source.in_memory
        self._source, self._of, self._seed = source, (size, len(source)), seed
        self._first, self._first_row = 0, 0  # of a part, in the whole sample and the whole source

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Return the numbers, in the whole source, of the sample's rows `start` to `stop`."""
        size, n_rows = self._of
        draws = np.arange(self._first + start, self._first + stop + 1)
        edges = draws * (n_rows // size) + draws * (n_rows % size) // size
        mixed = draws[:-1].astype(np.uint64) + np.uint64((self._seed << 32) % 2**64)
        for _ in range(3):  # multiply by 2**64 over the golden ratio, and fold the high bits down
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return edges[:-1] + (mixed >> np.uint64(1)).astype(np.int64) % np.diff(edges)

    def read(self, start: int, stop: int) -> Block:
        rows, source = self.rows(start, stop) - self._first_row, self._source
        if isinstance(source, MemorySource):
            return source.block[rows]
        stretch = source.chunk_rows * max(1, _READ_BYTES // source.row_bytes // source.chunk_rows)
        groups = np.split(rows, np.flatnonzero(np.diff((rows + self._first_row) // stretch)) + 1)
        return stack([source.read(int(g[0]), int(g[-1]) + 1)[g - g[0]] for g in groups])

    def part(self, start: int, stop: int) -> RowSource:
        if self.in_memory:
            return MemorySource(self.read(start, stop), self.features)
        part = copy(self)
        part.shape, part._first = (stop - start, self.shape[1]), self._first + start
        if start < stop:
            low, high = int(self.rows(start, start + 1)[0]), int(self.rows(stop - 1, stop)[0])
            low -= min(low % self._source.chunk_rows, low - self._first_row)
            part._source = self._source.part(low - self._first_row, high + 1 - self._first_row)
            part._first_row = low
        return part
