"""The cache of compiled kernels: one file for each, named by all that its machine code depends on.

Numba's own cache watches only the file that defines a kernel, and keeps an index that two
processes can mix up. Here a file's name fixes its content, so any number of processes may write at
once. A file that cannot be read or written only costs the time to compile again.

Processes that miss the same file take turns, so the first compiles it and the others load it.
"""

import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.codegen import CPUCodegen
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^ *from salsa_dr\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_VERSIONS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
_MOST_WAIT_SECONDS = 60.0  # for another process's compiling, which may have been stopped
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class MachineCodeCache(NullCache):
    """Keeps one kernel's machine code, for each signature that it is compiled for."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._source = _source_digest(Path(inspect.getfile(function)))
        self._turn = ExitStack()

    def compile_in_turn(self, compile_or_load: Callable[[object], object], sig: object) -> object:
        """Call a dispatcher's `compile`, and end the turn that it may have taken."""
        with global_compiler_lock, self._turn:
            return compile_or_load(sig)

    def load_overload(self, sig: object, target_context: Any) -> CompileResult | None:
        """Return the cached code, or None to have Numba compile it."""
        target_context.refresh()
        name = self._file_name(sig, target_context.codegen())
        if (code := _read_code(name)) is None:
            self._wait_for_turn(name)
            if (code := _read_code(name)) is None:
                return None
            self._turn.close()
        return CompileResult._rebuild(target_context, *pickle.loads(code))

    def _wait_for_turn(self, name: str) -> None:
        from filelock import FileLock

        for folder in _folders():
            with suppress(OSError, NotImplementedError):
                folder.mkdir(parents=True, exist_ok=True)
                with suppress(TimeoutError):
                    self._turn.enter_context(FileLock(folder / f"{name}.lock", _MOST_WAIT_SECONDS))
                return

    def save_overload(self, sig: object, cres: Any) -> None:
        """Save newly compiled code in the first folder that takes it."""
        if cres.library.has_dynamic_globals:  # it holds addresses that only this process has
            return
        name = self._file_name(sig, cres.codegen)
        code = dumps(cres._reduce())
        for folder in _folders():
            try:
                _write_whole(folder / name, hashlib.sha256(code).digest() + code)
            except OSError as error:
                log.debug("Cannot cache %s in %s: %s", self._name, folder, error)
            else:
                return

    def _file_name(self, signature: object, codegen: CPUCodegen) -> str:
        cpu = codegen.magic_tuple()
        checks = os.environ.get("NUMBA_BOUNDSCHECK")
        key = repr((self._source, signature, cpu, _VERSIONS, checks))
        return f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


def _folders() -> list[Path]:
    """Return where machine code may be, in order: beside the source, or in the user's cache."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "salsa_dr")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "__pycache__", Path(user_cache, "salsa_dr", "kernels")]


def _read_code(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                return code
    return None


def _write_whole(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    aside = file.with_suffix(f".{os.urandom(8).hex()}.partial")
    try:
        aside.write_bytes(content)
        aside.replace(file)
    finally:
        aside.unlink(missing_ok=True)


@cache
def _source_digest(module: Path) -> str:
    """Hash a module, and every module of the package that it imports, directly or not."""
    digests: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imported = _read_module(file)
            waiting += imported
    return hashlib.sha256("".join(sorted(digests.values())).encode()).hexdigest()


@cache
def _read_module(file: Path) -> tuple[str, list[Path]]:
    """Return the hash of a module's source, and the package's modules that it imports."""
    source = file.read_bytes()
    candidates = []
    for dotted, names in _IMPORT.findall(source):
        origin = _PACKAGE.joinpath(*dotted.decode().split("."))
        candidates.append(origin.with_suffix(".py"))
        if origin.is_dir():
            candidates += [origin / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
    return hashlib.sha256(source).hexdigest(), [one for one in candidates if one.is_file()]
