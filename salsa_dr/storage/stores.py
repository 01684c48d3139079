"""Zarr stores that know when they are whole.

Every chunk is written, even an all-zero one, and ends in a checksum. So a chunk that is absent
or fails its checksum is an error that names it (`chunk_files`). A store is marked complete last.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.abc.buffer import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore

from salsa_dr import __version__
from salsa_dr.errors import StoreError
from salsa_dr.storage import paths
from salsa_dr.storage.paths import PathLike

FORMAT_VERSION = 2
_GROUP = {"zarr_format": 3, "node_type": "group"}


def damage(what: str) -> StoreError:
    return StoreError(f"{what}. Restore it from a copy, or make the store again.")


def zarr_store(path: PathLike) -> LocalStore | FsspecStore:
    """Return Zarr's own store object for reading a path or URL."""
    path = paths.absolute(path)
    if paths.is_local(path):
        return LocalStore(path, read_only=True)
    return FsspecStore.from_url(path, read_only=True)


def _dimension_names(path: PathLike, n_axes: int) -> list[str]:
    """Name an array's axes, as xarray needs. Arrays with a value for each row share the first."""
    folder, _, name = str(path).rpartition("/")
    own_length = folder.endswith(("/model", "/features"))
    return [f"{name}_{n}" if n or own_length else "row" for n in range(n_axes)]


def _in_memory(
    path: PathLike, shape: tuple[int, ...], dtype: DTypeLike, *, chunk_rows: int, compress: bool
) -> tuple[zarr.Array, dict[str, Buffer]]:
    """Return a Zarr array and the dict of its files. On S3 each would take Zarr six requests."""
    files: dict[str, Buffer] = {}
    array = zarr.create_array(
        files,
        shape=shape,
        dtype=dtype,
        chunks=(max(1, min(chunk_rows, shape[0])), *(max(1, size) for size in shape[1:])),
        compressors=[*([BloscCodec(cname="lz4", clevel=3)] if compress else []), Crc32cCodec()],
        dimension_names=_dimension_names(path, len(shape)),
        config={"write_empty_chunks": True},
    )
    return array, files


def create_array(
    path: PathLike, shape: tuple[int, ...], dtype: DTypeLike, chunk_rows: int, compress: bool = True
) -> bytes:
    """Describe an array that is cut along its rows only, and return the description.

    Chunks already there are kept. Only one writer may write a chunk, and must write all of it.
    `dtype=str` holds text.
    """
    _, files = _in_memory(path, shape, dtype, chunk_rows=chunk_rows, compress=compress)
    description = files["zarr.json"].to_bytes()
    paths.write_bytes(f"{path}/zarr.json", description)
    return description


def write_array(path: PathLike, values: np.ndarray) -> None:
    """Store an array that is in memory, in chunks of at most about 64 MiB."""
    chunk_rows = 2**26 // (values[:1].nbytes or 1)
    array, files = _in_memory(
        path, values.shape, values.dtype, chunk_rows=chunk_rows, compress=True
    )
    step = array.chunks[0]
    for start in range(0, max(1, len(values)), step):
        array[start : start + step] = values[start : start + step]
        while files:
            name, content = files.popitem()
            paths.write_bytes(f"{path}/{name}", content.as_numpy_array().data)


def write_group(path: PathLike, attributes: Mapping[str, object] | None = None) -> None:
    """Make a Zarr group at `path`, or replace its attributes. Its members are kept."""
    _write_node(path, _GROUP, attributes or {})


def _write_node(
    path: PathLike, node: Mapping[str, object], attributes: Mapping[str, object]
) -> None:
    metadata = {**node, "attributes": attributes}
    paths.write_bytes(f"{path}/zarr.json", json.dumps(metadata, indent=1).encode())


def read_attributes(path: PathLike) -> dict[str, Any]:
    """Return the attributes of a group or an array."""
    return read_metadata(path).get("attributes", {})


def read_metadata(path: PathLike) -> dict[str, Any]:
    if not (metadata := find_metadata(path)):
        raise damage(f"{path}/zarr.json is missing")
    return metadata


def find_metadata(path: PathLike) -> dict[str, Any]:
    """Return the metadata of a Zarr 3 group or array; it is empty if there is none."""
    content = paths.read_if_there(f"{path}/zarr.json")
    try:
        return {} if content is None else dict(json.loads(content))
    except ValueError:
        raise damage(f"{path}/zarr.json is damaged") from None


def mark_complete(path: PathLike, kind: str, description: Mapping[str, object]) -> None:
    """Write a store's root, as its last file. `open_store` gives `description` back.

    The root is a group, unless an array is there.
    """
    header = {"kind": kind, "format_version": FORMAT_VERSION, "written_by": __version__}
    _write_node(path, find_metadata(path) or _GROUP, {"salsa_dr": {**header, **description}})


def store_kind(path: PathLike) -> str | None:
    """Return the kind of the complete store at `path`, or None if there is none."""
    return _description(path).get("kind")


def _description(path: PathLike) -> dict[str, Any]:
    return dict(find_metadata(path).get("attributes", {}).get("salsa_dr", {}))


def open_store(path: PathLike, *kinds: str) -> dict[str, Any]:
    """Return the description of a complete store, which must be of one of `kinds` if any."""
    description, wanted = _description(path), " or ".join(kinds) or "store"
    if (kind := description.get("kind")) is None:
        if paths.exists(f"{paths.canonical(path)}.partial") or ".partial" in str(path):
            raise StoreError(f"{path} is unfinished. Run the command that writes it again.")
        if not paths.exists(path):
            raise StoreError(f"{path} does not exist. Check the path.")
        raise StoreError(f"{path} is not a finished salsa-dr {wanted}. Check the path.")
    if description["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {description['format_version']}, and this salsa-dr reads "
            f"up to {FORMAT_VERSION}. Upgrade salsa-dr."
        )
    if kinds and kind not in kinds:
        linked = kinds == ("dataset",) and description.get("dataset")
        remedy = f"Its rows are in {paths.resolve(linked['path'], str(path))}" if linked else None
        raise StoreError(
            f"{path} is a {kind}, but a {wanted} is needed here. {remedy or 'Check the path'}."
        )
    return description
