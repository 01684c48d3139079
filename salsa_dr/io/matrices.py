"""`open_matrix`: whatever is given as precomputed dissimilarities or as weights.

Zarr, .npy and damds files are read where they lie.
"""

import math
import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import zarr
from scipy import sparse

from salsa_dr.errors import InputError, some_of
from salsa_dr.io import objects
from salsa_dr.io.matrix_text import LabeledValues, from_cells
from salsa_dr.io.readers.arrays import npy_header
from salsa_dr.io.readers.excel import read_sheet
from salsa_dr.io.readers.files import open_bytes, suffix_of
from salsa_dr.io.readers.formats import ARRAYS, PARQUET, WORKBOOKS, read_file, reading
from salsa_dr.io.readers.names import key
from salsa_dr.io.readers.options import ReadOptions, flag
from salsa_dr.io.readers.text import read_rows
from salsa_dr.parameters import require
from salsa_dr.storage import listing, paths, stores
from salsa_dr.storage.dataset import Dataset, open_dataset
from salsa_dr.storage.feature_specs import numeric_features
from salsa_dr.storage.matrices import (
    MATRIX,
    ArrayMatrix,
    FileMatrix,
    Matrix,
    RowsMatrix,
    StoredMatrix,
)
from salsa_dr.storage.rows import MemorySource, stack, to_dense

_OPTIONS = ("delimiter", "decimal", "header", "skip_rows", "encoding", "sheet", "array")

if TYPE_CHECKING:
    import pandas as pd

DAMDS_SUFFIX = ".bin"
_TOTALS = ("total", "totals", "grandtotal", "sum", "all", "mean", "average")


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
        return _read_matrix(os.fspath(X), ReadOptions.given(options), byte_order)
    if isinstance(X, Dataset):
        return _dataset_matrix(X)
    if objects.is_dask(X):
        return RowsMatrix(objects.as_rows(X))
    if sparse.issparse(X):
        return RowsMatrix(MemorySource(sparse.csr_array(X)))
    if hasattr(X, "columns"):
        return _frame_matrix(X.to_pandas() if hasattr(X, "to_pandas") else X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(float), np.nan)
    if not type(X).__module__.startswith("zarr"):
        try:
            X = np.asarray(X)
            X = X.astype(float) if X.dtype == object else X
        except (TypeError, ValueError):
            raise InputError("A matrix must hold numbers, in rows of equal length.") from None
    return _array_matrix(X)


def aligned_to(matrix: Matrix, columns: list[str] | None, rows: bool = False) -> Matrix:
    """Put a labelled matrix's columns, and perhaps its `rows`, in the order of `columns`."""
    found = (matrix.features or {}).get("columns")
    if not columns or not found or list(found) == list(columns):
        return matrix
    values = matrix.read(0, len(matrix))[:, _positions(columns, found)]
    labels = list(matrix.labels) if matrix.labels else None
    if rows:
        values, labels = values[_positions(columns, labels or found)], columns
    reordered = _array_matrix(values)
    reordered.labels = tuple(labels) if labels else None
    return reordered


def _read_matrix(path: str, options: ReadOptions, byte_order: str | None) -> Matrix:
    """Open a matrix. Every failure to read it becomes an `InputError` that names it."""
    found, *others = listing.expand(path)
    if others:
        raise InputError(f"{path} stands for several files, but a matrix is one. Name it.")
    with reading(found, options, f"if it is a damds matrix, the ending {DAMDS_SUFFIX}"):
        matrix = _read(found, options, byte_order)
    matrix.identity = listing.hash_json([listing.stamp(found), options, byte_order])
    return matrix


def _read(path: str, options: ReadOptions, byte_order: str | None) -> Matrix:
    suffix = suffix_of(path)
    if listing.is_zarr(path) and stores.store_kind(path) == MATRIX:
        return StoredMatrix(path)
    if listing.is_zarr(path) and listing.is_zarr_array(path):
        return _array_matrix(zarr.open_array(stores.zarr_store(path), mode="r"))
    if listing.is_zarr(path) and stores.store_kind(path):
        return _dataset_matrix(open_dataset(path))
    if suffix == DAMDS_SUFFIX:
        return _damds(path, byte_order)
    if suffix == ".npy":
        return _npy(path)
    if suffix in PARQUET:
        import pandas as pd

        with open_bytes(path) as file:
            return _frame_matrix(pd.read_parquet(file))
    if suffix in ARRAYS:
        batches = list(read_file(path, options))
        ids = [name for batch in batches if batch.ids is not None for name in batch.ids.to_pylist()]
        if sparse.issparse(batches[0].rows):
            matrix = RowsMatrix(MemorySource(stack([batch.rows for batch in batches])))
            matrix.labels = tuple(ids) or None
            return matrix
        values = np.concatenate([to_dense(batch.rows) for batch in batches])
        return _labeled_matrix(LabeledValues(values, ids or None))
    read_cells = read_sheet if suffix in WORKBOOKS else read_rows
    return _labeled_matrix(from_cells(read_cells(path, options), options))


