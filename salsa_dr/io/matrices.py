"""`open_matrix`: whatever is given as precomputed dissimilarities or as weights."""

import os
from typing import Any

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.io import matrix_files, objects
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.dataset import Dataset
from salsa_dr.storage.matrices import Matrix, RowsMatrix
from salsa_dr.storage.rows import MemorySource

_OPTIONS = ("delimiter", "decimal", "header", "skip_rows", "encoding", "sheet", "array")


def open_matrix(X: Any, *, byte_order: str | None = None, **options: Any) -> Matrix:
    """Open a matrix of dissimilarities or weights. `fit` does so itself, unless it needs options.

    Parameters
    ----------
    X : array, frame or path
        A NumPy, Zarr or Dask array, SciPy's condensed vector, a data frame; or the path of a text
        table, a workbook, a Zarr array, a file of arrays, or a SPIDAL damds matrix (.bin).
    byte_order : {"big", "little"}, optional
        Of a damds matrix. By default it is told from the values.
    delimiter, decimal, header, skip_rows, encoding, sheet, array : optional
        As for `ingest`.
    """
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise InputError(
            f"--{unknown[0].replace('_', '-')} does not apply to a matrix. Leave it out."
        )
    if byte_order not in (None, "big", "little"):
        raise InputError(f"byte_order is 'big' or 'little', not {byte_order!r}.")
    if isinstance(X, Matrix):
        return X
    if isinstance(X, str | os.PathLike):
        return matrix_files.read_matrix(os.fspath(X), ReadOptions(**options), byte_order)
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
