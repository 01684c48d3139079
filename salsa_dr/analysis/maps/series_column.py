"""The computed column `series`: the number of each row's group of analogues."""

from collections.abc import Callable
from functools import cached_property, partial

import pyarrow as pa

from salsa_dr import __version__
from salsa_dr.execution.executor import Executor
from salsa_dr.execution.selection import current_executor
from salsa_dr.storage.cache import CacheEntry
from salsa_dr.storage.records import Column, MemoryColumn
from salsa_dr.storage.rows import RowSource


class SeriesLabels(MemoryColumn):
    """The numbers of the rows' series, which name classes and measure nothing."""


class SeriesColumn(Column):
    """Groups all the rows when it is first read, which only the driver may do."""

    type = "integer"

    def __init__(self, n_rows: int, open_features: Callable[[], RowSource]) -> None:
        self.n_rows, self.open_features = n_rows, open_features

    def __len__(self) -> int:
        return self.n_rows

    def arrow(self, start: int, stop: int) -> pa.Array:
        return self.labels.arrow(start, stop)

    @cached_property
    def labels(self) -> SeriesLabels:
        with current_executor() as executor:
            return SeriesLabels(executor.lead(partial(_labels, executor, self.open_features())))


def _labels(executor: Executor, source: RowSource) -> pa.Array:
    from salsa_dr.neighbors.analogs import series_labels

    if not (identity := getattr(source, "identity", None)):
        return pa.array(series_labels(source, executor))
    entry = CacheEntry("series", (identity, __version__), "labels")
    if (table := entry.read()) is None:
        entry.write(table := pa.table({"series": series_labels(source, executor)}))
    return table["series"].combine_chunks()
