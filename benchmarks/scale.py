"""GTM at PubChem's size: `python benchmarks/scale.py [SECTION...]`.

The sections are rows, streamed, converged and moses; by default all are run, which takes
about half an hour on two cores and 6 GB of temporary disk. All rows but MOSES's are synthetic.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import COMMAND, DATA, Report
from gtm import our_problem
from synthetic import Synthetic

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.methods.gtm.em import EMSolver
from salsa_dr.storage.checkpoints import Checkpoint

PUBCHEM = 100_000_000


def command(*arguments):
    """Run salsa-dr; return its seconds, and its peak resident memory in GiB."""
    began = time.perf_counter()
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"salsa-dr {arguments[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


@cache
def dataset(n_rows):
    return sd.ingest(Synthetic(n_rows), FOLDER / f"{n_rows}.zarr").path


@cache
def fitted(n_rows, *options):
    """Fit 40 x 40 nodes and write every row's coordinates; return the path, seconds and GiB."""
    path = FOLDER / f"map-{n_rows}-{len(options)}.zarr"
    return path, *command("fit", "gtm", dataset(n_rows), "--grid-size", 40, "-o", path, *options)


def rows(report):
    seconds = []
    for n_rows in (PUBCHEM // 100, PUBCHEM // 10, PUBCHEM):
        path, took, memory = fitted(n_rows)
        history = sd.load(path).history_
        stages = ", ".join(
            f"{s['passes']} x {s['rows']:,}" for s in history[history["stage"] == "polish"]
        )
        report.figure(f"{n_rows:,} rows: fit and coordinates", took, "s", at_most=900, note=stages)
        report.figure("  peak memory", memory, "GiB", at_most=4)
        if seconds:
            report.figure("  time over that of a tenth of the rows", took / seconds[-1], at_most=10)
        seconds.append(took)
    took, memory = command("plot", path, "-o", FOLDER / "map.png")
    report.figure("  its picture", took, "s", note=f"{memory:.2f} GiB")


def streamed(report):
    path, took, memory = fitted(PUBCHEM, "--memory", PUBCHEM * 21 // 4)
    report.figure("100,000,000 rows, keeping a quarter of them", took, "s", at_most=900)
    report.figure("  peak memory", memory, "GiB", at_most=4)
    difference = np.abs(sd.load(path).node_centers_ - sd.load(fitted(PUBCHEM)[0]).node_centers_)
    report.figure("  largest difference from the fit in memory", difference.max(), "", at_most=0)


def converged(report):
    gtm, held_out = sd.load(fitted(PUBCHEM // 10)[0]), Synthetic(500_000, seed=1)
    with (
        sd.using("threads") as executor,
        our_problem(gtm, dataset(PUBCHEM // 10), executor) as problem,
    ):
        solver = EMSolver(0.0, 20, Checkpoint(), progress.Task(""))
        sheet = executor.lead(partial(solver.solve, problem, gtm._model.parameters, 1.0)).parameters
        with our_problem(gtm, held_out, executor) as test:
            gain = test.log_likelihood(sheet) - test.log_likelihood(gtm._model.parameters)
    report.figure("10 million rows: held-out gain from 20 more full passes", gain, "", at_most=0.1)


def moses(report):
    data, fit = FOLDER / "moses.zarr", FOLDER / "moses-map.zarr"
    for stage in (
        ("ingest", DATA / "moses/train.csv.gz", "-o", data),
        ("fit", "gtm", data, "-o", fit),
        ("plot", fit, "-o", FOLDER / "moses.png"),
    ):
        took, memory = command(*stage)
        report.figure(
            f"MOSES, Morgan fingerprints: {stage[0]}", took, "s", note=f"{memory:.2f} GiB"
        )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (rows, streamed, converged, moses)}
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        FOLDER = Path(folder)
        for name in sys.argv[1:] or sections:
            sections[name](report)
    report.finish()
