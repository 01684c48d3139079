"""Whole chunk files, each ending in a checksum. Workers write or copy them side by side."""

import posixpath
from functools import reduce

import google_crc32c
import numpy as np

from salsa_dr.storage import paths, stores


def chunk_path(path: str, index: int, n_axes: int) -> str:
    return f"{path}/c/{index}" + "/0" * (n_axes - 1)


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def checksum_of(*arrays: np.ndarray) -> bytes:
    return int(reduce(google_crc32c.extend, map(_bytes_of, arrays), 0)).to_bytes(4, "little")


def write_checked(file: str, *arrays: np.ndarray) -> bytes:
    """Write the arrays' bytes end to end and then their checksum, which is returned."""
    checksum = checksum_of(*arrays)
    paths.write_bytes(file, *(_bytes_of(array).data for array in arrays), checksum)
    return checksum


def read_checked(file: str) -> np.ndarray:
    """Return the bytes before the checksum, refusing a chunk that is missing or damaged."""
    try:
        if paths.is_local(file):
            stored = np.fromfile(file, np.uint8)
        else:
            stored = np.frombuffer(paths.read_bytes(file), np.uint8).copy()
    except FileNotFoundError:
        raise stores.damage(f"The chunk {file} is missing") from None
    data = stored[:-4]
    if not len(data) or checksum_of(data) != stored[-4:].tobytes():
        raise stores.damage(f"The chunk {file} is damaged")
    return data


def write_chunk(path: str, index: int, values: np.ndarray, chunk_rows: int) -> None:
    """Write one chunk of an uncompressed array, padding the last with zeros."""
    padding = [(0, chunk_rows - len(values))] + [(0, 0)] * (values.ndim - 1)
    write_checked(chunk_path(path, index, values.ndim), np.pad(values, padding))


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
                files += [chunk_path(node, n, len(shape)).lstrip("/") for n in range(count)]
            files.append(name)
    return files


def copy_files(pairs: list[tuple[str, str]]) -> None:
    """Copy a store's files as they are, refusing a chunk that is missing or damaged."""
    for source, target in pairs:
        if source.endswith("zarr.json"):
            stores.read_metadata(posixpath.dirname(source))
            paths.write_bytes(target, paths.read_bytes(source))
        else:
            write_checked(target, read_checked(source))
