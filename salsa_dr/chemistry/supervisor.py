"""Fingerprinting in subprocesses, so that threads run in parallel and no molecule ends the run."""

import atexit
import json
import os
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from salsa_dr.errors import SalsaError
from salsa_dr.storage.feature_specs import FeatureSpec

DEFAULT_TIMEOUT = 20.0
_DRAWING_TIMEOUT = 2.0
_FINGERPRINTING = "salsa_dr.chemistry.fingerprinting"
WORKER_COMMAND = [sys.executable, "-P", "-m", "salsa_dr.chemistry.worker"]


@dataclass
class Fingerprinted:
    """The outcome for a list of structures. Rejected ones have rows of zeros."""

    packed: np.ndarray
    changed: np.ndarray
    smiles: list[str]
    rejected: dict[int, str]


class _Died(Exception):
    """The subprocess ended during a job. The argument is its exit status."""


class _Worker:
    def __init__(self) -> None:
        # Not multiprocessing: Dask's workers are daemons, which it allows no children.
        environment = {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
        self.process: Any = subprocess.Popen(
            WORKER_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment,
            process_group=0,
        )
        self.ready = False

    def run(self, job: tuple) -> list:
        try:
            self.ready = self.ready or bool(pickle.load(self.process.stdout))
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self.process.wait()
            self.close()
            if self.ready:
                raise _Died(status) from None
            raise SalsaError(f"RDKit's process did not start (exit status {status}).") from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.process.kill()
        with suppress(BrokenPipeError), self.process:
            pass


# Subprocesses wait here between jobs: there are as many as threads have needed at one time.
_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _run(job: tuple) -> list:
    try:
        worker = _idle.pop()
    except IndexError:
        worker = _Worker()
    if worker.process.poll() is not None:
        worker.close()
        return _run(job)
    results = worker.run(job)
    _idle.append(worker)
    return results


def fingerprint(
    structures: list[str], molblocks: bool, spec: FeatureSpec, timeout: float | None = None
) -> Fingerprinted:
    """Fingerprint SMILES or mol blocks. One that stalls or crashes RDKit is rejected."""
    maker = "MolBlockFeaturizer" if molblocks else "Featurizer"
    return _collect(each(f"{_FINGERPRINTING}:{maker}", spec, structures, timeout), spec)


def depict(smiles: list[str]) -> list[bytes]:
    """Lay structures out as `depiction.depict` does. One that fails gets an empty drawing."""
    drawings = each("salsa_dr.chemistry.depiction:depict", None, smiles, _DRAWING_TIMEOUT)
    return [b"" if isinstance(drawing, str) else drawing for drawing in drawings]


def substructures(smiles: list[str], spec: FeatureSpec) -> list:
    """Return what `fingerprinting.Substructures` gives for each structure, or why it gave none."""
    return each(f"{_FINGERPRINTING}:Substructures", spec, smiles)


def each(name: str, settings: object, items: list, timeout: float | None = None) -> list:
    """Apply a function to each item, in a subprocess.

    Parameters
    ----------
    name : str
        What the subprocess imports, as "module:name". With `settings` of None it is the function.
        Otherwise it is called once, with the settings, and returns the function.
    settings : dict, list or None
        Anything that JSON can hold.
    items : list
        The function's arguments, one for each call.
    timeout : float, optional
        The seconds of processor time that one item may take.

    Returns
    -------
    list
        The results. Where an item raised an error, stalled or crashed, a string gives the reason,
        so the function should not return a bare string itself.
    """
    timeout = timeout or DEFAULT_TIMEOUT

    def run(some: list) -> list:
        return _run((name, json.dumps(settings), some, timeout))

    def alone(item: object) -> object:
        try:
            return run([item])[0]
        except _Died as death:
            if death.args[0] == -signal.SIGPROF:
                return f"timed out after {timeout:g} s"
            return "crashed RDKit"

    try:
        return run(items) if items else []
    except _Died:  # only an item that fails again, alone, is to blame
        return [alone(item) for item in items]


def _collect(results: list, spec: FeatureSpec) -> Fingerprinted:
    unused = int(spec["fingerprint"] == "maccs")  # RDKit's bit 0
    n_bits = spec["n_features"] + unused
    blank = (bytes(-(-n_bits // 8)), False, "")
    rejected = {index: why for index, why in enumerate(results) if isinstance(why, str)}
    good = [blank if isinstance(result, str) else result for result in results]
    raw = np.frombuffer(b"".join(result[0] for result in good), np.uint8)
    bits = np.unpackbits(raw.reshape(len(good), len(blank[0])), axis=1, bitorder="little")
    changed = np.array([result[1] for result in good], bool)
    smiles = [result[2] for result in good]
    return Fingerprinted(np.packbits(bits[:, unused:n_bits], axis=1), changed, smiles, rejected)
