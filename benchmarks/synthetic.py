"""Synthetic fingerprints in any number, and a way to run a function in processes of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from common import DATA, MPIEXEC

import salsa_dr as sd
from salsa_dr.storage.chunks import TEXT, Appender
from salsa_dr.storage.rows import Bits, RowSource

_BAND = 16_384
_SOURCES = {
    "maccs_random_25k.npz": "CID-SMILES_random_25K.tsv.gz",
    "maccs_aid485314.npz": "aid485314_cid_smiles_subskeys.tsv.gz",
}


class Synthetic(RowSource):
    """Real PubChem MACCS keys, drawn with replacement, each with four random bits flipped."""

    form, row_bytes, chunk_rows = "bits", 21, _BAND

    def __init__(self, n_rows, seed=0):
        self.real = np.vstack([np.load(DATA / "pubchem" / name)["bits"] for name in _SOURCES])
        self.shape, self.seed = (n_rows, 166), seed

    def read(self, start, stop):
        bands = [self._band(band) for band in range(start // _BAND, -(-stop // _BAND))]
        return Bits(np.vstack(bands)[start % _BAND :][: stop - start], 166)

    def with_smiles(self, path):
        """Write the rows as a dataset, each with the SMILES of the compound it was drawn from."""
        real = []
        for keys, table in _SOURCES.items():
            compounds = pd.read_csv(DATA / "pubchem" / table, sep="\t", header=None, dtype=str)
            cids = np.load(DATA / "pubchem" / keys)["cid"].astype(str)
            real += compounds.drop_duplicates(0).set_index(0)[1][cids].tolist()
        path, real = sd.ingest(self, path).path, pa.array(real, pa.string())
        smiles = Appender(f"{path}/smiles", TEXT)
        for start in range(0, len(self), _BAND):
            smiles.append(real.take(self._draw(start // _BAND)[1][: len(self) - start]))
        smiles.finish({})
        return path

    def _draw(self, band):
        rng = np.random.default_rng([self.seed, band])
        return rng, rng.integers(len(self.real), size=_BAND)

    def _band(self, band):
        rng, drawn = self._draw(band)
        rows = self.real[drawn]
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
