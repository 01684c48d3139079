"""Finding input files, and telling cheaply whether they have changed."""

import glob
import hashlib
import json
import os
import re
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase

from fsspec import AbstractFileSystem

from salsa_dr.errors import InputError
from salsa_dr.storage import paths, stores
from salsa_dr.storage.paths import PathLike

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_VERSIONS = ("ETag", "etag", "mtime", "Last-Modified")  # as fsspec's file systems call it
# The names of files and folders that lie beside data and hold none.
_NOT_DATA = re.compile(
    r"""
    \..* | ~\$.* | __MACOSX | thumbs\.db | desktop\.ini           # hidden by the system or Excel
    | readme[^.]* | readme.*\.(md|rst|txt|html|pdf)
    | .*\.(md5|crc|sha\d+) | (md5|sha\d+)sums?(\.txt)?
    | _SUCCESS | _(common_|spark_)?metadata | _temporary | _(started|committed)_\w+  # Spark's
    | .*\.partial                                                 # an unfinished output
    """,
    re.IGNORECASE | re.VERBOSE,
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
    try:
        matches = [name] if filesystem.isdir(name) else _matches(filesystem, name)
        found = {file for match in matches for file in _data_at(filesystem, match)}
    except OSError as error:
        raise InputError(
            f"Cannot list all of {os.fspath(path)}: {error}. Make that readable, or name the "
            "files to read."
        ) from error
    if not found:
        raise InputError(f"{os.fspath(path)} does not exist, or holds no files. Check the path.")
    files = (paths.absolute(filesystem.unstrip_protocol(file)) for file in found)
    return sorted(files, key=_in_counting_order)


# fsspec's `find` and `glob` pass over folders that cannot be read and links to folders, so the
# functions below walk with `ls`, which raises.


def _entries(filesystem: AbstractFileSystem, folder: str) -> dict[str, bool]:
    """Return the names in a folder, and whether each is a folder or a link to one."""
    entries = {}
    for entry in filesystem.ls(folder or "/", detail=True):
        path = entry["name"].rstrip("/")
        if path != folder:  # S3's console makes an empty object with the folder's own name
            linked = entry.get("islink") and filesystem.isdir(path)
            entries[path.rpartition("/")[2]] = bool(linked) or entry["type"] == "directory"
    return entries


def _data_at(filesystem: AbstractFileSystem, path: str) -> Iterator[str]:
    """Yield a file or Zarr store itself, or the data files and Zarr stores below a folder."""
    if filesystem.info(path)["type"] != "directory" or is_zarr(filesystem.unstrip_protocol(path)):
        yield path
        return
    for name, is_folder in _entries(filesystem, path).items():
        inner = f"{path}/{name}"
        if name == "_delta_log":
            raise InputError(
                f"{path} is a Delta Lake table, whose files also hold rows that were deleted or "
                "replaced. Export it as plain Parquet."
            )
        if _NOT_DATA.fullmatch(name):
            continue
        if not is_folder:
            yield inner
        elif not _is_output(filesystem.unstrip_protocol(inner)):
            yield from _data_at(filesystem, inner)


def _is_output(folder: str) -> bool:
    """Whether a folder is a store of ours. One that is being moved into place has no root yet."""
    return bool(stores.store_kind(folder)) or (folder.endswith(".zarr") and not is_zarr(folder))


def _matches(filesystem: AbstractFileSystem, pattern: str) -> Iterator[str]:
    """Yield the paths that fit a pattern, listing only the folders in which one could lie."""
    parts = pattern.split("/")
    wild = [number for number, part in enumerate(parts) if glob.has_magic(part)]
    if wild and filesystem.isdir((root := "/".join(parts[: wild[0]])) or "/"):
        yield from _matches_in(filesystem, root, parts[wild[0] :])


def _matches_in(filesystem: AbstractFileSystem, folder: str, parts: list[str]) -> Iterator[str]:
    part, *rest = parts
    if part == "**":
        yield from _matches_in(filesystem, folder, rest) if rest else [folder]
    for name, is_folder in _entries(filesystem, folder).items():
        unwanted = _NOT_DATA.fullmatch(name) and not _NOT_DATA.fullmatch(part)
        if unwanted or not (name == part or fnmatchcase(name, part)):
            continue
        if is_folder and rest:
            yield from _matches_in(filesystem, f"{folder}/{name}", parts if part == "**" else rest)
        elif not rest and part != "**":
            yield f"{folder}/{name}"


def _in_counting_order(name: str) -> tuple[list[int | str], str]:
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
    files = [name for name in names if not name.endswith("/")]
    members = [name for name in files if not any(map(_NOT_DATA.fullmatch, name.split("/")))]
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


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
