"""The disposable cache: results that can be worked out again, kept outside every store."""

import hashlib
import logging
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import pyarrow as pa

from salsa_dr.errors import StoreError
from salsa_dr.storage.chunk_files import read_checked, write_checked

log = logging.getLogger(__name__)

KEPT_DAYS = 30
_DAY = 86_400


def cache_folder(kind: str, *key: object) -> Path:
    """Return a local folder for results of some `kind`, which depend on nothing but the `key`.

    The key's parts are text, numbers or None. Any file in the folder may be gone at any time.
    """
    root = Path(os.environ.get("SALSA_DR_CACHE") or platformdirs.user_cache_path("salsa_dr"))
    shelf = root / f"salsa-dr-{kind}"
    shelf.mkdir(mode=0o700, parents=True, exist_ok=True)  # the data may be confidential
    folder = shelf / _digest(key)
    folder.mkdir(exist_ok=True)
    os.utime(folder)
    _remove_unused(shelf)
    return folder


@dataclass(frozen=True)
class CacheEntry:
    """A table with some `name` in a `cache_folder`. A cache that fails only costs time."""

    kind: str
    key: tuple[object, ...]
    name: str

    def read(self) -> pa.Table | None:
        """Return the table, unless it is absent or damaged."""
        with suppress(OSError, StoreError):
            return pa.ipc.open_stream(read_checked(self._file())).read_all()
        return None

    def write(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table)
        try:
            write_checked(self._file(), np.frombuffer(sink.getvalue(), np.uint8))
        except OSError as error:
            log.debug("Cannot cache %s: %s", self.name, error)

    def _file(self) -> str:
        return str(cache_folder(self.kind, *self.key) / _digest(self.name))


def _digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def _remove_unused(shelf: Path) -> None:
    """Once a day, remove the folders that have not been asked for in `KEPT_DAYS`."""
    now, stamp = time.time(), shelf / "tidied"
    if stamp.exists() and now - stamp.stat().st_mtime < _DAY:
        return
    stamp.touch()
    for folder in shelf.iterdir():
        with suppress(FileNotFoundError):  # another process is tidying too
            if now - folder.stat().st_mtime > KEPT_DAYS * _DAY:
                shutil.rmtree(folder)
