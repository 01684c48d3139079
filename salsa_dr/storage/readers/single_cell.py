"""AnnData and 10x Genomics' HDF5: a matrix of cells by features, with names for both."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse

from salsa_dr.errors import InputError
from salsa_dr.storage.readers import names as naming
from salsa_dr.storage.readers.arrays import array_batches
from salsa_dr.storage.readers.batches import Batch
from salsa_dr.storage.readers.options import Options

if TYPE_CHECKING:
    import h5py
    import pandas as pd
    import zarr

Group: TypeAlias = "h5py.Group | zarr.Group"
_VALUES_IN_MEMORY = 2**24  # of a matrix that is stored by columns, while it is turned


class _SparseRows:
    """A sparse matrix on disk, as bands of columns that each give a range of their rows."""

    def __init__(self, bands: Sequence[Any], nnz: int) -> None:
        self.bands, self.nnz, self.dtype = bands, nnz, bands[0].dtype
        self.shape = (bands[0].shape[0], sum(band.shape[1] for band in bands))

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        return sparse.hstack([band[rows] for band in self.bands], format="csr")


class _Counts:
    """10x's matrix. It is stored by columns with a column for each cell, so it gives cells fast."""

    def __init__(self, group: "h5py.Group") -> None:
        self.data, self.indices, self.starts = group["data"], group["indices"], group["indptr"][:]
        n_features, n_cells = map(int, group["shape"])
        self.shape, self.dtype, self.nnz = (n_cells, n_features), self.data.dtype, len(self.data)
        if len(self.starts) != n_cells + 1:
            raise InputError(
                "its sparse matrix is not stored as 10x's are, with a column for each cell. "
                "Save it with scipy.sparse.save_npz."
            )

    def __getitem__(self, cells: slice) -> sparse.csr_array:
        starts = self.starts[cells.start : cells.stop + 1].astype(np.int64)
        stored = slice(starts[0], starts[-1])
        parts = (self.data[stored], self.indices[stored], starts - starts[0])
        rows = sparse.csr_array(parts, (len(starts) - 1, self.shape[1]))
        rows.check_format()  # an index beyond the width would be followed unchecked
        return rows


def cell_batches(
    matrix: Any, labels: Mapping[str, Any], features: Sequence[str] | None, options: Options
) -> Iterator[Batch]:
    """Yield the cells with their `labels`. Repeated feature names get a number, as in Scanpy."""
    import pandas as pd
    from anndata.utils import make_index_unique

    if options.transpose:
        raise InputError("it says itself which way round its matrix lies. Leave out --transpose.")
    names = (
        None if features is None else make_index_unique(pd.Index(features, dtype=object)).tolist()
    )
    name = options.array or "X"
    if "id" in labels and not options.id_column:
        options = replace(options, id_column="id")
    yield from array_batches({**labels, name: matrix}, replace(options, array=name), names)


def is_anndata(root: Group) -> bool:
    return "obs" in root and "var" in root


def read_anndata(root: Group, options: Options) -> Iterator[Batch]:
    """Yield the rows of X, or of the layer or other matrix that `options.array` names."""
    from anndata.io import read_elem

    if "_index" not in root["obs"].attrs:
        raise InputError(
            "it has the layout of anndata before 0.7. Read it with anndata and write it again."
        )
    name = _choose_matrix(root, options)
    cells = read_elem(root["obs"])
    labels = {str(column): _label(values) for column, values in cells.items()}
    if (ids := _names(cells.index)) is not None:
        if "id" in labels:
            labels["obs/id"] = labels.pop("id")
        labels["id"] = np.array(ids, object)
    features = None
    if not name.startswith("obs"):
        features = _names(read_elem(root["raw/var" if name == "raw/X" else "var"]).index)
    with ExitStack() as stack:
        matrix = _by_rows(root[name], stack)
        yield from cell_batches(matrix, labels, features, replace(options, array=name))


def _choose_matrix(root: Any, options: Options) -> str:
    names = [name for name in ("X", "raw/X") if name in root]
    for group in ("layers", "obsm", "obsp"):
        names += [f"{group}/{name}" for name in root.get(group, ())]
    names = [name for name in names if root[name].attrs.get("encoding-type") != "dataframe"]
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


def _by_rows(node: Any, stack: ExitStack) -> Any:
    """Return a stored matrix as one that reads only the rows asked for."""
    import h5py
    from anndata.io import sparse_dataset, write_elem

    if hasattr(node, "shape"):
        return node
    matrix, nnz = sparse_dataset(node), node["data"].shape[0]
    if matrix.format == "csr":
        return _SparseRows([matrix], nnz)
    if nnz <= _VALUES_IN_MEMORY:
        return matrix.to_memory()
    # Every column holds a part of each row, so bands of columns are turned and set down again.
    scratch = stack.enter_context(h5py.File(stack.enter_context(TemporaryFile()), "w"))
    band_of_column = node["indptr"][:-1] // _VALUES_IN_MEMORY
    cuts = [0, *np.flatnonzero(np.diff(band_of_column)) + 1, matrix.shape[1]]
    bands = []
    for first, last in pairwise(cuts):
        write_elem(scratch, str(first), matrix[:, first:last].tocsr())
        bands.append(sparse_dataset(scratch[str(first)], should_cache_indptr=False))
    return _SparseRows(bands, nnz)


def matrices_of_10x(root: "h5py.Group") -> dict[str, "h5py.Group"]:
    """Find the group "matrix", or the group for each genome that Cell Ranger 2 wrote."""
    nodes = {name: root[name] for name in root if f"{name}/indptr" in root}
    return {name: node for name, node in nodes.items() if name == "matrix" or "barcodes" in node}


def read_10x(matrices: dict[str, "h5py.Group"], options: Options) -> Iterator[Batch]:
    """Yield a row for each cell, with its barcode as its id."""
    if options.array:
        name = naming.find(options.array, [*matrices], "--array")
    else:
        name = str(naming.only([*matrices], "the genome", "--array"))
    group = matrices[name]
    labels = {"id": group["barcodes"]} if "barcodes" in group else {}
    genes = group.get("features/name") or group.get("gene_names")
    features = genes.asstr()[:].tolist() if genes else None
    yield from cell_batches(_Counts(group), labels, features, replace(options, array=name))
