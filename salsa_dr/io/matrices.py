"""`open_matrix`: whatever is given as precomputed dissimilarities or as weights."""

import os
from typing import Any, Literal

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.io import matrix_files, objects
from salsa_dr.io.readers.options import ReadOptions, flag
from salsa_dr.parameters import require
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.matrices import Matrix, RowsMatrix
from salsa_dr.storage.rows import MemorySource

_OPTIONS = ("delimiter", "decimal", "header", "skip_rows", "encoding", "sheet", "array")


def open_matrix(X: Any, *, byte_order: str | None = None, **options: object) -> Matrix:
    """Open a matrix of dissimilarities or weights. `fit` does so itself, unless it needs options.

    Parameters
    ----------
    X : array, frame or path
        A NumPy, Zarr or Dask array, SciPy's condensed vector, a data frame; or the path of a text
        table, a workbook, a Zarr array, a file of arrays, or a SPIDAL damds matrix (.bin).
    byte_order : {"big", "little"}, default=None
        The byte order of a damds matrix. None tells it from the values.
    delimiter : str, default=None
        What parts the cells of a text table: one character, "tab" or "space". None detects it.
    decimal : {".", ","}, default=None
        The decimal mark. None detects it.
    header : bool, default=None
        Whether the first row names the columns. None detects it.
    skip_rows : int, default=None
        How many rows above the table to pass over. None passes over titles and comments.
    encoding : str, default=None
        The encoding of a text file. None means UTF-8.
    sheet : str, default=None
        Which sheet of a workbook to read, where several hold tables.
    array : str, default=None
        Which array of a file to read, where there are several.

    Returns
    -------
    Matrix
        What `fit` takes with `metric="precomputed"`, or as weights. Missing cells are NaN.

    Examples
    --------
    >>> open_matrix([3.0, 4.0, 5.0]).shape
    (3, 3)
    """
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InputError(f"{flag(unknown[0])} does not apply to a matrix. Leave it out.")
    require("byte_order", byte_order, Literal["big", "little"] | None)
    if isinstance(X, Matrix):
        return X
    if isinstance(X, str | os.PathLike):
        return matrix_files.read_matrix(os.fspath(X), ReadOptions.given(options), byte_order)
    if isinstance(X, Dataset):
        return matrix_files.dataset_matrix(X)
    if objects.is_dask(X):
        return RowsMatrix(objects.as_rows(X))
    if sparse.issparse(X):
        return RowsMatrix(MemorySource(sparse.csr_array(X)))
    if hasattr(X, "columns"):
        return matrix_files.frame_matrix(X.to_pandas() if hasattr(X, "to_pandas") else X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    if not type(X).__module__.startswith("zarr"):
        try:
            X = np.asarray(X)
            X = X.astype(float) if X.dtype == object else X
        except (TypeError, ValueError):
            raise InputError("A matrix must hold numbers, in rows of equal length.") from None
    return matrix_files.array_matrix(X)


def aligned_to(matrix: Matrix, columns: list[str] | None, rows: bool = False) -> Matrix:
    """Put a labelled matrix's columns, and perhaps its `rows`, in the order of `columns`."""
    found = (matrix.features or {}).get("columns")
    if not columns or not found or list(found) == list(columns):
        return matrix
    values = matrix.read(0, len(matrix))[:, matrix_files.positions(columns, found)]
    labels = list(matrix.labels) if matrix.labels else None
    if rows:
        values, labels = values[matrix_files.positions(columns, labels or found)], columns
    reordered = matrix_files.array_matrix(values)
    reordered.labels = tuple(labels) if labels else None
    return reordered
