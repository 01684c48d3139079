"""GTM beside its peers: `python benchmarks/gtm.py [SECTION...]`, on all the cores allowed.

The sections are passes, fit, cooling, workers and start; by default all are run. Compiling is
left out, except in the start-up figures. The peers come with the extra "benchmark".
"""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.io
from common import (
    COMMAND,
    DATA,
    Report,
    best_of,
    maccs,
    morgan,
    reference_split,
    split,
    timed,
    usps,
)
from gtm_peers import ChemographyKit, Ugtm, dense_pass, log_likelihood
from synthetic import Synthetic, launch
from threadpoolctl import threadpool_limits

import salsa_dr as sd
from salsa_dr.execution.resources import core_count
from salsa_dr.io.inputs import open_rows
from salsa_dr.methods.gtm.em import GTMProblem
from salsa_dr.numerics.centered_rows import CenteredRows, measure
from salsa_dr.numerics.tiles import Centering

REFERENCE = {"grid_size": 30, "basis_size": 12}


@contextmanager
def our_problem(gtm, X, executor):
    """Load rows for passes with a fitted model's grid and units."""
    model, source = gtm._model, open_rows(X)
    with executor.load(source) as rows:
        frame = Centering(model.origin, model.scale, source.form)
        yield GTMProblem(
            CenteredRows(executor, rows, frame, measure(executor, rows)), model.grid, gtm.alpha
        )


def pass_seconds(gtm, X):
    """Return an E and M pass's seconds at T = 1, and when so hot that no node can be skipped."""
    with sd.using("threads") as executor, our_problem(gtm, X, executor) as problem:
        step = partial(best_of, 20, problem.em_step, gtm._model.parameters)
        return executor.lead(lambda: (step(1.0), step(100.0)))


def passes(report):
    train, _ = reference_split()
    gtm = sd.GTM(**REFERENCE).fit(train)
    cold, hot = pass_seconds(gtm, train)
    report.figure(
        "One pass, microseconds a row",
        cold / len(train) * 1e6,
        "us",
        note=f"hot {hot / len(train) * 1e6:.2f}",
    )
    for peer, target in ((Ugtm(), 100), (ChemographyKit(), 50)):
        theirs = best_of(2, peer.one_pass(train, 30, 12))
        report.figure(
            f"One pass against {peer.name}",
            theirs / cold,
            at_least=target,
            note=f"hot {theirs / hot:.0f}x",
        )
    packed = open_rows(train)
    for method in (gtm.transform, gtm.score):
        report.figure(
            f"{method.__name__} over one pass", best_of(20, method, packed) / cold, at_most=1
        )

    cases = (
        ("40 x 40", train, {"grid_size": 40, "basis_size": 12}, 5),
        ("2,048-bit Morgan", split(morgan(), 20_000)[0], REFERENCE, 10),
        ("USPS", usps()[0], REFERENCE, 3),
        ("3-D map", train, {"n_components": 3, "grid_size": 12, "basis_size": 6}, 3),
    )
    for name, X, sizes, target in cases:
        gtm = sd.GTM(**sizes, cooling=None, tol=1e-4).fit(X)
        grid = gtm._model.grid
        phi = np.column_stack([grid.functions_at(grid.nodes), np.ones(grid.n_nodes)])
        with threadpool_limits(1), ThreadPoolExecutor(core_count()) as pool:
            theirs = best_of(5, dense_pass(X, gtm.node_centers_, gtm.noise_variance_, phi, pool))
        cold, hot = pass_seconds(gtm, X)
        note = f"hot {theirs / hot:.1f}x; {theirs / len(X) * 1e6:.1f} us a row"
        report.figure(
            f"One pass against dense float32 NumPy: {name}",
            theirs / cold,
            at_least=target,
            note=note,
        )


def fit(report):
    train, held_out = reference_split()
    sd.GTM(**REFERENCE).fit(train[:2000])
    ours, gtm = min((timed(sd.GTM(**REFERENCE).fit, train) for _ in range(3)), key=lambda r: r[0])
    score = log_likelihood(held_out, gtm.node_centers_, gtm.noise_variance_)
    report.figure("Default fit", ours, "s", note=f"{gtm.n_iter_} passes")
    report.figure("Its held-out log-likelihood a row", score, "", at_least=-18.4)

    spent, step = [], GTMProblem.hessian_step

    def timed_step(*arguments):
        seconds, result = timed(step, *arguments)
        spent.append(seconds)
        return result

    with mock.patch.object(GTMProblem, "hessian_step", timed_step):
        whole = timed(sd.GTM(**REFERENCE).fit, train)[0]
    report.figure("Hessian blocks' share of it", sum(spent) / whole, "", at_most=1 / 3)

    theirs, model = timed(ChemographyKit().fit, train, 30, 12)
    note = f"held out {log_likelihood(held_out, *model):.2f}"
    report.figure("ChemographyKit's fit", theirs, "s", note=note)
    try:  # only the faster peer counts, so ugtm is stopped once it has lost
        theirs = min(theirs, float(launch(time_ugtm, timeout=theirs + 10)))
    except subprocess.TimeoutExpired:
        print("ugtm had not finished in that time")
    report.figure("Default fit against the faster peer's", theirs / ours, at_least=25)


