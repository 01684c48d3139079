"""Output is built aside, in OUTPUT.partial, and takes its place only when it is whole."""

import json
import logging
import os
import posixpath
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage import paths
from salsa_dr.storage.locks import exclusive
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.stores import FORMAT_VERSION, store_kind

log = logging.getLogger(__name__)

_WORTH_KEEPING_SECONDS = 10.0


@dataclass(frozen=True)
class Stage:
    """Where to write the output, and a folder for work files. Both survive a kill."""

    path: str
    scratch: str


@contextmanager
def staged(
    path: PathLike, identity: Any, overwrite: bool = False, kind: str = "dataset"
) -> Iterator[Stage]:
    """Lock an output, give a place to build it, and move it into place on success.

    Parameters
    ----------
    identity : JSON
        What the work depends on. Unfinished work of another identity is discarded.
    kind : str
        The kind of store that will be written, or "file". Only the same kind is ever replaced.
    """
    output = paths.canonical(path)  # a link stays, and what it points to is replaced
    home = f"{output}.partial"
    stage = Stage(f"{home}/output", f"{home}/scratch")
    label = json.dumps([FORMAT_VERSION, kind, identity], sort_keys=True).encode()
    began, resumed, keep = time.monotonic(), False, True
    foreign = paths.exists(home) and not _names_in(home) & {"lock", "identity", "ready"}
    if foreign and paths.list_files(home):
        raise StoreError(f"The folder {home} is in the way. Move it, or choose another output.")
    try:
        with exclusive(f"{home}/lock", str(path)):
            try:
                _finish_cut_swap(stage.path, output, home)
                resumed = (begun := paths.read_if_there(f"{home}/identity")) is not None
                _require_replaceable(output, kind, overwrite)
                if resumed and begun != label:
                    log.warning("%s was begun from other input or options; starting anew.", home)
                    resumed = False
                if not resumed:
                    _empty(home)
                    paths.write_bytes(f"{home}/identity", label)
                yield stage
            except InputError:
                keep = resumed or time.monotonic() - began > _WORTH_KEEPING_SECONDS
                raise
            else:
                paths.remove(f"{home}/identity")
                _swap(stage.path, output, home, kind)
                keep = False
            finally:
                if not keep:
                    _empty(home)
    finally:
        if not keep:
            paths.remove(home)


def _names_in(home: str) -> set[str]:
    filesystem, folder = paths.locate(home)
    try:
        return {posixpath.basename(name) for name in filesystem.ls(folder, detail=False)}
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _empty(home: str) -> None:
    """Remove the work, its identity first, so that what a kill leaves of it is never resumed."""
    there = _names_in(home)
    for name in ("identity", "scratch", "output", "old", "ready"):
        if name in there:
            paths.remove(f"{home}/{name}")


def _require_replaceable(output: str, kind: str, overwrite: bool) -> None:
    filesystem, name = paths.locate(output)
    if not filesystem.exists(name):
        return
    found = "file" if filesystem.isfile(name) else store_kind(output)
    if found is None and not paths.list_files(output):
        return
    if found != kind:
        raise StoreError(
            f"{output} exists and is {f'a {found}' if found else 'a folder of other files'}, so "
            f"a {kind} will not replace it. Choose another output."
        )
    if not overwrite:
        raise StoreError(f"{output} exists. Add --overwrite (overwrite=True) to replace it.")


def _finish_cut_swap(built: str, output: str, home: str) -> None:
    """Complete a swap that a kill cut short, so that one whole version is always at `output`."""
    if kind := paths.read_if_there(f"{home}/ready"):
        if paths.exists(built):
            _swap(built, output, home, kind.decode())
        paths.remove(f"{home}/ready")


def _swap(built: str, output: str, home: str, kind: str) -> None:
    paths.write_bytes(f"{home}/ready", kind.encode())
    (filesystem, source), target = paths.locate(built), paths.locate(output)[1]
    if paths.is_local(output):
        if os.path.isdir(target):
            os.rename(target, f"{home}/old")
        os.replace(source, target)
    elif kind == "file":
        filesystem.cp_file(source, target)
    else:  # object stores cannot rename: unmark the old store, copy, and mark the new one last
        members = [name for name in paths.list_files(built) if name != "zarr.json"]
        paths.remove(f"{output}/zarr.json")
        paths.remove(output)
        filesystem.copy([f"{source}/{n}" for n in members], [f"{target}/{n}" for n in members])
        filesystem.cp_file(f"{source}/zarr.json", f"{target}/zarr.json")
    paths.remove(f"{home}/ready")
