"""Every stretch of some length in long series, as rows; and rows brought to one scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from salsa_dr.storage.rows import Block, RowSource, to_dense


def standardised(block: Block) -> np.ndarray:
    """Return each row with a mean of 0 and a variance of 1. A constant row becomes zeros."""
    rows = np.array(to_dense(block), np.float64, order="C")
    rows -= rows[:, :1].copy()
    rows -= rows.mean(axis=1, keepdims=True)
    spreads = np.sqrt(np.square(rows).mean(axis=1, keepdims=True))
    return np.divide(rows, spreads, out=rows, where=spreads > 0)


class Windows(RowSource):
    """The windows of the rows of `series`, one row after another. Only reading copies them."""

    form, in_memory = "dense", True

    def __init__(self, series: np.ndarray, window: int, normalize: bool) -> None:
        self.values, self.normalize = series.ravel(), normalize
        self.shape = len(series) * (series.shape[1] - window + 1), window
        self.row_bytes = 8 * window
        self._each, self._first_row, self._first_value = series.shape[1] - window + 1, 0, 0

    def starts(self, rows: np.ndarray) -> np.ndarray:
        """Return where windows start, among all the series' values laid end to end."""
        rows = rows + self._first_row
        return np.asarray(rows + rows // self._each * (self.shape[1] - 1))

    def take(self, rows: np.ndarray) -> np.ndarray:
        every = sliding_window_view(self.values, self.shape[1])
        taken = every[self.starts(rows) - self._first_value]
        return standardised(taken) if self.normalize else taken

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        first, last = self.starts(np.array([start, stop])) - self._first_value
        part = object.__new__(Windows)
        vars(part).update(vars(self), shape=(stop - start, self.shape[1]))
        part.values = self.values[first : last + self.shape[1]]
        part._first_row, part._first_value = self._first_row + start, self._first_value + first
        return part


class Standardised(RowSource):
    """Another source's rows, each with a mean of 0 and a variance of 1."""

    form = "dense"

    def __init__(self, source: RowSource) -> None:
        self.source, self.shape, self.row_bytes = source, source.shape, 8 * source.shape[1]
        self.chunk_rows, self.in_memory = source.chunk_rows, source.in_memory

    def read(self, start: int, stop: int) -> np.ndarray:
        return standardised(self.source.read(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        return Standardised(self.source.part(start, stop))
