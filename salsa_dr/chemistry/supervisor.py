"""Fingerprinting in subprocesses, so that threads run in parallel and no molecule ends the run."""

import atexit
import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from salsa_dr.chemistry import referee
from salsa_dr.chemistry.worker import TIMED_OUT
from salsa_dr.errors import SalsaError
from salsa_dr.storage.feature_specs import FeatureSpec

DEFAULT_TIMEOUT = 20.0
_DEPICTION = "salsa_dr.chemistry.depiction:depict"
_DRAWING_TIMEOUT = 2.0
_FAST_DEPICTION = "salsa_dr.chemistry.fast_depiction:by_chematic"
_FAST_DRAWING_TIMEOUT = 0.1  # a layout takes about 0.1 ms, but on a few ring systems it never ends
_FINGERPRINTING = "salsa_dr.chemistry.fingerprinting"
_FAST_PATH = "salsa_dr.chemistry.fast_path:FastFeaturizer"
_FAST_ROWS = 1024  # chematic takes about 0.2 s for so many MACCS keys
_FAST_TIMEOUT = 5.0
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
WORKER_COMMAND = [sys.executable, "-P", "-m", "salsa_dr.chemistry.worker"]


@dataclass
class Fingerprinted:
    """The outcome for a list of structures. Rejected ones have rows of zeros."""

    packed: np.ndarray
    changed: np.ndarray
    smiles: list[str]
    rejected: dict[int, str]
    notice: str | None = None  # for the user, where chematic has lost its referee's trust

    def enter(self, rows: Sequence[int], results: list[tuple[bytes, bool, str] | str]) -> None:
        """Fill in some rows with what a `Featurizer` gave for them."""
        answered, fingerprints = [], []
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, str):
                self.rejected[row] = result
            else:
                bits, self.changed[row], self.smiles[row] = result
                answered.append(row)
                fingerprints.append(bits)
        self.packed[answered] = _packed(fingerprints, self.packed.shape[1])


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
        except (EOFError, OSError, pickle.UnpicklingError):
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
        with suppress(OSError), self.process:
            pass


# Subprocesses wait here between jobs: there are as many as threads have needed at one time.
_idle: list[_Worker] = []
if sys.platform != "win32":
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
    """Fingerprint SMILES or mol blocks. One that stalls or crashes RDKit is rejected.

    The outcome is RDKit's, though chematic computes it for the SMILES on its allow-list.
    """
    if structures and not molblocks and referee.allows_fast_path(spec):
        _probe(json.dumps(spec))
        sample = referee.sample(len(structures))
        if referee.allows_fast_path(spec) and (
            made := _refereed(structures, sample, spec, timeout)
        ):
            return made
    maker = "MolBlockFeaturizer" if molblocks else "Featurizer"
    made = _unanswered(len(structures), spec)
    results = each(f"{_FINGERPRINTING}:{maker}", spec, structures, timeout)
    made.enter(range(len(structures)), results)
    made.notice = referee.notice()
    return made


@cache
def _probe(spec: str) -> None:
    """Withdraw trust from chematic unless it runs, and agrees with RDKit on the probes."""
    probes = list(referee.PROBES)
    if isinstance(each(_FAST_PATH, json.loads(spec), [probes], _FAST_TIMEOUT)[0], str):
        referee.withdraw_trust("does not run here")
    else:
        _refereed(probes, range(len(probes)), json.loads(spec), None)


def _refereed(
    smiles: list[str], sample: range, spec: FeatureSpec, timeout: float | None
) -> Fingerprinted | None:
    """Fingerprint by chematic where it can, or return None if RDKit disagrees on the `sample`."""
    fast, changing = _by_chematic(smiles, spec)
    made = _unanswered(len(smiles), spec)
    blank = bytes(made.packed.shape[1])
    made.packed[:] = _packed([bits or blank for bits in fast], len(blank))

    left = [row for row, bits in enumerate(fast) if bits is None]
    checked = [row for row in sample if fast[row] is not None]
    texts = [changing.get(row, smiles[row]) for row in left] + [smiles[row] for row in checked]
    results = each(f"{_FINGERPRINTING}:Featurizer", spec, texts, timeout)
    for row, result in zip(checked, results[len(left) :], strict=True):
        if result != (fast[row], row in changing, ""):
            referee.withdraw_trust(f"and RDKit disagree on {smiles[row]!r}")
            return None
    made.enter(left, results[: len(left)])
    made.changed[[row for row in changing if row not in made.rejected]] = True
    return made


def _by_chematic(smiles: list[str], spec: FeatureSpec) -> tuple[list[bytes | None], dict[int, str]]:
    """Return what `FastFeaturizer` does. Where it stalls or crashes, the rows are left to RDKit."""
    starts = range(0, len(smiles), _FAST_ROWS)
    groups = [smiles[start : start + _FAST_ROWS] for start in starts]
    results = each(_FAST_PATH, spec, groups, _FAST_TIMEOUT)
    fingerprints: list[bytes | None] = []
    changing: dict[int, str] = {}
    for start, group, result in zip(starts, groups, results, strict=True):
        bits, found = ([None] * len(group), {}) if isinstance(result, str) else result
        fingerprints += bits
        changing |= {start + row: text for row, text in found.items()}
    return fingerprints, changing


def depict(smiles: list[str]) -> list[bytes]:
    """Lay structures out as `depiction.depict` does. One that fails gets an empty drawing."""
    drawings: list[object] = [None] * len(smiles)
    if referee.is_trusted():
        drawings = each(_FAST_DEPICTION, None, smiles, _FAST_DRAWING_TIMEOUT)
    left = [row for row, drawing in enumerate(drawings) if not isinstance(drawing, bytes)]
    by_rdkit = each(_DEPICTION, None, [smiles[row] for row in left], _DRAWING_TIMEOUT)
    for row, drawing in zip(left, by_rdkit, strict=True):
        drawings[row] = drawing
    return [drawing if isinstance(drawing, bytes) else b"" for drawing in drawings]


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
            if death.args[0] == TIMED_OUT:
                return f"timed out after {timeout:g} s"
            return "crashed RDKit"

    try:
        return run(items) if items else []
    except _Died:  # only an item that fails again, alone, is to blame
        return [alone(item) for item in items]


def _unanswered(n_rows: int, spec: FeatureSpec) -> Fingerprinted:
    packed = np.zeros((n_rows, -(-spec["n_features"] // 8)), np.uint8)
    return Fingerprinted(packed, np.zeros(n_rows, bool), [""] * n_rows, {})


def _packed(fingerprints: list[bytes], width: int) -> np.ndarray:
    """Stack the toolkits' bytes, whose lowest bit is first, in the order of `np.packbits`."""
    joined = b"".join(fingerprints).translate(_REVERSED_BITS)
    return np.frombuffer(joined, np.uint8).reshape(len(fingerprints), width)
