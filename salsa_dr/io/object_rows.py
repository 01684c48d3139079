"""Python objects that only the user's distance function understands, such as strings."""

from collections.abc import Collection, Iterable, Sized
from numbers import Real

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.storage.rows import MemorySource, RowSource


def column_of(items: Collection[object]) -> np.ndarray:
    """Return a block of one column, with an object in each row."""
    return np.fromiter(items, object, len(items))[:, None]


def are_objects(X: object) -> bool:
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


def open_objects(X: object) -> RowSource:
    """Return a sequence of objects as rows. One string is a sequence of itself."""
    if isinstance(X, RowSource):
        return X
    if isinstance(X, str):
        X = [X]
    elif hasattr(X, "tolist") and getattr(X, "ndim", 0) == 1:
        X = X.tolist()
    if not isinstance(X, Sized) or not isinstance(X, Iterable) or not len(X):
        raise InputError("X has no objects. Give a list of them.")
    return MemorySource(column_of(list(X)))


def can_be_stored(item: object) -> bool:
    """Tell whether an object is made of text, numbers and arrays."""
    if isinstance(item, list | tuple):
        return all(map(can_be_stored, item))
    if isinstance(item, np.ndarray):
        return item.dtype.kind in "biuf" and item.size > 0 and item.ndim > 0
    return isinstance(item, str | Real)
