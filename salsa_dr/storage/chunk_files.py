"""Whole chunk files, which workers write or copy side by side: each file has one writer."""

import posixpath

import numpy as np

from salsa_dr.storage import paths, stores
from salsa_dr.storage.chunks import _checksum, _chunk_path, _damage


def write_chunk(path: str, index: int, values: np.ndarray, chunk_rows: int) -> None:
    """Write one chunk of an uncompressed array, padding the last with zeros."""
    padding = [(0, chunk_rows - len(values))] + [(0, 0)] * (values.ndim - 1)
    data = np.ascontiguousarray(np.pad(values, padding)).reshape(-1).view(np.uint8)
    paths.write_bytes(_chunk_path(path, index, values.ndim), data.tobytes() + _checksum(data))


def member_files(path: str) -> list[str]:
    """Return the files that an array or a group must have, relative to it."""
    stores.read_metadata(path)
    files = []
    for name in paths.list_files(path):
        if posixpath.basename(name) == "zarr.json":
            node = posixpath.dirname(name)
            about = stores.read_metadata(posixpath.join(path, node).rstrip("/"))
            if shape := about.get("shape"):
                count = -(-shape[0] // about["chunk_grid"]["configuration"]["chunk_shape"][0])
                files += [_chunk_path(node, n, len(shape)).lstrip("/") for n in range(count)]
            files.append(name)
    return files


def copy_files(pairs: list[tuple[str, str]]) -> None:
    """Copy a store's files as they are, refusing a chunk that is missing or damaged."""
    for source, target in pairs:
        try:
            data = paths.read_bytes(source)
        except FileNotFoundError:
            raise _damage(f"The chunk {source} is missing") from None
        chunk = not source.endswith("zarr.json")
        if chunk and _checksum(np.frombuffer(data, np.uint8)[:-4]) != data[-4:]:
            raise _damage(f"The chunk {source} is damaged")
        paths.write_bytes(target, data)
