"""What a column holds over the whole map: its classes, or the range of its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from salsa_dr.analysis.maps.map_rows import MapRows
from salsa_dr.explorer.index.values import encoded
from salsa_dr.plots.coloring import Coloring
from salsa_dr.plots.scene import evenly_spread, sampled_cells

_MOST_PARTS = 64  # of a column, each a chunk, that its numbers are judged by


@dataclass(frozen=True)
class ColumnSummary:
    """A column's `coloring`, which is never on a log scale, and a `sample` of its records.

    The sample is the whole column up to a million rows, less the missing values.
    """

    coloring: Coloring
    sample: np.ndarray

    @classmethod
    def of(cls, layers: Sequence[MapRows], name: str, as_numbers: bool) -> Self:
        """Read a column. Whole numbers may be taken for classes, unless it is read `as_numbers`."""
        parts = list(sampled_cells(layers, name))
        coloring = Coloring.of(name, parts, limits=(None, None) if as_numbers else None)
        chosen = evenly_spread(len(parts), _MOST_PARTS + len(layers))
        records = np.concatenate([encoded(coloring, parts[n]) for n in chosen])
        return cls(coloring, records[~np.isnan(records["value"])])

    @property
    def class_sizes(self) -> np.ndarray:
        """The number of sampled rows in each class, and then in all others."""
        numbers = self.sample["value"].astype(np.int64)
        return np.bincount(numbers, minlength=len(self.coloring.classes) + 1)

    def values(self, log: bool) -> np.ndarray:
        """Return the sample's places on a scale."""
        values = self.sample["value"]
        return np.log10(values[values > 0]) if log else values

    def span(self, log: bool) -> tuple[float, float]:
        """Return the ends of the colour scale."""
        return replace(self.coloring, log=log).span(self.values(log))
