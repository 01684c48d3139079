"""One writer for each output. A lock does not outlive a killed owner."""

import errno
import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from salsa_dr.errors import StoreError
from salsa_dr.storage import paths

HEARTBEAT_SECONDS = 2.0
_SILENT_BEATS = 5  # a lease whose owner misses this many is free
_UNWRITABLE = (errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG)


@contextmanager
def exclusive(lock: str, output: str) -> Iterator[None]:
    """Hold the file `lock`, or refuse because another job is writing `output`."""
    busy = StoreError(f"Another job is writing {output}. Wait for it, or choose another output.")
    with ExitStack() as held:
        try:
            if not (paths.is_local(lock) and _flock(lock, held, busy)):
                held.enter_context(_lease(lock, busy))
        except OSError as error:
            if not isinstance(error, PermissionError) and error.errno not in _UNWRITABLE:
                raise
            why = error.strerror or error
            raise StoreError(f"Cannot write {output}: {why}. Choose another place.") from None
        yield


def _flock(lock: str, held: ExitStack, busy: StoreError) -> bool:
    """Take a kernel lock. Return False on file systems, such as some Lustre mounts, with none."""
    os.makedirs(os.path.dirname(lock), exist_ok=True)
    descriptor = os.open(lock, os.O_CREAT | os.O_RDWR, 0o666)
    held.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise busy from None
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return False
        raise
    if not os.path.exists(lock) or not os.path.samestat(os.stat(lock), os.fstat(descriptor)):
        raise busy  # its owner finished between our open and our lock
    return True


@contextmanager
def _lease(lock: str, busy: StoreError) -> Iterator[None]:
    """Hold a lock by rewriting its file every few seconds, for stores with no kernel locks."""

    def holder() -> bytes:
        return paths.read_if_there(lock) or b""

    def beat() -> bytes:
        paths.write_bytes(lock, mark := os.urandom(16))
        return mark

    if seen := holder():
        for _ in range(_SILENT_BEATS):
            time.sleep(HEARTBEAT_SECONDS)
            if holder() != seen:
                raise busy
    mark = beat()
    time.sleep(HEARTBEAT_SECONDS / 4)  # of two jobs that start together, the later writer wins
    if holder() != mark:
        raise busy

    def keep() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # one request that fails must not end the lease
                beat()

    released, keeper = threading.Event(), threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        paths.remove(lock)
