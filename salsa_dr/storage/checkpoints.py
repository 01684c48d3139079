"""Checkpoints: a solver's named results and loops, saved every few seconds and when it is stopped.

A solver wraps each stage in `remember` and each loop in `iterate`. Run again, it skips what is
done and enters its loops where they were, so it ends with the same bits as an unbroken run.
"""

import json
import logging
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import numpy as np

from salsa_dr.errors import InputError, SalsaError
from salsa_dr.storage import paths
from salsa_dr.storage.paths import PathLike
from salsa_dr.storage.serialization import pack, unpack

log = logging.getLogger(__name__)

SAVE_SECONDS = 2.0
# After a slower save the wait grows in proportion, so that saving takes 5% of the time at most.
_QUICK_SAVE_SECONDS = 0.1
_FILE = "checkpoint.npz"


class _Loop(Protocol):
    @property
    def done(self) -> bool: ...


Value = TypeVar("Value")
State = TypeVar("State", bound=_Loop)


class Checkpoint:
    """Holds values made of `storable` dataclasses, arrays and JSON. With no file it only runs."""

    def __init__(self, file: str | None = None, identity: str = "") -> None:
        self._file, self._identity = file, identity
        self._values: dict[str, Any] = self._load() if file and paths.exists(file) else {}
        self._scope, self._due = "", time.monotonic() + SAVE_SECONDS

    @property
    def folder(self) -> str | None:
        """Where the checkpoint is kept, if anywhere. Files that resuming needs belong there."""
        return self._file and self._file.rpartition("/")[0]

    def remember(self, name: str, compute: Callable[[], Value]) -> Value:
        """Return the value saved under `name`, or compute and save it."""
        key = f"{self._scope}{name}"
        return self._values[key] if key in self._values else self._run(key, compute)

    def iterate(self, name: str, start: State, step: Callable[[State], State]) -> State:
        """Apply `step` until the state is `done`, from the state saved under `name` if any."""
        key = f"{self._scope}{name}"
        state: State = self._values.get(key, start)
        while not state.done:
            state = self._run(key, step, state)
        return state

    def recall(self, name: str, default: Value) -> Value:
        """Return the value saved under `name`, or else `default`."""
        return self._values.get(f"{self._scope}{name}", default)

    def note(self, name: str, value: object) -> None:
        """Put `value` under `name`, to be saved with the next checkpoint."""
        self._run(f"{self._scope}{name}", lambda: value)

    def _run(self, key: str, compute: Callable[..., Value], *arguments: object) -> Value:
        outer, self._scope = self._scope, f"{key}/"
        try:
            value = compute(*arguments)
        finally:
            self._scope = outer
        # One assignment drops the inner values and adds their result, so no signal parts them.
        kept = {name: one for name, one in self._values.items() if not name.startswith(f"{key}/")}
        self._values = kept | {key: value}
        if time.monotonic() >= self._due:
            self.save()
        return value

    def save(self) -> None:
        began = time.monotonic()
        if self._file and self._values:
            arrays: dict[str, np.ndarray] = {}
            index = json.dumps([self._identity, pack(self._values, arrays), [*arrays]])
            with paths.writing(self._file) as file:
                np.savez(file, np.frombuffer(index.encode(), np.uint8), *arrays.values())
        now = time.monotonic()
        self._due = now + SAVE_SECONDS * max(1.0, (now - began) / _QUICK_SAVE_SECONDS)

    def _load(self) -> dict[str, object]:
        filesystem, name = paths.locate(self._file or "")
        try:
            with filesystem.open(name) as file, np.load(file) as saved:
                index, *values = saved.values()
            identity, packed, names = json.loads(index.tobytes())
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
            log.warning("The checkpoint %s is damaged; starting anew.", self._file)
            return {}
        if identity != self._identity:
            log.warning(
                "The checkpoint %s is of other data or parameters; starting anew.", self._file
            )
            return {}
        log.info("Resuming from %s.", self._file)
        return dict(unpack(packed, dict(zip(names, values, strict=True))))


@contextmanager
def checkpointing(
    folder: PathLike | None, identity: Callable[[], object], keep: bool = False
) -> Iterator[Checkpoint]:
    """Keep a checkpoint in `folder`, if one is given, for work that depends on `identity()`.

    It is saved if the work is interrupted or loses its workers or its storage, and removed when
    it is finished, unless `keep`.
    """
    if folder is None:
        yield Checkpoint()
        return
    file = f"{paths.absolute(folder)}/{_FILE}"
    checkpoint = Checkpoint(file, json.dumps(identity(), sort_keys=True))
    try:
        yield checkpoint
    except KeyboardInterrupt:
        checkpoint.save()
        raise
    except (SalsaError, OSError) as error:
        if not isinstance(error, InputError):
            with suppress(OSError):
                checkpoint.save()
        raise
    if keep:
        checkpoint.save()
    else:
        paths.remove(file)
