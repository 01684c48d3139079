"""Output is built aside, in OUTPUT.partial, and takes its place only when it is whole.

Each run works in a folder of a new name there, into which it moves the work that it resumes. So
what a worker of an earlier run writes late goes astray, and changes nothing.
"""

import json
import logging
import os
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from salsa_dr.errors import InputError, StoreError
from salsa_dr.storage import paths
from salsa_dr.storage.chunk_files import member_files, read_checked
from salsa_dr.storage.locks import exclusive
from salsa_dr.storage.outputs import FILE, PICTURE, require_writable, work_folder
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.stores import FORMAT_VERSION

log = logging.getLogger(__name__)

_WORTH_KEEPING_SECONDS = 10.0
_VERIFYING_THREADS = 8
_RUN = re.compile(r"run-(\d+)")
_MARKS = {"lock", "identity", "ready"}  # any of these shows that a work folder is ours


@dataclass(frozen=True)
class Stage:
    """Where to write the output, and a folder for work files. Both survive a kill."""

    path: str
    scratch: str
    output: str  # where it will stand
    # Folders of the output whose writers have flushed all that is in them.
    flushed: set[str] = field(default_factory=set, compare=False)

    def side_file(self, ending: str) -> str:
        """Return where to write the file that will stand beside the output, with this ending."""
        return f"{self.scratch}/beside{ending}"


@contextmanager
def staged(
    path: PathLike,
    identity: object,
    overwrite: bool = False,
    kind: str = "dataset",
    *,
    inputs: object = (),
    side_files: Sequence[str] = (),
) -> Iterator[Stage]:
    """Check and lock an output, give a place to build it, and move it into place on success.

    Parameters
    ----------
    identity : JSON
        What the work depends on. Unfinished work of another identity is discarded.
    kind, inputs, side_files
        What `require_writable` checks. A side file that is not written removes an older one.
    """
    output = paths.canonical(path)  # a link stays, and what it points to is replaced
    require_writable(output, overwrite, kind, inputs=inputs, side_files=side_files)
    work = _WorkFolder(output)
    work.require_ours()
    began = time.monotonic()
    try:
        with exclusive(f"{work.path}/lock", str(path)) as lock:
            resumed = work.is_begun()
            try:
                work.finish_swap()
                require_writable(output, overwrite, kind, side_files=side_files)
                resumed = work.begin([FORMAT_VERSION, kind, identity])
                yield work.stage
            except InputError:
                worth_keeping = resumed or time.monotonic() - began > _WORTH_KEEPING_SECONDS
                if lock.is_held() and not worth_keeping:
                    work.empty()
                raise
            except OSError:
                if not lock.is_held():  # the job that has it has moved the work away
                    lock.require_held()
                raise
            try:
                work.flush(verify=resumed)
                lock.require_held()
            except StoreError:
                work.forget()
                raise
            work.publish(kind, side_files)
    finally:
        with suppress(OSError):
            work.leave()


def write_file(
    path: PathLike, content: bytes, overwrite: bool, kind: str = FILE, *, inputs: object = ()
) -> None:
    """Write a small output whose content is at hand."""
    with staged(path, os.urandom(8).hex(), overwrite, kind, inputs=inputs) as stage:
        paths.write_bytes(stage.path, content)


