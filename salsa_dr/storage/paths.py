"""Local paths and fsspec URLs, treated alike."""

import errno
import glob
import io
import os
import posixpath
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, TypeAlias

import fsspec
from fsspec.implementations.local import LocalFileSystem

from salsa_dr.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_FLUSHING_THREADS = 8
_FLUSHING_ACCESS = os.O_RDWR if os.name == "nt" else os.O_RDONLY


def locate(path: PathLike) -> tuple[fsspec.AbstractFileSystem, str]:
    """Return a path's file system, and its name there."""
    path = os.fspath(path)
    if "://" not in path:  # fsspec would read "::" in a file's name as a chain of protocols
        return LocalFileSystem(auto_mkdir=True), _with_slashes(
            os.path.abspath(os.path.expanduser(path))
        )
    # Our objects are small and our threads many; s3fs would ask for each one's size to split it.
    settings = {"max_concurrency": 1} if path.startswith("s3://") else {}
    try:
        filesystem, name = fsspec.url_to_fs(path, **settings)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot reach {path}: {error}. The extra 's3' adds S3.") from None
    filesystem.invalidate_cache()  # other processes write here too
    return filesystem, name


def _with_slashes(path: str) -> str:
    """Return a local path as fsspec spells it, which is with forward slashes on Windows too."""
    return path.replace(os.sep, "/")


def is_local(path: PathLike) -> bool:
    return isinstance(locate(path)[0], LocalFileSystem)


def absolute(path: PathLike) -> str:
    """Return a form of the path that means the same in every worker."""
    filesystem, name = locate(path)
    return name if is_local(path) else str(filesystem.unstrip_protocol(name)).rstrip("/")


def canonical(path: PathLike) -> str:
    """Return a form of the path, free of links, that can be compared with another."""
    return _with_slashes(os.path.realpath(absolute(path))) if is_local(path) else absolute(path)


def relative(path: str, start: str) -> str:
    """Return the way from `start` to `path`, both absolute; `path` itself if there is none."""
    if is_local(path) != is_local(start):
        return path
    if is_local(path):
        try:
            return _with_slashes(os.path.relpath(canonical(path), canonical(start)))
        except ValueError:  # they are on different drives
            return path
    (volume, name), (start_volume, start_name) = _split_volume(path), _split_volume(start)
    return posixpath.relpath(name, start_name) if volume == start_volume else path


def resolve(way: str, start: str) -> str:
    """Undo `relative`."""
    if "://" in way or os.path.isabs(way):
        return way
    volume, name = ("", canonical(start)) if is_local(start) else _split_volume(start)
    return volume + posixpath.normpath(posixpath.join(name, way))


def _split_volume(url: str) -> tuple[str, str]:
    protocol, _, rest = url.partition("://")
    bucket, _, name = rest.partition("/")
    return f"{protocol}://{bucket}", f"/{name}"


def exists(path: PathLike) -> bool:
    filesystem, name = locate(path)
    return bool(filesystem.exists(name))


def is_file(path: PathLike) -> bool:
    filesystem, name = locate(path)
    return bool(filesystem.isfile(name))


def size(path: PathLike) -> int:
    """Return the bytes in a file, or in all the files below a folder."""
    filesystem, name = locate(path)
    return int(filesystem.size(name) if filesystem.isfile(name) else filesystem.du(name))


def list_files(path: PathLike) -> list[str]:
    """Return the files below a folder, relative to it and sorted."""
    filesystem, name = locate(path)
    # S3's console makes an empty object for each folder, whose name ends in a slash.
    files = (file for file in filesystem.find(name) if file != name and not file.endswith("/"))
    return sorted(file[len(name) + 1 :] for file in files)


def remove(path: PathLike) -> None:
    """Remove a file or a folder, if it is there."""
    filesystem, name = locate(path)
    if isinstance(filesystem, LocalFileSystem):
        if filesystem.exists(name):
            filesystem.rm(name, recursive=True)
        return
    files = filesystem.find(name)
    for file in filter(glob.has_magic, files):  # `rm` would take the name for a pattern
        filesystem.rm_file(file)
    if plain := [file for file in files if not glob.has_magic(file)]:
        filesystem.rm(plain)
    filesystem.invalidate_cache()
    if files and (left := filesystem.find(name)):  # s3fs does not report what it was denied
        raise PermissionError(f"{left[0]} cannot be removed. Is deleting allowed there?")


def flush(path: str) -> None:
    """Wait until a local file, or a folder's list of names, is on the disk."""
    if "://" in path:
        return
    try:
        descriptor = os.open(path, _FLUSHING_ACCESS)
    except PermissionError:  # a folder on Windows, or one that may be written to but not listed
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the file system has no such call
            raise
    finally:
        os.close(descriptor)


def flush_all(members: Collection[str]) -> None:
    """Flush files and folders side by side, which a disk does sooner than one by one."""
    with ThreadPoolExecutor(_FLUSHING_THREADS) as threads:
        list(threads.map(flush, members))


def read_bytes(path: PathLike) -> bytes:
    filesystem, name = locate(path)
    return bytes(filesystem.cat_file(name))


def read_if_there(path: PathLike) -> bytes | None:
    try:
        return read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write_bytes(path: PathLike, *pieces: bytes | memoryview) -> None:
    with writing(path) as file:
        file.writelines(pieces)


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Give a file to write, so that readers see the old content or the new, never a part."""
    filesystem, name = locate(path)
    if not isinstance(filesystem, LocalFileSystem):
        yield (content := io.BytesIO())  # fsspec's own file would publish what an error cut short
        filesystem.pipe_file(name, content.getvalue())
        return
    aside = f"{name}.{os.urandom(6).hex()}.partial"
    try:
        with filesystem.open(aside, "wb") as file:
            yield file
        os.replace(aside, name)
    except BaseException:
        remove(aside)
        raise
