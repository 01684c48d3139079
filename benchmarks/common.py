"""What the benchmarks share: the real data, timing, and a table of ratios against targets."""

import gzip
import platform
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
COMMAND = str(Path(sys.executable).with_name("salsa-dr"))
MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))


def timed(function, *arguments, **options):
    """Return the seconds that one call takes, and its result."""
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def best_of(repeats, function, *arguments, **options):
    """Return the least seconds of several calls."""
    return min(timed(function, *arguments, **options)[0] for _ in range(repeats))


def split(rows, n_train):
    """Shuffle rows in the reference order, and return the first `n_train` and the rest."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[:n_train], rows[n_train:]


def maccs(name="random_25k"):
    """Return PubChem MACCS keys, unpacked to 166 columns."""
    packed = np.load(DATA / f"pubchem/maccs_{name}.npz")["bits"]
    return np.unpackbits(packed, axis=1, count=166)


def reference_split():
    """Return 20,000 PubChem MACCS rows to train on, and 4,998 held out."""
    return split(maccs(), 20_000)


@cache
def morgan():
    """Return 2,048-bit Morgan fingerprints of the same PubChem sample, unpacked."""
    import salsa_dr as sd

    with gzip.open(DATA / "pubchem/CID-SMILES_random_25K.tsv.gz", "rt") as file:
        smiles = [line.split()[1] for line in file]
    with tempfile.TemporaryDirectory() as folder:
        return np.asarray(sd.ingest(smiles, f"{folder}/morgan.zarr"))


def usps():
    """Return the USPS digits' training and test pixels."""
    files = (DATA / f"usps/zip.{part}.csv.gz" for part in ("train", "test"))
    return tuple(np.loadtxt(file, delimiter=",")[:, 1:] for file in files)


class Report:
    """Prints each figure as it is measured, beside its target. Exits non-zero on a miss."""

    def __init__(self):
        from threadpoolctl import threadpool_info

        from salsa_dr.execution.resources import core_count

        kernels = {one.get("architecture") for one in threadpool_info()} - {None}
        print(f"{platform.machine()}, {core_count()} cores, BLAS kernels {sorted(kernels)}")
        self.missed = []

    def figure(self, measure, value, unit="x", at_least=None, at_most=None, note=""):
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        target = f">= {at_least:g}" if at_least is not None else ""
        target += f"<= {at_most:g}" if at_most is not None else ""
        verdict = "" if not target else "met" if met else "MISSED"
        print(f"{measure:<58} {value:>9.4g} {unit:<4} {target:<9} {verdict:<6} {note}", flush=True)
        if not met:
            self.missed.append(measure)

    def finish(self):
        sys.exit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
