"""The explorer's filters, as a saved region holds them: ranges of numbers and classes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.analysis.maps.columns import cells_at
from salsa_dr.analysis.maps.map_rows import SCAN_ROWS, spans
from salsa_dr.analysis.selection.chosen_rows import Selection
from salsa_dr.errors import InputError
from salsa_dr.io.values.measurements import class_labels, measure
from salsa_dr.storage.cells import blank_missing

log = logging.getLogger(__name__)


def in_range(
    values: np.ndarray, relations: np.ndarray, low: float | None, high: float | None
) -> np.ndarray:
    """Return which values surely lie within the ends that are given. >10 may lie above any."""
    passes = np.ones(len(values), bool)
    if low is not None:
        passes &= (values >= low) & (relations >= 0)
    if high is not None:
        passes &= (values <= high) & (relations <= 0)
    return passes


@dataclass(frozen=True)
class SavedFilter:
    """Passes the rows in a range, of a class to `keep`, and of none to `hide`.

    Among the classes' names, None stands for a missing value. An `optional` filter was drawn over
    some layers that lack its column, and lets such rows pass, as the page did.
    """

    column: str
    low: float | None = None
    high: float | None = None
    hide: tuple[str | None, ...] = ()
    keep: tuple[str | None, ...] | None = None
    optional: bool = False

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Read a filter from its JSON."""
        try:
            low, high = (fields.get(end) for end in ("low", "high"))
            keep = fields.get("keep")
            return cls(
                column=str(fields["column"]),
                low=None if low is None else float(low),
                high=None if high is None else float(high),
                hide=_names(fields.get("hide", [])),
                keep=None if keep is None else _names(keep),
                optional=bool(fields.get("optional")),
            )
        except (AttributeError, LookupError, TypeError, ValueError):
            raise InputError(
                f"The region's filter {fields!r:.200} cannot be read. Save it again."
            ) from None

    def passes(self, cells: pa.Array) -> np.ndarray:
        passes = np.ones(len(cells), bool)
        if self.low is not None or self.high is not None:
            read = measure(cells)
            passes &= in_range(read.values, read.relations, self.low, self.high)
        if self.hide:
            passes &= ~_is_among(cells, self.hide)
        if self.keep is not None:
            passes &= _is_among(cells, self.keep)
        return passes

    def narrowed(self, chosen: Selection) -> Selection:
        """Return the chosen rows that pass."""
        placed, name = chosen.placed, self.column
        if self.optional and not placed.has_column(name):
            log.info("These rows lack %r, so the region's filter on it does not apply.", name)
            return chosen
        if not placed.has_column(name):
            raise InputError(
                f"The region filters by {name!r}, which these rows lack. Give that column with "
                "--annotate, or save the region without the filter."
            )
        passes = [np.empty(0, bool)]
        for span in spans(len(chosen), SCAN_ROWS):
            rows = chosen.numbers(*span)
            if name in placed.computed:
                cells = placed.take(rows, [name])[name].combine_chunks()
            else:
                cells = cells_at(placed.qualified(name), rows)
            passes.append(self.passes(cells))
        return chosen.taking(np.flatnonzero(np.concatenate(passes)))


def _names(names: list[str | None]) -> tuple[str | None, ...]:
    return tuple(pa.array(names, pa.string()).to_pylist())


def _is_among(cells: pa.Array, names: tuple[str | None, ...]) -> np.ndarray:
    return np.asarray(pc.is_in(blank_missing(class_labels(cells)), pa.array(names, pa.string())))
