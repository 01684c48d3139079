"""Synthetic fingerprints in any number, and a way to run a function in processes of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import DATA, MPIEXEC

from salsa_dr.storage.rows import Bits, RowSource

_BAND = 16_384


class Synthetic(RowSource):
    """Real PubChem MACCS keys, drawn with replacement, each with four random bits flipped."""

    form, row_bytes, chunk_rows = "bits", 21, _BAND

    def __init__(self, n_rows, seed=0):
        files = (DATA / f"pubchem/maccs_{name}.npz" for name in ("random_25k", "aid485314"))
        self.real = np.vstack([np.load(file)["bits"] for file in files])
        self.shape, self.seed = (n_rows, 166), seed

    def read(self, start, stop):
        bands = [self._band(band) for band in range(start // _BAND, -(-stop // _BAND))]
        return Bits(np.vstack(bands)[start % _BAND :][: stop - start], 166)

    def _band(self, band):
        rng = np.random.default_rng([self.seed, band])
        rows = self.real[rng.integers(len(self.real), size=_BAND)]
        for bit in rng.integers(166, size=(4, _BAND), dtype=np.uint8):
            rows[np.arange(_BAND), bit // 8] ^= 128 >> bit % 8
        return rows


def launch(function, *arguments, ranks=0, timeout=None):
    """Call a benchmark's function in a new process, or under mpiexec; return what it prints."""
    module = Path(sys.modules[function.__module__].__file__)
    program = f"import sys, {module.stem} as m; m.{function.__name__}(*sys.argv[1:])"
    line = [*([MPIEXEC, "-n", str(ranks)] if ranks else []), sys.executable, "-c", program]
    environment = os.environ | {"PYTHONPATH": str(module.parent)}
    return subprocess.check_output(
        [*line, *map(str, arguments)], env=environment, text=True, timeout=timeout
    )
