"""GTM at PubChem's size: `python benchmarks/scale.py [SECTION...]`.

The sections are rows, streamed, converged, moses and serial; by default all are run, which takes
about half an hour on two cores and 6 GB of temporary disk. All rows but MOSES's are synthetic.
"""

import json
import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import COMMAND, DATA, Report, best_of, timed
from gtm import our_problem
from synthetic import Synthetic, launch

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution.blocks import block_rows
from salsa_dr.execution.dask_clusters import local_client
from salsa_dr.methods.gtm.em import EMSolver
from salsa_dr.methods.gtm.expectation_kernels import expectation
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


def no_work(logits, sums, block, first_row):
    """Stand in for the E-step: it is sent the same model and returns sums of the same size."""
    return sums._replace(mass=sums.mass.copy(), moments=sums.moments.copy())


def pass_parts(path, executor):
    """Return a real pass's digest, the bytes each way, and the seconds of its serial parts."""
    gtm, source = sd.load(path), Synthetic(1 << 20)
    with our_problem(gtm, source.read(0, len(source)), executor) as problem:
        sheet, centering = gtm._model.parameters, problem.rows.centering
        logits = sheet.logits(problem.grid, centering)
        back = problem.grid.laid_out(centering.dtype, returning=True)
        sums = problem.rows.sum(real := partial(expectation, logits, back))
        empty = partial(no_work, logits, sums)
        before = replace(executor.usage)
        for _ in range(20):
            problem.rows.sum(empty)
        return {
            "digest": sums.log2_sum.hex(),
            "down": len(pickle.dumps(real)),
            "up": len(pickle.dumps(sums)),
            "solve": best_of(
                9, lambda: problem.m_step(sheet, sums).logits(problem.grid, centering)
            ),
            "exchange": (executor.usage.communication_seconds - before.communication_seconds) / 20,
            "row": timed(problem.rows.sum, real)[0] / len(source),
        }


def mpi_parts(path):
    with sd.using("mpi", workers=1) as executor:
        executor.lead(lambda: print(json.dumps(pass_parts(path, executor))))


def serial(report):
    """Measure what does not shrink with more cores, and project from it."""
    path = fitted(PUBCHEM // 100)[0]
    mpi = {ranks: json.loads(launch(mpi_parts, path, ranks=ranks)) for ranks in (1, 2, 4, 8, 16)}
    dask = {}
    for count in (2, 8):
        with local_client(count) as client, sd.using(client) as executor:
            dask[count] = executor.lead(partial(pass_parts, path, executor))
    one = mpi[1]
    report.figure("Model sent to a worker in each pass", one["down"] / 1e3, "kB")
    report.figure("One partial sum sent back", one["up"] / 1e3, "kB")
    report.figure("M-step and layout on the driver", one["solve"] * 1e3, "ms")
    report.figure("One row on one core", one["row"] * 1e6, "us")
    for name, runs in (("MPI ranks", mpi), ("Dask workers", dask)):
        for count, parts in runs.items():
            report.figure(f"Exchange among {count} {name}", parts["exchange"] * 1e3, "ms")
    digests = {parts["digest"] for parts in (*mpi.values(), *dask.values())}
    report.figure("Different results among those", len(digests), "", at_most=1)

    # A level of MPI's tree costs what two ranks did, plus a model down and eight partial sums up
    # a 10 Gbit/s link. Dask's cost grows with its worker processes, here of 16 threads each.
    level = mpi[2]["exchange"] + (one["down"] + 8 * one["up"]) / 1.25e9
    per_worker = dask[8]["exchange"] / 8 + (one["down"] + 8 * one["up"]) / 1.25e9
    history = sd.load(fitted(PUBCHEM)[0]).history_ if "rows" in SECTIONS else None
    for cores in (64, 256, 1024):
        for name, exchange in (
            ("MPI", level * math.log2(cores)),
            ("Dask", per_worker * cores / 16),
        ):

            def seconds(n_rows, cores=cores, exchange=exchange):
                size = block_rows(Synthetic(n_rows))
                return (
                    math.ceil(n_rows / size / cores) * size * one["row"] + one["solve"] + exchange
                )

            note = f"{seconds(PUBCHEM):.2f} s"
            if history is not None:  # plain EM is run beside annealing; writing is one more pass
                passes = [
                    *history[["rows", "passes"]].tolist(),
                    (int(history["rows"][history["stage"] == "anneal"].max()), 100),
                    (PUBCHEM, 1),
                ]
                note += f"; whole fit {sum(seconds(n) * count for n, count in passes):.0f} s"
            efficiency = PUBCHEM * one["row"] / cores / seconds(PUBCHEM)
            least = 0.8 if cores == 256 else None
            report.figure(
                f"Projected efficiency of a pass, {cores} cores, {name}",
                efficiency,
                "",
                least,
                note=note,
            )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (rows, streamed, converged, moses, serial)}
    SECTIONS, report = sys.argv[1:] or list(sections), Report()
    with tempfile.TemporaryDirectory() as folder:
        FOLDER = Path(folder)
        for name in SECTIONS:
            sections[name](report)
    report.finish()
