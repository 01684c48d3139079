"""MATLAB's files: SciPy reads those up to version 7, and version 7.3 is HDF5 with axes reversed."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from scipy import sparse
from scipy.io import loadmat, matlab

from salsa_dr.io.readers.arrays import array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.options import ReadOptions


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the rows of a matrix among the variables, or among the fields of a struct."""
    with open_bytes(path) as file:
        if matlab.matfile_version(file)[0] < 2:
            variables = {k: _older(v) for k, v in loadmat(file).items() if not k.startswith("__")}
        else:
            with h5py.File(file) as root:
                variables = _newer(root)
    if len(variables) == 1 and isinstance(only := next(iter(variables.values())), dict):
        variables = only
    yield from array_batches(dict(_flat(variables)), options)


def _flat(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _older(value: Any) -> Any:
    """Return a variable as an array, a struct as a dict, and an object as None."""
    if isinstance(value, matlab.MatlabOpaque) or not hasattr(value, "dtype"):
        return None
    if value.dtype.names:
        fields = value.dtype.names if value.size == 1 else ()
        return {name: _older(value[name].item()) for name in fields}
    if value.dtype == object:
        return _cells([_older(cell) for cell in value.flat], value.shape)
    return np.char.rstrip(value) if value.dtype.kind == "U" else value  # rows of text are padded


def _newer(node: Any) -> Any:
    """As `_older`, for a node of HDF5."""
    about = node.attrs
    if "MATLAB_object_decode" in about or "MATLAB_empty" in about:  # their numbers are not values
        return None
    if "MATLAB_sparse" in about:
        starts = node["jc"][:]
        stored = [node[name][:] if name in node else () for name in ("data", "ir")]
        shape = int(about["MATLAB_sparse"]), len(starts) - 1
        return sparse.csc_array((*stored, starts), shape)
    if isinstance(node, h5py.Group):
        return {name: _newer(node[name]) for name in node if not name.startswith("#")}
    values = node[...].T
    if h5py.check_ref_dtype(node.dtype):
        return _cells([_newer(node.file[reference]) for reference in values.flat], values.shape)
    if about.get("MATLAB_class") == b"char":
        return np.array(
            [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in values]
        )
    return values


def _cells(cells: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Return a cell array as text. A cell that holds anything but one value is left empty."""
    single = (isinstance(cell, np.ndarray) and cell.size == 1 for cell in cells)
    texts = [str(cell.item()) if one else "" for cell, one in zip(cells, single, strict=True)]
    return np.array(texts, object).reshape(shape)