class _WorkFolder:
    """The folder OUTPUT.partial. Each step leaves it so that the next run can go on."""

    def __init__(self, output: str) -> None:
        self.output = output
        self.path = work_folder(output)
        self.stage = self._stage_in(self.path)

    def require_ours(self) -> None:
        if not (self._names() & _MARKS or self._runs()) and paths.list_files(self.path):
            raise StoreError(
                f"The folder {self.path} is in the way. Move it, or choose another output."
            )

    def is_begun(self) -> bool:
        return paths.exists(f"{self.path}/identity")

    def begin(self, identity: object) -> bool:
        """Make ready for work of this identity, and tell whether some is already done."""
        label = json.dumps(identity, sort_keys=True).encode()
        begun = paths.read_if_there(f"{self.path}/identity")
        last = max(self._runs(), default=0)
        earlier, own = f"{self.path}/run-{last}", f"{self.path}/run-{max(time.time_ns(), last + 1)}"
        if begun == label and last:
            if paths.is_local(own):  # object stores cannot rename
                os.rename(earlier, own)
            self.stage = self._stage_in(own if paths.is_local(own) else earlier)
            return True
        if begun not in (None, label):
            log.warning("%s was begun from other input or options; starting anew.", self.path)
        self.empty()
        self.stage = self._stage_in(own)
        if paths.is_local(own):
            os.mkdir(own)
        paths.write_bytes(f"{self.path}/identity", label)
        return False

    def forget(self) -> None:
        """Keep the work from ever being resumed."""
        paths.write_bytes(f"{self.path}/identity", b"discarded")

    def empty(self) -> None:
        """Remove the work, its identity first, so that what a kill leaves is never resumed."""
        for name in sorted(self._names() - {"lock"}, key=lambda name: name != "identity"):
            paths.remove(f"{self.path}/{name}")

    def leave(self) -> None:
        """Remove the folder if it is empty, and else make sure that it is known as ours."""
        names = self._names()
        if not names:
            os.rmdir(self.path)
        elif not names & _MARKS:
            self.forget()

    def flush(self, verify: bool) -> None:
        """Put the output on the disk. `verify` it if a crash may have come before a flush."""
        built = self.stage.path
        if not paths.is_local(built):
            return
        members = [built]
        for folder, folders, files in os.walk(built):
            members += [f"{folder}/{name}" for name in (*folders, *files)]
            folders[:] = [name for name in folders if f"{folder}/{name}" not in self.stage.flushed]
        if verify and os.path.isdir(built):
            chunks = [name for name in member_files(built) if not name.endswith("zarr.json")]
            with ThreadPoolExecutor(_VERIFYING_THREADS) as threads:
                list(threads.map(_verify, (f"{built}/{name}" for name in chunks)))
        paths.flush_all(members)

    def publish(self, kind: str, side_files: Sequence[str]) -> None:
        paths.remove(f"{self.path}/identity")
        paths.write_bytes(f"{self.path}/ready", "\n".join([kind, *side_files]).encode())
        self.finish_swap()
        self.empty()

    def finish_swap(self) -> None:
        """Move a whole output into place, so that one whole version is always there."""
        ready = paths.read_if_there(f"{self.path}/ready")
        if ready is None:
            return
        kind, *side_files = ready.decode().split("\n")
        if runs := self._runs():
            self.stage = self._stage_in(f"{self.path}/run-{max(runs)}")
        if kind and paths.exists(self.stage.path):
            for ending in side_files:
                self._copy_side_file(ending)
            if paths.is_local(self.output):
                self._rename()
            else:
                self._copy(is_file=kind in (FILE, PICTURE))
        paths.remove(f"{self.path}/ready")

    def _copy_side_file(self, ending: str) -> None:
        content = paths.read_if_there(self.stage.side_file(ending))
        if content is None:
            paths.remove(self.output + ending)
        else:
            paths.write_bytes(self.output + ending, content)
            paths.flush(self.output + ending)

    def _rename(self) -> None:
        if os.path.isdir(self.output):
            paths.flush(f"{self.path}/ready")  # for a moment, only it leads to a whole store
            paths.flush(self.path)
            os.rename(self.output, f"{self.path}/old")
        os.replace(self.stage.path, self.output)
        paths.flush(os.path.dirname(self.output))

    def _copy(self, is_file: bool) -> None:
        """Object stores cannot rename: unmark the old store, copy, and mark the new one last."""
        filesystem, source = paths.locate(self.stage.path)
        target = paths.locate(self.output)[1]
        if is_file:
            filesystem.cp_file(source, target)
            return
        members = [name for name in paths.list_files(self.stage.path) if name != "zarr.json"]
        paths.remove(f"{self.output}/zarr.json")
        paths.remove(self.output)
        filesystem.copy([f"{source}/{n}" for n in members], [f"{target}/{n}" for n in members])
        filesystem.cp_file(f"{source}/zarr.json", f"{target}/zarr.json")

    def _stage_in(self, folder: str) -> Stage:
        return Stage(f"{folder}/output", f"{folder}/scratch", self.output)

    def _runs(self) -> list[int]:
        """Return the numbers of the runs' folders. Only the greatest holds work that counts."""
        return [int(found[1]) for name in self._names() if (found := _RUN.fullmatch(name))]

    def _names(self) -> set[str]:
        filesystem, folder = paths.locate(self.path)
        try:
            return {posixpath.basename(name) for name in filesystem.ls(folder, detail=False)}
        except (FileNotFoundError, NotADirectoryError):
            return set()


def _verify(chunk: str) -> None:
    """Check a chunk without holding on to its bytes."""
    read_checked(chunk)
