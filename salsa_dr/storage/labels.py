"""The class of each row, which any worker can read for its own block."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.storage.records import StoredColumn


def without_blanks(values: pa.Array) -> pa.Array:
    """Turn empty text and NaN, which both mean "no label", into nulls."""
    if pa.types.is_string(values.type):
        return pc.if_else(pc.equal(values, ""), None, values)
    return pc.if_else(pc.is_nan(values), None, values) if values.type == pa.float64() else values


@dataclass(frozen=True)
class Labels:
    """Sorted `classes`, the `counts` of their rows, and each row's code or its stored column."""

    classes: np.ndarray
    counts: np.ndarray
    values: np.ndarray | StoredColumn

    def codes(self, start: int, stop: int) -> np.ndarray:
        """Return some rows' places in `classes`, with -1 for a row that has no label."""
        if isinstance(self.values, np.ndarray):
            return self.values[start:stop].astype(np.int64)
        values = self.values.arrow(start, stop)
        places = pc.index_in(values, pa.array(self.classes.tolist(), values.type))
        return np.asarray(places.fill_null(-1), np.int64)

    @property
    def identity(self) -> list[str]:
        """JSON that changes with the labels, as long as the rows are the same."""
        values = self.values
        if isinstance(values, StoredColumn):
            return [values.text.path, *map(str, self.classes)]
        return [hashlib.sha256(values.data).hexdigest(), *map(str, self.classes)]
