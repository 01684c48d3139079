"""MATLAB's files: SciPy reads those up to version 7, and version 7.3 is HDF5 with axes reversed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse
from scipy.io import loadmat, matlab

from salsa_dr.extras import require_extra
from salsa_dr.io.readers.arrays import array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.options import ReadOptions

if TYPE_CHECKING:
    import h5py

# An array, a struct as a dict, or None for an object.
Variable: TypeAlias = "np.ndarray | dict[str, Variable] | None"


def read(path: str, options: ReadOptions) -> Iterator[Batch]:
    """Yield the rows of a matrix among the variables, or among the fields of a struct."""
    with open_bytes(path) as file:
        if matlab.matfile_version(file)[0] < 2:
            variables = {
                k: _from_scipy(v) for k, v in loadmat(file).items() if not k.startswith("__")
            }
        else:
            require_extra("h5py", "hdf5", "Reading a MATLAB 7.3 file")
            import h5py

            with h5py.File(file) as root:
                variables = _members(root)
    if len(variables) == 1 and isinstance(only := next(iter(variables.values())), dict):
        variables = only
    yield from array_batches(dict(_flat(variables)), options)


def _flat(variables: dict[str, Variable], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _from_scipy(value: np.ndarray) -> Variable:
    """Convert a variable that SciPy has read."""
    if isinstance(value, matlab.MatlabOpaque) or not hasattr(value, "dtype"):
        return None
    if value.dtype.names:
        fields = value.dtype.names if value.size == 1 else ()
        return {name: _from_scipy(value[name].item()) for name in fields}
    if value.dtype == object:
        return _cells([_from_scipy(cell) for cell in value.flat], value.shape)
    return np.char.rstrip(value) if value.dtype.kind == "U" else value  # rows of text are padded


def _members(group: "h5py.Group") -> dict[str, Variable]:
    return {name: _from_hdf5(group[name]) for name in group if not name.startswith("#")}


def _from_hdf5(node: "h5py.HLObject") -> Variable:
    """Convert a variable that is stored as a node of HDF5."""
    about = node.attrs
    if "MATLAB_object_decode" in about or "MATLAB_empty" in about:  # their numbers are not values
        return None
    if "MATLAB_sparse" in about:
        starts = node["jc"][:]
        stored = [node[name][:] if name in node else () for name in ("data", "ir")]
        shape = int(about["MATLAB_sparse"]), len(starts) - 1
        return sparse.csc_array((*stored, starts), shape)
    if not hasattr(node, "dtype"):
        return _members(node)
    values = node[...].T
    if node.dtype == object:  # references to the cells
        return _cells([_from_hdf5(node.file[reference]) for reference in values.flat], values.shape)
    if about.get("MATLAB_class") == b"char":
        return np.array(
            [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in values]
        )
    return values


def _cells(cells: list[Variable], shape: tuple[int, ...]) -> np.ndarray:
    """Return a cell array as text. A cell that holds anything but one value is left empty."""
    texts = [str(c.item()) if isinstance(c, np.ndarray) and c.size == 1 else "" for c in cells]
    return np.array(texts, object).reshape(shape)
