"""One writer for each output, across machines. A lock does not outlive a killed owner.

Kernel locks hold only within a node on some cluster file systems, and object stores have none. So
a lock is a file that names its owner, who proves that it is alive by rewriting it.
"""

import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from salsa_dr.errors import StoreError
from salsa_dr.storage import paths

HEARTBEAT_SECONDS = 2.0
_SILENT_BEATS = 5  # a lock whose owner misses this many is free
_LOCK_BYTES = 512  # always the same, so that rewriting needs no room on a full disk
_ENDED = (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)
_UNWRITABLE = (errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)


class Lock:
    """This process's claim to write `output`, kept in `file`."""

    def __init__(self, file: str, output: str) -> None:
        self._file, self._output = file, output
        self._owner = [socket.gethostname(), str(os.getpid()), os.urandom(8).hex()]
        self._turn = threading.Lock()
        self._lost = False

    def acquire(self) -> None:
        """Take the lock, or refuse because its owner is alive."""
        if not (paths.is_local(self._file) and self._create()):
            self._outwait_owner()
            self._write()
            # Of two jobs that take a free lock together, the later writer wins.
            time.sleep(HEARTBEAT_SECONDS / (40 if paths.is_local(self._file) else 4))
            if not self.is_held():
                raise self._busy()

    def is_held(self) -> bool:
        return not self._lost and self._read()[:3] == self._owner

    def renew(self) -> None:
        """Show that the owner is alive. If another job has the lock, this tells that job too."""
        with self._turn:
            if not self._lost:
                self._lost = not self.is_held()
                self._write()

    def require_held(self) -> None:
        """Refuse to go on if any other job has held the lock since it was acquired."""
        self.renew()
        if self._lost:
            raise StoreError(
                f"Another job wrote {self._output} while this one was stalled or cut off, so the "
                "work is discarded. Run the command again, once."
            )

    def _create(self) -> bool:
        os.makedirs(os.path.dirname(self._file), exist_ok=True)
        try:
            os.close(os.open(self._file, os.O_CREAT | os.O_EXCL, 0o666))
        except FileExistsError:
            return False
        self._write()
        return True

    def _outwait_owner(self) -> None:
        seen = self._read()
        if not paths.exists(self._file) or _status_here(seen) in _ENDED:
            return
        for _ in range(_SILENT_BEATS):
            time.sleep(HEARTBEAT_SECONDS)
            if self._read() != seen or _status_here(seen) == psutil.STATUS_STOPPED:
                raise self._busy()

    def _read(self) -> list[str]:
        return (paths.read_if_there(self._file) or b"").decode(errors="replace").split()

    def _write(self) -> None:
        content = " ".join([*self._owner, os.urandom(8).hex()]).ljust(_LOCK_BYTES).encode()
        if not paths.is_local(self._file):
            paths.write_bytes(self._file, content)
            return
        # In place, because NFS may go on showing the file that a rename has replaced.
        with open(os.open(self._file, os.O_CREAT | os.O_RDWR, 0o666), "r+b") as file:
            file.write(content)

    def _busy(self) -> StoreError:
        return StoreError(
            f"Another job is writing {self._output}. Wait for it, or choose another output."
        )


def _status_here(owner: list[str]) -> str | None:
    """Return the state of the owner's process, or None if it is not on this machine."""
    if owner[:1] != [socket.gethostname()]:
        return None
    try:
        return str(psutil.Process(int(owner[1])).status())
    except psutil.NoSuchProcess:
        return str(psutil.STATUS_DEAD)
    except psutil.AccessDenied:
        return None


@contextmanager
def exclusive(file: str, output: str) -> Iterator[Lock]:
    """Hold the lock in `file`, or refuse because another job is writing `output`."""
    lock = Lock(file, output)
    try:
        lock.acquire()
    except OSError as error:
        if not isinstance(error, PermissionError) and error.errno not in _UNWRITABLE:
            raise
        why = error.strerror or error
        raise StoreError(f"Cannot write {output}: {why}. Choose another place.") from None

    def keep() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # one request that fails must not end the claim
                lock.renew()

    released = threading.Event()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield lock
    finally:
        released.set()
        keeper.join()
        if lock.is_held():
            paths.remove(file)
