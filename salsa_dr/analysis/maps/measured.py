"""Assay results as numbers. A censored value such as ``>10000`` counts at its bound."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from salsa_dr.storage.cells import as_text, blank_missing, is_numeric

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_MEASURED = rf"^ *((>>?|<<?)?=?|[~≈≤≥]) *{_NUMBER} *$"


def as_numbers(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's value, NaN where it has none, and its relation.

    The relation is 1 where the truth lies above the value, -1 where below, and else 0.

    Examples
    --------
    >>> as_numbers(pa.array([">10000", "3.5", "<= 1", "n.d."]))[1].tolist()
    [1, 0, -1, 0]
    """
    relations = np.zeros(len(cells), np.int8)
    if not is_numeric(cells.type):
        text = as_text(cells)  # a pattern that captures the parts would take three times as long
        text = pc.if_else(
            pc.match_substring_regex(text, _MEASURED), pc.ascii_trim(text, " "), "nan"
        )
        for relation, sign in ((1, ">"), (1, "≥"), (-1, "<"), (-1, "≤")):
            relations[np.asarray(pc.starts_with(text, sign))] = relation
        cells = pc.utf8_ltrim(text, "<>=~≈≤≥ ")
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan), relations


def holds_numbers(cells: pa.Array) -> bool:
    """Tell whether over half of the filled cells are numbers. Codes such as 007 are not."""
    if is_numeric(cells.type):
        return True
    filled = blank_missing(as_text(cells)).drop_null()
    numbers = pc.match_substring_regex(filled, _MEASURED)
    numbers = pc.and_not(numbers, pc.match_substring_regex(filled, r"^0\d"))
    return 2 * numbers.true_count > len(filled)
