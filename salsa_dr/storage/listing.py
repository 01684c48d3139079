"""Finding input files, and telling cheaply whether they have changed."""

import glob
import hashlib
import json
import os
import posixpath
import re
import zipfile
from typing import Any

from salsa_dr.errors import InputError
from salsa_dr.storage import paths, stores
from salsa_dr.storage.paths import PathLike

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_VERSIONS = ("ETag", "etag", "mtime", "Last-Modified")  # as fsspec's file systems call it
_SIDE_FILES = re.compile(
    r"(^|/)([._]|readme[^/]*$)|\.(md5|crc|sha\d+)$|\.(zarr|partial)/", re.IGNORECASE
)


def is_zarr(path: PathLike) -> bool:
    return any(paths.exists(f"{path}/{mark}") for mark in _ZARR_MARKS)


def is_zarr_array(path: PathLike) -> bool:
    """Whether there is a Zarr array at `path`, rather than a group or nothing."""
    if metadata := stores.find_metadata(path):
        return metadata.get("node_type") == "array"
    return paths.exists(f"{path}/.zarray")


def expand(path: PathLike) -> list[str]:
    """Return the files that a path stands for: itself, a folder's, or a pattern's, by name."""
    filesystem, name = paths.locate(path)
    whole = paths.absolute(path)
    if filesystem.isfile(name) or is_zarr(whole):
        return [whole]
    if whole.endswith(".zarr") and (filesystem.exists(name) or paths.exists(f"{whole}.partial")):
        return [whole]  # for `open_store` to say what is wrong with it
    if filesystem.isdir(name):
        found = [f"{whole}/{n}" for n in paths.list_files(whole) if not _SIDE_FILES.search(n)]
    else:
        matches = filesystem.glob(name) if glob.has_magic(name) else []
        data = [match for match in matches if not _SIDE_FILES.search(posixpath.basename(match))]
        found = [paths.absolute(filesystem.unstrip_protocol(match)) for match in data or matches]
    if not found:
        raise InputError(f"{os.fspath(path)} does not exist, or holds no files. Check the path.")
    return sorted(found, key=_in_counting_order)


def _in_counting_order(name: str) -> tuple[list[Any], str]:
    """Sort part.2 before part.10."""
    pieces = re.split(r"(\d+)", name)
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], name


def zip_members(path: str) -> list[str]:
    """Return the names of the data files in a zip archive."""
    filesystem, name = paths.locate(path)
    try:
        with filesystem.open(name) as file, zipfile.ZipFile(file) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        raise InputError(f"{path} is truncated, or is no zip archive. Download it again.") from None
    members = [name for name in names if not name.endswith("/") and not _SIDE_FILES.search(name)]
    if not members:
        raise InputError(f"{path} holds no data files. Is it the right archive?")
    return members


def stamp(path: str) -> str:
    """Return a hash of the size and version of a file, or of all those below a folder."""
    filesystem, name = paths.locate(path)
    info = filesystem.info(name)
    files = filesystem.find(name, detail=True) if info["type"] == "directory" else {name: info}
    marks = [
        (file, about["size"], next((about[key] for key in _VERSIONS if about.get(key)), None))
        for file, about in sorted(files.items())
    ]
    return hash_json(marks)


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
