"""HDF5 files and Zarr groups: trees of named arrays, which may follow AnnData's or 10x's layout."""

from collections.abc import Iterator

from salsa_dr.extras import require_extra
from salsa_dr.io.readers import single_cell
from salsa_dr.io.readers.arrays import array_batches
from salsa_dr.io.readers.batches import Batch
from salsa_dr.io.readers.files import open_bytes
from salsa_dr.io.readers.options import ReadOptions
from salsa_dr.storage.stores import zarr_store


def read_hdf5(path: str, options: ReadOptions) -> Iterator[Batch]:
    require_extra("h5py", "hdf5", "Reading HDF5")
    import h5py

    with open_bytes(path) as file, h5py.File(file) as root:
        if single_cell.is_anndata(root):
            yield from single_cell.read_anndata(root, options)
        elif matrices := single_cell.matrices_of_10x(root):
            yield from single_cell.read_10x(matrices, options)
        else:
            names: list[str] = []
            root.visit(names.append)
            nodes = {name: root[name] for name in names}
            arrays = {k: v for k, v in nodes.items() if isinstance(v, h5py.Dataset) and v.shape}
            yield from array_batches(arrays, options)


def read_zarr(path: str, options: ReadOptions) -> Iterator[Batch]:
    import zarr

    root = zarr.open(zarr_store(path), mode="r")
    if isinstance(root, zarr.Array):
        yield from array_batches({"array": root}, options)
    elif single_cell.is_anndata(root):
        yield from single_cell.read_anndata(root, options)
    else:
        members = sorted(root.members(max_depth=None))
        arrays = {name: array for name, array in members if isinstance(array, zarr.Array)}
        yield from array_batches(arrays, options)
