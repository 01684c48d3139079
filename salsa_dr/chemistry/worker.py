"""The subprocess that runs RDKit: pickled jobs come on stdin, and their results go to stdout."""

import faulthandler
import json
import os
import pickle
import signal
import sys
from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from salsa_dr.errors import STOP_SIGNALS

# `_set_timer` ends this process after so many seconds, even inside C++. Zero stops the timer.
# TIMED_OUT is the exit status that it then has.
if sys.platform == "win32":
    TIMED_OUT = 1
    _NOWHERE = os.open(os.devnull, os.O_WRONLY)

    def _set_timer(seconds: float) -> None:
        """Count by the clock, since Windows has no timer of processor time."""
        faulthandler.cancel_dump_traceback_later()
        if seconds:
            faulthandler.dump_traceback_later(seconds, file=_NOWHERE, exit=True)
else:
    TIMED_OUT = -signal.SIGPROF

    def _set_timer(seconds: float) -> None:
        """Count processor time, so that a busy or suspended machine rejects nothing."""
        signal.setitimer(signal.ITIMER_PROF, seconds)


@cache
def _function(name: str, settings: str) -> Callable[[object], object]:
    """Import a function, or else a class, and make its instance from the JSON `settings`."""
    found = resolve_name(name)
    arguments = json.loads(settings)
    return found if arguments is None else found(arguments)


def _apply(name: str, settings: str, items: list[object], timeout: float) -> list[object]:
    """Return each item's result, or the reason why it has none."""
    function = _function(name, settings)
    results: list[object] = []
    for item in items:
        _set_timer(timeout)
        try:
            results.append(function(item))
        except Exception as error:  # RDKit raises several kinds, each about this one molecule
            results.append(" ".join(str(error).split())[:200])
    _set_timer(0)
    return results


def serve() -> None:
    """Work until stdin closes, which it does however the parent ends."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a queue signals the whole job; the parent decides
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # whatever RDKit prints must not get among the results
        reply: object = "ready"
        while True:
            pickle.dump(reply, results)
            results.flush()
            try:
                reply = _apply(*pickle.load(sys.stdin.buffer))
            except (EOFError, pickle.UnpicklingError):
                return


if __name__ == "__main__":
    serve()
