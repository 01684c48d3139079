"""The disposable cache: results that can be worked out again, kept outside every store."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

KEPT_DAYS = 30
_DAY = 86_400


def cache_folder(kind: str, *key: object) -> Path:
    """Return a local folder for results of some `kind`, which depend on nothing but the `key`.

    The key's parts are text, numbers or None. Any file in the folder may be gone at any time.
    """
    root = Path(os.environ.get("SALSA_DR_CACHE") or platformdirs.user_cache_path("salsa_dr"))
    shelf = root / f"salsa-dr-{kind}"
    shelf.mkdir(mode=0o700, parents=True, exist_ok=True)  # the data may be confidential
    folder = shelf / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    folder.mkdir(exist_ok=True)
    os.utime(folder)
    _remove_unused(shelf)
    return folder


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
