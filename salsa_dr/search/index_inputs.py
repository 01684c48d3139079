"""What an index is given, as rows: its data, their windows, and queries."""

import math
from numbers import Real
from typing import Any

import numpy as np

from salsa_dr.errors import InputError
from salsa_dr.execution.resources import require_memory
from salsa_dr.io import object_rows
from salsa_dr.io.inputs import open_rows
from salsa_dr.io.objects import as_smiles
from salsa_dr.io.sources import as_paths
from salsa_dr.methods.base.opening import open_for_fit
from salsa_dr.metrics.measures import Measure
from salsa_dr.search.windows import Standardised, Windows
from salsa_dr.storage.maps import Origin
from salsa_dr.storage.rows import MemorySource, RowSource, to_dense


def open_indexed(
    X: Any, window: int | None, by_function: bool, **options: Any
) -> tuple[RowSource, Origin]:
    """Open the data. A `window` lets it be one series, and a function lets it be any objects."""
    if window is None and by_function and object_rows.are_objects(X):
        return object_rows.open_objects(X), Origin()
    return open_for_fit(_as_table(X) if window else X, False, **options)


def searched(source: RowSource, window: int | None, normalize: bool) -> RowSource:
    """Return the rows that are compared with queries."""
    if window is None:
        if normalize and object_rows.holds_objects(source):
            raise InputError("normalize is for rows of numbers. Leave it out.")
        return Standardised(source) if normalize else source
    if (series := _series(source)).shape[1] < window:
        raise InputError(
            f"A pattern of {window:,} values does not fit in series of {series.shape[1]:,}. Give "
            "one long series, as a vector or a single column, or one in each row."
        )
    return Windows(series, window, normalize)


def open_queries(
    X: Any, indexed: RowSource, window: int | None, features: dict[str, Any] | None
) -> RowSource:
    """Return `X` as rows like the indexed ones, or as patterns of any length; or refuse."""
    if object_rows.holds_objects(indexed):
        return object_rows.open_objects(X)
    if window:
        queries = open_rows(_as_table(X))
        if queries.shape[1] == 1 < window:
            queries = MemorySource(_series(queries))
    elif (queries := _open_like(X, features)).shape[1] != indexed.shape[1]:
        raise InputError(
            f"X has {queries.shape[1]} features, but SimilarityIndex is expecting "
            f"{indexed.shape[1]} features as input. Give the columns it was fitted on."
        )
    if not len(queries):
        raise InputError("X has no rows. Give at least one.")
    return queries


def _open_like(X: Any, features: dict[str, Any] | None) -> RowSource:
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


def _as_table(X: Any) -> Any:
    """Let one row or series be a vector."""
    vector = getattr(X, "ndim", 0) == 1 or (
        isinstance(X, list | tuple) and X and isinstance(X[0], Real)
    )
    return np.asarray(X)[None] if vector else X


def _series(source: RowSource) -> np.ndarray:
    """Return a source's series as rows. A single column is one series."""
    require_memory(16 * math.prod(source.shape), "The series", "Index it in parts.")
    Measure("euclidean").check(block := source.read_all(), 0)
    series = to_dense(block).T if source.shape[1] == 1 else to_dense(block)
    return np.ascontiguousarray(series, np.float64)
