"""HDF5 files and Zarr groups: trees of named arrays, which may follow AnnData's or 10x's layout."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import numpy as np
import zarr
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.extras import require_extra
from salsa_dr.io.readers import names as naming
from salsa_dr.io.readers.arrays import RowArray, array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.stores import zarr_store

if TYPE_CHECKING:
    import anndata
    import h5py
    import pandas as pd

_MATRIX_GROUPS = ("layers", "obsm", "obsp")
_VALUES_IN_MEMORY = 2**24  # of a matrix that is stored by columns, while it is turned


def read_hdf5(path: str, options: ReadOptions) -> Iterator[Batch]:
    require_extra("h5py", "hdf5", "Reading HDF5")
    import h5py

    with open_bytes(path) as file, h5py.File(file) as root:
        if _is_anndata(root):
            yield from _read_anndata(root, options)
        elif matrices := _matrices_of_10x(root):
            yield from _read_10x(matrices, options)
        else:
            names: list[str] = []
            root.visit(names.append)
            nodes = {name: root[name] for name in names}
            arrays = {k: v for k, v in nodes.items() if isinstance(v, h5py.Dataset) and v.shape}
            yield from array_batches(arrays, options)


def read_zarr(path: str, options: ReadOptions) -> Iterator[Batch]:
    root = zarr.open(zarr_store(path), mode="r")
    if isinstance(root, zarr.Array):
        yield from array_batches({"array": root}, options)
    elif _is_anndata(root):
        yield from _read_anndata(root, options)
    else:
        members = sorted(root.members(max_depth=None))
        arrays = {name: array for name, array in members if isinstance(array, zarr.Array)}
        yield from array_batches(arrays, options)


class _CompressedRows:
    """A CSR matrix whose parts stay on disk. Those of a CSC matrix give its transpose.

    anndata's own `sparse_dataset` fails on SciPy 1.17 in the releases that Python 3.11 can use.
    """

    def __init__(self, parts: "h5py.Group", shape: Sequence[int]) -> None:
        self.data, self.indices, self.indptr = parts["data"], parts["indices"], parts["indptr"]
        self.shape = (int(shape[0]), int(shape[1]))
        self.dtype, self.nnz = self.data.dtype, self.data.shape[0]
        if self.indptr.shape != (self.shape[0] + 1,):
            raise InputError(
                "its sparse matrix is laid out neither as AnnData's nor as 10x's. "
                "Save it with scipy.sparse.save_npz."
            )

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        starts = self.indptr[rows.start : rows.stop + 1].astype(np.int64)
        stored = slice(int(starts[0]), int(starts[-1]))
        parts = (self.data[stored], self.indices[stored], starts - starts[0])
        block = sparse.csr_array(parts, (len(starts) - 1, self.shape[1]))
        block.check_format()  # an index beyond the width would be followed unchecked
        return block


class _SideBySide:
    """Sparse matrices side by side, as one."""

    def __init__(self, bands: list[_CompressedRows]) -> None:
        self.bands, self.dtype = bands, bands[0].dtype
        self.shape = (bands[0].shape[0], sum(band.shape[1] for band in bands))
        self.nnz = sum(band.nnz for band in bands)

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        return sparse.hstack([band[rows] for band in self.bands], format="csr")


def cell_batches(
    matrix: RowArray,
    labels: Mapping[str, RowArray],
    features: Sequence[str] | None,
    options: ReadOptions,
) -> Iterator[Batch]:
    """Yield the cells with their `labels`. Repeated feature names get a number, as in Scanpy."""
    if options.transpose:
        raise InputError("it says itself which way round its matrix lies. Leave out --transpose.")
    names = None if features is None else _unique(features)
    name = options.array or "X"
    if "id" in labels and not options.id_column:
        options = replace(options, id_column="id")
    yield from array_batches({**labels, name: matrix}, replace(options, array=name), names)


def _unique(names: Sequence[str]) -> list[str]:
    """Turn the second A into A-1, or into A-2 if there is an A-1 already."""
    taken, unique = set(names), []
    repeats: dict[str, int] = {}
    for name in names:
        new_name = name
        while name in repeats and new_name in taken:
            repeats[name] += 1
            new_name = f"{name}-{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(new_name)
        unique.append(new_name)
    return unique


def _is_anndata(root: "h5py.Group") -> bool:
    return "obs" in root and "var" in root


def _read_anndata(root: "h5py.Group", options: ReadOptions) -> Iterator[Batch]:
    """Yield the rows of X, or of the layer or other matrix that `options.array` names.

    `root` may also be a Zarr group, which has the same interface.
    """
    require_extra("anndata", "hdf5", "Reading AnnData")
    from anndata.io import read_elem

    if "_index" not in root["obs"].attrs:
        raise InputError(
            "it has the layout of anndata before 0.7. Read it with anndata and write it again."
        )
    names = [name for name in ("X", "raw/X") if name in root]
    names += [f"{group}/{name}" for group in _MATRIX_GROUPS for name in root.get(group, ())]
    names = [name for name in names if root[name].attrs.get("encoding-type") != "dataframe"]
    name = _choose_matrix(names, options)
    cells, genes = read_elem(root["obs"]), read_elem(root["raw/var" if name == "raw/X" else "var"])
    with _by_rows(root[name]) as matrix:
        yield from _annotated(matrix, cells, genes, replace(options, array=name))


def anndata_batches(data: "anndata.AnnData", options: ReadOptions) -> Iterator[Batch]:
    """Yield the rows of an AnnData object, as `_read_anndata` yields those of its file."""
    found = {"X": data.X, "raw/X": None if data.raw is None else data.raw.X}
    for group in _MATRIX_GROUPS:
        found |= {f"{group}/{name}": one for name, one in getattr(data, group).items() if name}
    name = _choose_matrix([name for name in found if hasattr(found[name], "dtype")], options)
    genes = data.raw.var if name == "raw/X" else data.var
    return _annotated(found[name], data.obs, genes, replace(options, array=name))


def _annotated(
    matrix: RowArray, cells: "pd.DataFrame", genes: "pd.DataFrame", options: ReadOptions
) -> Iterator[Batch]:
    """Yield AnnData's matrix `options.array`. Only those outside obsm and obsp hold genes."""
    labels = {str(column): _label(values) for column, values in cells.items()}
    if (ids := _names(cells.index)) is not None:
        if "id" in labels:
            labels["obs/id"] = labels.pop("id")
        labels["id"] = np.array(ids, object)
    features = None if str(options.array).startswith("obs") else _names(genes.index)
    return cell_batches(matrix, labels, features, options)


