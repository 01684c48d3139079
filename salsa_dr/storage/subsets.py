"""Sources made from others: some of the rows, or something computed from each."""

from collections.abc import Callable

import numpy as np

from salsa_dr.storage.records import by_chunk
from salsa_dr.storage.rows import Block, MemorySource, RowSource, stack

_READ_BYTES = 2 << 20


def subset(source: RowSource, rows: np.ndarray | None) -> RowSource:
    """Return the `rows` of a source, which are sorted and distinct. None stands for all."""
    if rows is None or len(rows) == len(source):
        return source
    if isinstance(source, Derived):
        return Derived(subset(source.source, rows), source.function, source.shape[1])
    return Subset(source, rows)


class Subset(RowSource):
    """Reads only the chunks that hold its rows."""

    def __init__(self, source: RowSource, rows: np.ndarray) -> None:
        self.source, self.rows, self.shape = source, rows, (len(rows), source.shape[1])
        self.form, self.row_bytes, self.features = source.form, source.row_bytes, source.features
        self.in_memory = source.in_memory

    def read(self, start: int, stop: int) -> Block:
        rows, source = self.rows[start:stop], self.source
        if isinstance(source, MemorySource):
            return source.block[rows]
        stretch = source.chunk_rows * max(1, _READ_BYTES // source.row_bytes // source.chunk_rows)
        blocks = [source.read(a, b)[inside] for a, b, inside in by_chunk(rows, stretch)]
        return stack(blocks or [source.read(0, 1)[:0]])

    def part(self, start: int, stop: int) -> RowSource:
        if self.in_memory:
            return MemorySource(self.read(start, stop), self.features)
        return Subset(self.source, self.rows[start:stop])


class Derived(RowSource):
    """Dense rows of `width` columns, which `function(block, first_row)` computes on reading."""

    form = "dense"

    def __init__(self, source: RowSource, function: Callable[..., np.ndarray], width: int) -> None:
        self.source, self.function, self.shape = source, function, (len(source), width)
        self.row_bytes, self.chunk_rows, self.in_memory = (
            8 * width,
            source.chunk_rows,
            source.in_memory,
        )

    def read(self, start: int, stop: int) -> Block:
        return self.function(self.source.read(start, stop), start)

    def part(self, start: int, stop: int) -> RowSource:
        return Derived(self.source.part(start, stop), self.function, self.shape[1])
