"""Work on files, which goes to the workers that can see them, and otherwise stays on the driver."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from salsa_dr.execution.executor import Executor, Item, Result
from salsa_dr.storage import paths

log = logging.getLogger(__name__)


class Unseen(Exception):
    """A worker does not find the file that is the argument."""


@dataclass(frozen=True)
class Permit:
    """Files that a worker must find before it works. The driver removes one to call work off."""

    files: tuple[str, ...]

    def require(self) -> None:
        for file in self.files:
            with suppress(Exception):  # this worker may lack a file system's library or its keys
                if paths.exists(file):
                    continue
            raise Unseen(file)


class Workplace:
    """A `folder` in which the workers are to write, and other paths that they `need` to see.

    Use it as a context manager. Without a folder, the driver does all the work.
    """

    def __init__(self, executor: Executor, folder: str | None, need: Sequence[str] = ()) -> None:
        self.executor, self.folder = executor, folder
        self._token = f"{folder}/running/{os.urandom(8).hex()}"
        self.permit = Permit((self._token, *need))
        self._has_told = False

    def __enter__(self) -> "Workplace":
        if self.folder:
            paths.remove(f"{self.folder}/running")  # so the workers of a killed driver stop
        return self

    def __exit__(self, *error: object) -> None:
        self._call_off()

    @contextmanager
    def attempts(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Iterator[Result | None]]:
        """Give the workers' results in order, with None where a worker did not see the files.

        A long function should call `permit.require` now and then, so that it can be called off.
        """
        paths.write_bytes(self._token, b"")
        outcomes = self.executor.map(partial(_attempt, self.permit, function), items)
        assert isinstance(outcomes, Generator)
        try:
            yield map(self._result, outcomes)
        except BaseException as error:
            self._call_off()
            outcomes.throw(error)  # for the executor to wait for the items that are under way
            raise

    def each(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield `function(item)`, which is never None: from a worker if it can, else the driver."""
        if self.folder is None:
            yield from map(function, items)
            return
        with self.attempts(function, items) as results:
            for item, result in zip(items, results, strict=True):
                yield function(item) if result is None else result

    def _result(self, outcome: Result | Unseen) -> Result | None:
        if not isinstance(outcome, Unseen):
            return outcome
        if not self._has_told:
            place = self.folder if outcome.args[0] == self._token else outcome.args[0]
            log.info("A worker cannot see %s, so the driver reads and writes for it.", place)
            self._has_told = True
        return None

    def _call_off(self) -> None:
        if self.folder:
            paths.remove(self._token)


def _attempt(permit: Permit, function: Callable[[Item], Result], item: Item) -> Result | Unseen:
    try:
        permit.require()
        return function(item)
    except Unseen as unseen:
        return Unseen(*unseen.args)