def _array_matrix(array: np.ndarray | zarr.Array) -> Matrix:
    """Return a NumPy or Zarr array; a vector is taken for SciPy's condensed form."""
    n_rows = math.isqrt(2 * array.size) + 1  # if it has a value for each pair of them
    if array.ndim == 1 and array.size and n_rows * (n_rows - 1) == 2 * array.size:
        from scipy.spatial.distance import squareform

        array = squareform(np.asarray(array), checks=False)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"A matrix must hold real numbers in rows and columns, not {array.dtype} of shape "
            f"{array.shape}. Give a value for each pair of rows."
        )
    return ArrayMatrix(array)


def _dataset_matrix(dataset: Dataset) -> Matrix:
    matrix = RowsMatrix(dataset)
    matrix.identity = dataset.identity
    matrix.labels = tuple(dataset.ids[:]) if dataset.ids.type == "text" else None
    return matrix


def _frame_matrix(frame: "pd.DataFrame") -> Matrix:
    """Return a pandas frame, whose rows are named by its index or by a first column of text."""
    import pandas as pd

    if frame.shape[1] and not pd.api.types.is_numeric_dtype(frame.iloc[:, 0].infer_objects()):
        frame = frame.set_index(frame.columns[0])
    rows, columns = (
        None if isinstance(axis, pd.RangeIndex) else [str(name) for name in axis]
        for axis in frame.axes
    )
    try:
        values = frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A matrix must hold numbers only ({error}). Drop other columns."
        ) from None
    return _labeled_matrix(LabeledValues(values, rows, columns))


def _labeled_matrix(table: LabeledValues) -> Matrix:
    """Return a matrix in memory. Columns that are the rows in another order are put in theirs."""
    values, rows = _without_totals(table.values, table.rows)
    values, columns = _without_totals(values.T, table.columns)
    values = values.T
    if rows and columns and rows != columns and sorted(rows) == sorted(columns):
        values, columns = values[:, _positions(rows, columns)], rows
    matrix = _array_matrix(values)
    labels = rows or (columns if values.shape[0] == values.shape[1] else None)
    matrix.labels = tuple(labels) if labels else None
    matrix.features = numeric_features(values.shape[1], columns)
    return matrix


def _without_totals(
    values: np.ndarray, labels: list[str] | None
) -> tuple[np.ndarray, list[str] | None]:
    """Leave out last rows that are called totals or means, and are those of the rows above."""
    if not labels or len(labels) < 3 or key(labels[-1]) not in _TOTALS:
        return values, labels
    above, kept = _without_totals(values[:-1], labels[:-1])
    given = ~np.isnan(values[-1])
    cells = np.ma.masked_invalid(above[:, given])
    for totals in (cells.sum(axis=0), cells.mean(axis=0)):
        if np.ma.allclose(totals, values[-1, given], rtol=0.02):  # they may have been rounded
            return above, kept
    return values, labels


def _positions(wanted: list[str], found: list[str]) -> list[int]:
    """Return where each of the `wanted` labels stands among those `found`."""
    places = {name: number for number, name in enumerate(found)}
    if len(places) < len(found):
        raise InputError("Labels repeat, and are in another order than expected. Make them unique.")
    if absent := [name for name in wanted if name not in places]:
        raise InputError(
            f"The matrix has nothing labelled {some_of(absent, 5)}. Add it, or check the labels."
        )
    return [places[name] for name in wanted]


def _npy(path: str) -> Matrix:
    with open_bytes(path) as file:
        (shape, by_columns, dtype), offset = npy_header(file), file.tell()
        plain = path.lower().endswith(".npy") and len(shape) == 2 and dtype.kind in "biuf"
        is_whole = plain and paths.size(path) == offset + math.prod(shape) * dtype.itemsize
        if is_whole and not by_columns:
            return FileMatrix(path, shape, dtype, offset)
        file.seek(0)
        return _array_matrix(np.lib.format.read_array(file))


def _damds(path: str, byte_order: str | None) -> Matrix:
    if not path.lower().endswith(DAMDS_SUFFIX):
        raise InputError("a damds matrix is read where it lies. Decompress it first.")
    size = paths.size(path)
    side = math.isqrt(size // 2)
    if side < 2 or 2 * side**2 != size:
        raise InputError(
            f"its {size:,} bytes are no square of 16-bit numbers, as a damds matrix is. Is it "
            "truncated, or of another format?"
        )
    if byte_order is None:
        with open_bytes(path) as file:
            byte_order = _byte_order(np.frombuffer(file.read(1 << 20), np.uint8).reshape(-1, 2))
    return FileMatrix(path, (side, side), {"big": ">i2", "little": "<i2"}[byte_order], damds=True)


def _byte_order(pairs: np.ndarray) -> str:
    """Tell which byte is the high one: it is seldom a sign, and it varies less than the other."""
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]  # 0 and -1 read the same either way
    if not len(pairs):
        return "big"
    variety = [len(np.unique(column)) for column in pairs.T]
    signed = (pairs >= 128).mean(axis=0)
    for first, second, clear in ((*variety, 0.3 * max(variety)), (*signed, 0.1)):
        if abs(first - second) > clear:
            return "big" if first < second else "little"
    raise InputError(
        "its values do not show their byte order. Give --byte-order big or little (in Python, "
        "open_matrix(path, byte_order=...)); damds's configuration calls it IsBigEndian."
    )