def _choose_matrix(names: list[str], options: ReadOptions) -> str:
    if options.array:
        by_last_part = [name for name in names if name.endswith(f"/{options.array}")]
        if options.array not in names and len(by_last_part) == 1:
            return by_last_part[0]
        return naming.find(options.array, names, "--array")
    name = "X" if "X" in names else naming.only(names, "the features", "--array")
    if name is None:
        raise InputError("it holds no matrix: neither X nor a layer. Save it with one.")
    return name


def _label(values: "pd.Series") -> np.ndarray:
    return values.astype("string").to_numpy(object, na_value="")


def _names(index: "pd.Index") -> list[str] | None:
    """Return an axis's names, or None for the numbers from 0 that anndata puts in their place."""
    names = [str(name) for name in index]
    return None if all(name == str(number) for number, name in enumerate(names)) else names


@contextmanager
def _by_rows(node: "h5py.HLObject") -> Iterator[RowArray]:
    """Give a stored matrix as one that reads only the rows asked for."""
    import h5py

    if hasattr(node, "shape"):
        yield node
    elif node.attrs["encoding-type"] == "csr_matrix":
        yield _CompressedRows(node, node.attrs["shape"])
    else:
        columns = _CompressedRows(node, node.attrs["shape"][::-1])
        with TemporaryFile() as file, h5py.File(file, "w") as scratch:
            yield _transposed(columns, scratch)


def _transposed(columns: _CompressedRows, scratch: "h5py.Group") -> _SideBySide:
    """Turn a matrix a band of columns at a time, and set each band down in `scratch`."""
    band_of_column = columns.indptr[:-1] // _VALUES_IN_MEMORY
    cuts = [0, *np.flatnonzero(np.diff(band_of_column)) + 1, columns.shape[0]]
    bands = []
    for first, last in pairwise(cuts):
        band, group = columns[first:last].T.tocsr(), scratch.create_group(str(first))
        group.update(data=band.data, indices=band.indices, indptr=band.indptr)
        bands.append(_CompressedRows(group, band.shape))
    return _SideBySide(bands)


def _matrices_of_10x(root: "h5py.Group") -> dict[str, "h5py.Group"]:
    """Find the group "matrix", or the group for each genome that Cell Ranger 2 wrote."""
    nodes = {name: root[name] for name in root if f"{name}/indptr" in root}
    return {name: node for name, node in nodes.items() if name == "matrix" or "barcodes" in node}


def _read_10x(matrices: dict[str, "h5py.Group"], options: ReadOptions) -> Iterator[Batch]:
    """Yield a row for each cell, with its barcode as its id."""
    if options.array:
        name = naming.find(options.array, [*matrices], "--array")
    else:
        name = str(naming.only([*matrices], "the genome", "--array"))
    group = matrices[name]
    labels = {"id": group["barcodes"]} if "barcodes" in group else {}
    genes = group.get("features/name") or group.get("gene_names")
    features = genes.asstr()[:].tolist() if genes else None
    cells = _CompressedRows(group, group["shape"][:][::-1])  # a cell is a column of a CSC matrix
    yield from cell_batches(cells, labels, features, replace(options, array=name))
