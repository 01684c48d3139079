"""Every stretch of some length in long series, as rows; and rows brought to one scale."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from salsa_dr.methods.sketches.segment_kernels import standardize_windows
from salsa_dr.numerics.tiles import frozen
from salsa_dr.storage.rows import Block, RowSource, to_dense


def normalized(block: Block) -> np.ndarray:
    """Return each row with a mean of 0 and a variance of 1. A constant row becomes zeros."""
    rows = np.ascontiguousarray(to_dense(block), np.float64)
    starts = np.arange(len(rows)) * rows.shape[1]
    return np.asarray(standardize_windows(frozen(rows.ravel()), starts, rows.shape[1]))


class Windows(RowSource):
    """The windows of the float64 rows of `series`, in order. Only reading copies them."""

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
        starts = self.starts(rows) - self._first_value
        if self.normalize:
            return np.asarray(standardize_windows(frozen(self.values), starts, self.shape[1]))
        return np.asarray(sliding_window_view(self.values, self.shape[1])[starts])

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.take(np.arange(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        first, last = self.starts(np.array([start, stop])) - self._first_value
        part = object.__new__(Windows)
        vars(part).update(vars(self), shape=(stop - start, self.shape[1]))
        part.values = self.values[first : last + self.shape[1]]
        part._first_row, part._first_value = self._first_row + start, self._first_value + first
        return part


class NormalizedRows(RowSource):
    """Another source's rows, each with a mean of 0 and a variance of 1."""

    form = "dense"

    def __init__(self, source: RowSource) -> None:
        self.source, self.shape, self.row_bytes = source, source.shape, 8 * source.shape[1]
        self.chunk_rows, self.in_memory = source.chunk_rows, source.in_memory

    def read(self, start: int, stop: int) -> np.ndarray:
        return normalized(self.source.read(start, stop))

    def part(self, start: int, stop: int) -> RowSource:
        return NormalizedRows(self.source.part(start, stop))
