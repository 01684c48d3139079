"""A random sample of a source's rows, which is itself a source."""

from copy import copy

import numpy as np

from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Block, MemorySource, RowSource


class Sample(RowSource):
    """One random row from each of `size` equal stretches of the source, in their order.

    So sorted data is covered evenly. Each draw depends on its position and the seed alone, and
    any worker can read any part of the sample without the rest.
    """

    def __init__(self, source: RowSource, size: int, seed: int) -> None:
        self._draw_from(source, size)
        self._source, self._seed = source, seed
        self._whole_sizes = size, len(source)
        self._first = 0  # where a part starts in the whole sample
        self._first_row = 0  # where its source starts in the whole source

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Return the numbers, in the whole source, of the sample's rows `start` to `stop`."""
        size, n_rows = self._whole_sizes
        draws = np.arange(self._first + start, self._first + stop + 1)
        edges = draws * (n_rows // size) + draws * (n_rows % size) // size
        mixed = draws[:-1].astype(np.uint64) + np.uint64((self._seed << 32) % 2**64)
        for _ in range(3):  # multiply by 2**64 over the golden ratio, and fold the high bits down
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        return edges[:-1] + (mixed >> np.uint64(1)).astype(np.int64) % np.diff(edges)

    def read(self, start: int, stop: int) -> Block:
        return read_chosen(self._source, self.rows(start, stop) - self._first_row)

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
