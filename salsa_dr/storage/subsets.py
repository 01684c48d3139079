"""Sources made from others: some of the rows, or something computed from each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from salsa_dr.storage.records import read_chosen
from salsa_dr.storage.rows import Block, MemorySource, RowSource


def subset(source: RowSource, rows: np.ndarray | None) -> RowSource:
    """Return the `rows` of a source, which are sorted and distinct. None stands for all."""
    if rows is None or len(rows) == len(source):
        return source
    if isinstance(source, DerivedRows):
        return replace(source, views=[(subset(one, rows), f) for one, f in source.views])
    return Subset(source, rows)


class Subset(RowSource):
    """Reads only the chunks that hold its rows."""

    def __init__(self, source: RowSource, rows: np.ndarray, chunk_rows: int = 1) -> None:
        self.source, self.rows, self.chunk_rows = source, rows, chunk_rows
        self._draw_from(source, len(rows))

    def read(self, start: int, stop: int) -> Block:
        return read_chosen(self.source, self.rows[start:stop])

    def part(self, start: int, stop: int) -> RowSource:
        if self.in_memory:
            return MemorySource(self.read(start, stop), self.features)
        return Subset(self.source, self.rows[start:stop])


@dataclass(eq=False)
class DerivedRows(RowSource):
    """Dense rows of `width` columns, computed as they are read.

    Each view is a source of the same rows and a `function(block, first_row)`; their results stand
    side by side. Give the source's `chunk_rows` if so many results are cheap to hold.
    """

    views: Sequence[tuple[RowSource, Callable[[Block, int], np.ndarray]]]
    width: int
    chunk_rows: int = 1
    first_row: int = 0

    def __post_init__(self) -> None:
        self.form, self.row_bytes = "dense", 8 * self.width
        self.shape = (len(self.views[0][0]), self.width)
        self.in_memory = any(source.in_memory for source, _ in self.views)

    def read(self, start: int, stop: int) -> Block:
        parts = [
            derive(rows.read(start, stop), self.first_row + start) for rows, derive in self.views
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def part(self, start: int, stop: int) -> RowSource:
        views = [(source.part(start, stop), function) for source, function in self.views]
        return replace(self, views=views, first_row=self.first_row + start)
