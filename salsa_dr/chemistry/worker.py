"""The subprocess that runs RDKit: pickled jobs come on stdin, and their results go to stdout."""

import json
import os
import pickle
import signal
import sys
from collections.abc import Callable
from functools import cache

from salsa_dr.chemistry.depiction import depict
from salsa_dr.chemistry.fingerprinting import Featurizer, Substructures


@cache
def _featurizer(spec: str) -> Callable[[str, bool], object]:
    """Return what makes a kind of fingerprint; for no kind, a drawing."""
    if not (found := json.loads(spec)):
        return depict
    return (Substructures if found["fingerprint"] == "substructures" else Featurizer)(found)


def _featurize(spec: str, structures: list[str], molblocks: bool, timeout: float) -> list[object]:
    """Return each structure's result, or the reason why it has none."""
    featurize = _featurizer(spec)
    results: list[object] = []
    for text in structures:
        # The timer ends this process, even inside C++. It counts processor time, so that a busy
        # or suspended machine rejects nothing.
        signal.setitimer(signal.ITIMER_PROF, timeout)
        try:
            results.append(featurize(text, molblocks))
        except Exception as error:  # RDKit raises several kinds, each about this one molecule
            results.append(" ".join(str(error).split())[:200])
    signal.setitimer(signal.ITIMER_PROF, 0)
    return results


def serve() -> None:
    """Work until stdin closes, which it does however the parent ends."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)  # a queue signals the whole job; the parent decides
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with os.fdopen(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # whatever RDKit prints must not get among the results
        reply: object = "ready"
        while True:
            pickle.dump(reply, results)
            results.flush()
            try:
                reply = _featurize(*pickle.load(sys.stdin.buffer))
            except (EOFError, pickle.UnpicklingError):
                return


if __name__ == "__main__":
    serve()
