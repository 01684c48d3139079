"""Python objects that only the user's distance function understands, such as strings."""

from numbers import Real
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.storage.rows import MemorySource, RowSource


def column_of(things: Any) -> np.ndarray:
    """Return a block of one column, with an object in each row."""
    return np.fromiter(things, object, len(things))[:, None]


def are_objects(X: Any) -> bool:
    """Tell a sequence of objects from a table of numbers, a dataset or a path."""
    if not isinstance(X, list | tuple):
        return getattr(X, "ndim", 0) == 1
    try:
        table = np.asarray(X) if X and not isinstance(X[0], str) else np.empty(0)
    except ValueError:  # of several lengths
        return True
    return table.ndim != 2 or table.dtype.kind not in "biuf"


def holds_objects(source: RowSource) -> bool:
    block = source.block if isinstance(source, MemorySource) else None
    return isinstance(block, np.ndarray) and block.dtype == object


def open_objects(X: Any) -> RowSource:
    """Return a sequence of objects as rows. One string is a sequence of itself."""
    if isinstance(X, RowSource):
        return X
    X = [X] if isinstance(X, str) else X.tolist() if getattr(X, "ndim", 0) == 1 else X
    if not hasattr(X, "__len__") or not len(X):
        raise InputError("X has no objects. Give a list of them.")
    return MemorySource(column_of(X))


def can_be_stored(thing: Any) -> bool:
    """Tell whether an object is made of text, numbers and arrays."""
    if isinstance(thing, list | tuple):
        return all(map(can_be_stored, thing))
    if isinstance(thing, np.ndarray):
        return thing.dtype.kind in "biuf" and thing.size > 0 and thing.ndim > 0
    return isinstance(thing, str | Real)
