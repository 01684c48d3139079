"""What an index is given, as rows: its data, their windows, and queries."""

import math
from numbers import Real
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.io import object_rows
from salsa_dr.io.inputs import open_input, open_rows
from salsa_dr.io.objects import as_smiles
from salsa_dr.io.sources import as_paths
from salsa_dr.io.types import RowsLike
from salsa_dr.numerics.moments import require_finite
from salsa_dr.search.windows import NormalizedRows, Windows
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.rows import MemorySource, RowSource, to_dense
from salsa_dr.storage.types import FeatureSpec


def open_indexed(
    X: RowsLike, window: int | None, by_function: bool, **options: Any
) -> tuple[RowSource, Origin]:
    """Open the data. A `window` lets it be one series, and a function lets it be any objects."""
    if window is None and by_function and object_rows.are_objects(X):
        return object_rows.open_objects(X), Origin()
    return open_input(_as_table(X) if window else X, **options)


def searched(source: RowSource, window: int | None, normalize: bool) -> RowSource:
    """Return the rows that are compared with queries."""
    if window is None:
        if normalize and object_rows.holds_objects(source):
            raise InputError("normalize is for rows of numbers. Leave it out.")
        return NormalizedRows(source) if normalize else source
    if (series := _series(source)).shape[1] < window:
        raise InputError(
            f"A pattern of {window:,} values does not fit in series of {series.shape[1]:,}. Give "
            "one long series, as a vector or a single column, or one in each row."
        )
    return Windows(series, window, normalize)


def open_queries(X: RowsLike, indexed: RowSource, window: int | None) -> RowSource:
    """Return `X` as rows with the indexed features, or as patterns of any length."""
    if object_rows.holds_objects(indexed):
        return object_rows.open_objects(X)
    queries = open_rows(_as_table(X)) if window else _open_like(X, indexed.features)
    if window and queries.shape[1] == 1 < window:
        queries = MemorySource(_series(queries))
    if not len(queries):
        raise InputError("X has no rows. Give at least one.")
    return queries


def _open_like(X: Any, features: FeatureSpec | None) -> RowSource:
    """Open rows or molecules, of which one may stand alone."""
    names = (features or {}).get("columns")
    if names and hasattr(X, "iloc") and X.ndim == 1 and names[0] in X.index:  # a row of a frame
        return open_rows(X.to_frame().T.infer_objects(), like=features)
    molecule = isinstance(X, str) and as_paths([X]) is None
    X = [X] if molecule or type(X).__module__.startswith("rdkit") else X
    if (smiles := as_smiles(X)) is None:
        X = _as_table(X)
    elif "structures" not in (features or {}) and as_paths(X) is None:
        raise InputError(
            f"The query {smiles[0]} is a structure, but the indexed rows were not made from "
            "structures. Give rows like them."
        )
    return open_rows(X, like=features)


def _as_table(X: RowsLike) -> RowsLike:
    """Let one row or series be a vector."""
    is_numbers = isinstance(X, list | tuple) and X and isinstance(X[0], Real)
    return np.asarray(X)[None] if is_numbers or getattr(X, "ndim", 0) == 1 else X


def _series(source: RowSource) -> np.ndarray:
    """Return a source's series as rows. A single column is one series."""
    require_memory(16 * math.prod(source.shape), "The series", "Index it in parts.")
    block = source.read_all()
    require_finite(block, 0)
    series = to_dense(block).T if source.shape[1] == 1 else to_dense(block)
    return np.ascontiguousarray(series, np.float64)