def time_ugtm():
    print(timed(Ugtm().fit, reference_split()[0], 30, 12)[0])


def cooling(report):
    """Whole fits with default sizes, on two shuffles of each data set."""
    oil = np.vstack([np.loadtxt(DATA / f"oilflow/Data{part}.txt") for part in ("Trn", "Tst")])
    faces = scipy.io.loadmat(DATA / "frey_faces/frey_rawface.mat")["ff"].T
    sets = {
        "MACCS": (maccs(), 20_000),
        "Morgan": (morgan()[:12_000], 8_000),
        "USPS": (np.vstack(usps()), 7_291),
        "oil flow": (oil, 1_000),
        "Frey faces": (faces, 1_500),
    }
    schedules = {
        rate: {"cooling": "exponential", "cooling_rate": rate} for rate in (0.99, 0.95, 0.8)
    }
    results = {}
    for name, (rows, n_train) in sets.items():
        sd.GTM().fit(rows[:300])
        for seed in range(2):
            shuffled = rows[np.random.default_rng(seed).permutation(len(rows))]
            for label, schedule in ({"adaptive": {}} | schedules).items():
                seconds, gtm = timed(sd.GTM(**schedule).fit, shuffled[:n_train])
                scores = gtm.score(shuffled[:n_train]), gtm.score(shuffled[n_train:])
                results.setdefault(label, []).append((seconds, *scores))
        means = {label: np.mean(runs[-2:], axis=0) for label, runs in results.items()}
        print(
            f"  {name}:",
            "; ".join("{} {:.1f} s {:.2f} {:.2f}".format(k, *v) for k, v in means.items()),
            flush=True,
        )
    ours = np.array(results["adaptive"])
    for rate in schedules:
        theirs, least = np.array(results[rate]), None if rate == 0.99 else 0
        speed = np.exp(np.log(theirs[:, 0] / ours[:, 0]).mean())
        report.figure(
            f"Adaptive against exponential at {rate}: speed",
            speed,
            at_least=2 if rate == 0.99 else None,
        )
        for column, rows in ((1, "training"), (2, "held-out")):
            gains = ours[:, column] - theirs[:, column]
            error = f"standard error {gains.std(ddof=1) / len(gains) ** 0.5:.2f}"
            report.figure(
                f"  gain in {rows} log-likelihood a row", gains.mean(), "", least, note=error
            )


def time_engine(engine, workers, data):
    """Print the seconds of a pass and of a whole fit, on an engine that has started."""
    with sd.using(engine, workers=int(workers)) as executor:

        def run():
            sd.GTM(**REFERENCE, cooling=None, tol=1.0).fit(data)  # every worker loads the kernels
            whole, gtm = timed(sd.GTM(**REFERENCE).fit, data)
            with our_problem(gtm, data, executor) as problem:
                print(best_of(4, problem.em_step, gtm._model.parameters, 1.0), whole)

        executor.lead(run)


def workers(report):
    with tempfile.TemporaryDirectory() as folder:
        data = sd.ingest(Synthetic(2_000_000), f"{folder}/data.zarr").path
        one, two, dask, mpi = (
            np.array(launch(time_engine, engine, count, data, ranks=ranks).split(), float)
            for engine, count, ranks in (
                ("threads", 1, 0),
                ("threads", 2, 0),
                ("dask", 2, 0),
                ("mpi", 1, 2),
            )
        )
    for n, what in enumerate(("a pass", "a fit")):
        report.figure(
            f"2 million rows, {what}: two workers against one",
            one[n] / two[n],
            at_least=1.8,
            note=f"{two[n]:.2f} s",
        )
        report.figure("  Dask's time over threads'", dask[n] / two[n], at_most=1.15)
        report.figure("  MPI's time over threads'", mpi[n] / two[n], at_most=1.15)


def start(report):
    quiet = {"check": True, "capture_output": True}
    report.figure(
        "salsa-dr --help",
        best_of(5, subprocess.run, [COMMAND, "--help"], **quiet),
        "s",
        at_most=0.3,
    )
    demo = Path(__file__).parents[1] / "scripts" / "demo"
    report.figure(
        "A second scripts/demo", best_of(2, subprocess.run, demo, **quiet), "s", at_most=15
    )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (passes, fit, cooling, workers, start)}
    report = Report()
    for name in sys.argv[1:] or sections:
        sections[name](report)
    report.finish()
