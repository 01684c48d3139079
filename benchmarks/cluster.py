"""What does not shrink with more workers, and projections from it to a cluster.

    python benchmarks/cluster.py [passes crowded doubled pipeline start capped]

Processor time and bytes do not depend on how many cores the machine has, so runs of up to 32
workers on two cores give the costs in the model. Every figure called "projected" is computed.
"""

import math
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
from common import COMMAND, MPIEXEC, best_of, timed
from gtm import our_problem
from ingest import write_cid_smiles
from jobs import in_a_process, main, on_engine
from sklearn.datasets import make_swiss_roll
from starting import started
from synthetic import Synthetic

import salsa_dr as sd
from salsa_dr import progress
from salsa_dr.execution import spreading, tree
from salsa_dr.execution.blocks import Partitions, block_rows, share_out
from salsa_dr.io.reading import InputFiles
from salsa_dr.methods.base.files import fit_to_store
from salsa_dr.methods.gtm.expectation_kernels import expectation
from salsa_dr.numerics.machine_code import MachineCodeCache
from salsa_dr.numerics.stages import stage_sizes

MILLION, PUBCHEM = 10**6, 10**8
COUNTS = (2, 4, 8, 16, 32)
CORES = (64, 128, 256, 512, 1024)
THREADS = {"mpi": 1, "dask": 16}  # of each process on the projected cluster
LINK = 1.25e9  # bytes a second: 10 Gbit/s
N_PASSES = 100
BETWEEN = "Between stages"
CONSTANT = (BETWEEN, "Annealing")
CAP = 1 << 30  # bytes of data that a process may have


@cache
def scratch():
    return tempfile.TemporaryDirectory()


@cache
def dataset(n_rows):
    return Synthetic(n_rows).with_smiles(f"{scratch().name}/{n_rows}.zarr")


def children_seconds():
    return sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


def loopback_bytes():
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


# A pass of GTM, and a whole fit


def no_work(logits, sums, partition, number):
    """Stand in for the E-step: it is sent the same model and returns sums of the same size."""
    return sums._replace(mass=sums.mass.copy(), moments=sums.moments.copy())


def nothing(number, kept):
    return None


def working_seconds(partition, number):
    """Return a process's time so far. That of an MPI rank leaves out its waiting."""
    engine = sys.modules.get("salsa_dr.execution.mpi_engine")
    return [time.process_time() - getattr(engine, "waited", 0)]


def count_waiting():
    """Have each MPI rank add up what it spends in polls that find nothing."""
    from salsa_dr.execution import mpi_engine

    def poll(ready):
        while True:
            began = time.thread_time()
            if found := ready():
                return found
            time.sleep(0.002)
            mpi_engine.waited += time.thread_time() - began

    mpi_engine.waited, mpi_engine._poll = 0.0, poll


def model_job(path):
    """Save a real pass's message and answer, and return the seconds of its parts on one core."""
    source = Synthetic(1 << 20)
    gtm = sd.GTM(grid_size=40).fit(source)
    with (
        sd.using("threads", workers=1) as executor,
        our_problem(gtm, source.read(0, len(source)), executor) as problem,
    ):
        sheet, centering = gtm._model.parameters, problem.rows.centering
        logits = sheet.logits(problem.grid, centering)
        real = partial(expectation, logits, problem.grid.laid_out(centering.dtype, returning=True))
        sums = problem.rows.sum(real)
        Path(path).write_bytes(pickle.dumps((real, sums)))

        def solve():
            problem.m_step(sheet, sums).logits(problem.grid, centering)

        return {
            "down": len(pickle.dumps(real)),
            "up": len(pickle.dumps(sums)),
            "solve": executor.lead(partial(best_of, 9, solve)),
            "row": executor.lead(partial(best_of, 2, problem.rows.sum, real)) / len(source),
            "annealing": gtm.n_iter_ - int(gtm.history_["passes"][-2:].sum()),
        }


def exchange_job(engine, workers):
    """Return the processor seconds of an empty pass: Dask's driver's, the first process's, and
    all; then its bytes."""
    if engine == "mpi":
        count_waiting()
    empty = partial(no_work, *pickle.loads(Path(os.environ["MESSAGES"]).read_bytes()))
    with started(engine, workers) as executor:

        def spent(loaded):
            each = executor.map_reduce(working_seconds, loaded)
            driver = time.process_time() if engine == "dask" else 0
            return np.array([driver, each[0], driver + sum(each), loopback_bytes()])

        def run():
            with executor.load_partitions(
                Partitions(nothing, [0] * executor.n_workers, False)
            ) as held:
                for _ in range(3):
                    executor.map_reduce(empty, held)
                before = spent(held)
                for _ in range(N_PASSES):
                    executor.map_reduce(empty, held)
                return ((spent(held) - before) / N_PASSES).tolist()

        return executor.lead(run)


class Exchange(NamedTuple):
    """A pass costs `fixed` seconds, and `hop` for a message down and a sum up, at both ends."""

    fixed: float
    hop: float


def exchange_of(report, engine):
    """The first process has one end of a hop for each level of the tree, which gives its cost."""
    runs = np.array([on_engine(exchange_job, engine, count) for count in COUNTS])
    path, levels = runs[:, 0] + runs[:, 1], np.log2(COUNTS)
    end, fixed = np.polyfit(levels, path, 1, w=1 / path)
    modelled = fixed + end * levels
    for count, seconds, model, run in zip(COUNTS, path, modelled, runs, strict=True):
        note = f"model {1e3 * model:.1f} ms; all processes {1e3 * run[2]:.1f} ms"
        note += f"; {run[3] / 1e6:.2f} MB on the wire" * (engine == "dask")
        measure = f"{engine}, {count}: an exchange, at the root of the tree"
        report.figure(measure, 1e3 * seconds, "ms", note=note)
    report.figure("  the model's largest error", 100 * abs(modelled / path - 1).max(), "%")
    return Exchange(fixed, 2 * end)


@cache
def partial_sums(n_blocks, n_processes, threads):
    """Return how many partial sums each level's first branch sends."""
    shares = share_out(Partitions(nothing, [0] * n_blocks), [threads] * n_processes)
    branches = (shares[step : 2 * step] for step in tree.doublings(sum(map(bool, shares))))
    leaves = ([({(0, n): 0}, 0.0) for share in branch for n in share] for branch in branches)
    return [len(tree.merge_timed(some)[0]) for some in leaves]


def projected_pass(parts, exchange, engine, n_rows, cores):
    """Return the seconds of a pass, on the processes that the engine would choose."""
    threads = THREADS[engine]
    processes = [spreading.Process(threads, str(n), threads) for n in range(cores // threads)]
    cost = spreading.PassCost(n_rows * 1.8e-6, 170_000)  # as `GTMFit` states it for this map
    hop_seconds = spreading.HOP_SECONDS[engine]
    count = spreading.processes_that_pay(spreading.pass_seconds(cost, processes, hop_seconds))
    size = block_rows(Synthetic(n_rows))
    n_blocks = math.ceil(n_rows / size)
    computing = math.ceil(math.ceil(n_blocks / count) / threads) * size * parts["row"]
    # The measured hop has one message each way, so a further partial sum adds half of it.
    levels = [
        (1 + n_sums) / 2 * exchange.hop + (parts["down"] + n_sums * parts["up"]) / LINK
        for n_sums in partial_sums(n_blocks, count, threads)
    ]
    return computing + parts["solve"] + exchange.fixed + sum(levels)


def projected_fit(parts, exchange, engine, cores):
    """Annealing, then the polishing passes that `scale.py rows` counts, and one to place rows."""
    first, *later = stage_sizes(PUBCHEM, 1600)
    stages = [(first, parts["annealing"]), *zip(later, (24, 17, 3, 2), strict=True)]
    return sum(n * projected_pass(parts, exchange, engine, rows, cores) for rows, n in stages)


def passes(report):
    os.environ["MESSAGES"] = f"{scratch().name}/messages"
    parts = in_a_process(model_job, os.environ["MESSAGES"])
    report.figure("The model that is sent in each pass", parts["down"] / 1e3, "kB")
    report.figure("One partial sum that is sent back", parts["up"] / 1e3, "kB")
    report.figure("The M-step and the next model's layout", parts["solve"] * 1e3, "ms")
    report.figure("One row on one core", parts["row"] * 1e6, "us")
    for engine, least in (("mpi", 0.85), ("dask", 0.6)):
        exchange = exchange_of(report, engine)
        fits = [projected_fit(parts, exchange, engine, cores) for cores in CORES]
        for cores, fit in zip(CORES, fits, strict=True):
            seconds = projected_pass(parts, exchange, engine, PUBCHEM, cores)
            report.figure(
                f"{engine}: projected efficiency of a pass, {cores} cores",
                PUBCHEM * parts["row"] / cores / seconds,
                "",
                least if cores == 1024 else None,
                note=f"{seconds:.2f} s; whole fit {fit:.1f} s",
            )
        rise = max(np.divide(fits[1:], fits[:-1]))
        report.figure("  the whole fit's largest ratio to half the cores", rise, at_most=1)


# More workers on this machine


def gtm_job(engine, workers):
    with started(engine, workers):
        return best_of(3, sd.GTM().fit, os.environ["ROWS"])


def crowded(report):
    os.environ["ROWS"] = dataset(MILLION)
    for engine in ("dask", "mpi"):
        two, eight = (on_engine(gtm_job, engine, count) for count in (2, 8))
        note = f"{eight:.1f} s and {two:.1f} s"
        report.figure(
            f"{engine}: eight workers' time over two's", eight / two, at_most=1.3, note=note
        )


def methods_job(engine, workers):
    """Return each method's seconds. A first, small run loads its kernels."""
    rows, seconds, began = sd.open_dataset(os.environ["ROWS"]), {}, {}
    keys, gtm = np.asarray(rows.sample(100_000)), sd.load(os.environ["MAP"])

    def time_stages(task):
        began.setdefault(task, time.perf_counter())
        if task.finished and task.description in ("Neighbours", "Laying out tiles"):
            seconds["the atlas's tiles"] += time.perf_counter() - began[task]

    with started(engine, workers) as executor:
        folder = executor.lead(tempfile.mkdtemp)
        graph = sd.neighbor_graph(keys[:20_000], 10, "tanimoto")
        runs = {
            "GTM": lambda n: sd.GTM().fit(rows if n == 1 else keys),
            "neighbours": lambda n: sd.nearest_neighbors(keys[::n], 10, "tanimoto"),
            "geodesics": lambda n: sd.geodesic_distances(
                graph, metric="precomputed", sources=slice(16_384 // n), out=f"{folder}/{n}.zarr"
            ),
            "MDS": lambda n: sd.MDS(metric="tanimoto").fit(keys[: 20_000 // n]),
        }
        for name, run in runs.items():
            run(8)
            seconds[name] = timed(run, 1)[0]
        atlas = sd.Atlas(gtm=gtm, metric="tanimoto", checkpoint=f"{folder}/atlas")
        atlas.set_params(tile_rows=2048).fit(keys[:50_000])
        seconds["the atlas's tiles"] = 0
        with progress.listening(time_stages):
            atlas.set_params(tile_rows=None).fit(rows)
    return seconds


def doubled(report):
    os.environ["ROWS"], os.environ["MAP"] = dataset(MILLION), f"{scratch().name}/gtm.zarr"
    sd.GTM().fit(dataset(MILLION)).save(os.environ["MAP"])
    for engine in ("threads", "dask", "mpi"):
        one, two = (on_engine(methods_job, engine, count) for count in (1, 2))
        for name in one:
            ratio, note = one[name] / two[name], f"{two[name]:.1f} s"
            report.figure(
                f"{engine}: two workers against one, {name}", ratio, at_least=1.8, note=note
            )


# From SMILES to an atlas


class Stages:
    """Charges processor time to the stage that is in progress: the driver's, and the workers'."""

    def __init__(self):
        self.own, self.theirs, self.tasks = Counter(), Counter(), {}
        self._open = [progress.Task(BETWEEN)]
        self._last = time.process_time(), children_seconds()

    def __call__(self, task):
        if task.finished:
            self.charge()
            self._open.pop()
        elif task is not self._open[-1]:
            self.charge()
            self._open.append(task)
        if task.unit in ("parts", "tiles"):
            self.tasks[task.description] = task.total

    def charge(self):
        now, name = (time.process_time(), children_seconds()), self._open[-1].description
        self.own[name] += now[0] - self._last[0]
        self.theirs[name] += now[1] - self._last[1]
        self._last = now

    @classmethod
    def of(cls, work, *arguments, **options):
        with progress.listening(stages := cls()):
            work(*arguments, **options)
        stages.charge()
        return stages


def projected(report, title, stages, scale, cores=256):
    """Return a job's seconds with `scale` times the rows, on two cores and on many.

    The driver's time between stages, and in annealing, does not grow with the rows. A stage is
    given no more cores than it had parts here.
    """
    own = {name: one * (1 if name in CONSTANT else scale) for name, one in stages.own.items()}
    theirs = {name: one * scale for name, one in stages.theirs.items()}
    for name in own:
        note = f"workers {stages.theirs[name]:.1f} s, {stages.tasks.get(name, '-')} parts"
        report.figure(f"  {name}: the driver's time", stages.own[name], "s", note=note)
    driver, everyone = sum(own.values()), sum(own.values()) + sum(theirs.values())
    report.figure(
        f"{title}: the driver's projected share", 100 * driver / everyone, "%", at_most=0.5
    )
    spread = sum(one / min(cores, stages.tasks.get(name, cores)) for name, one in theirs.items())
    return np.array([everyone / 2, driver + spread])


def pipeline(report):
    """Ingest MACCS keys from many files, and fit an atlas to 10 million, on two Dask workers."""
    folder, n_smiles = Path(scratch().name), 400_000
    few, many = (write_cid_smiles(folder / f"gz{n}", n, 4) for n in (n_smiles // 20, n_smiles))
    small, large = dataset(MILLION // 10), dataset(10 * MILLION)
    with started("dask", 2) as executor:

        def ingest(files):
            sd.ingest(files, f"{files}.zarr", fingerprint="maccs")

        def fit(rows, **options):
            atlas = sd.Atlas(metric="tanimoto", **options)
            fit_to_store(atlas, InputFiles([rows], {}), f"{rows}-map.zarr", False, executor)

        ingest(few)
        seconds = projected(report, "ingest", Stages.of(ingest, many), PUBCHEM / n_smiles)
        report.figure("  projected time on two cores", seconds[0] / 60, "min")
        report.figure("  projected time on 256 cores", seconds[1], "s")
        executor.lead(partial(fit, small, tile_rows=2048))
        fitting = projected(report, "fit atlas", executor.lead(partial(Stages.of, fit, large)), 10)
    report.figure(
        "From SMILES to an atlas, projected, two cores", (seconds + fitting)[0] / 60, "min"
    )
    report.figure("  on 256 cores", (seconds + fitting)[1], "s", at_most=180)


# Starting together, and rows beyond memory


def compiling_job(engine, workers):
    """Fit on every rank, and return how often each kernel was compiled by all of them."""
    from mpi4py import MPI

    compiled, save = Counter(), MachineCodeCache.save_overload

    def counting(cache, signature, code):
        compiled[f"{cache._name} {signature}"] += 1
        save(cache, signature, code)

    MachineCodeCache.save_overload, spreading.processes_that_pay = counting, len
    with started(engine, workers):
        sd.GTM(grid_size=10, tol=1e-2).fit(os.environ["ROWS"])
    return MPI.COMM_WORLD.reduce(compiled)


def start(report):
    os.environ["ROWS"] = dataset(MILLION)
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        counts = list(on_engine(compiling_job, "mpi", 32).values())
    note = f"{len(counts)} kernels"
    report.figure("32 ranks: compilations of a kernel", np.mean(counts), "", at_most=1.5, note=note)


def capped(report):
    """Rows of 1 GiB, a budget of a quarter of that, and a limit that the kernel enforces."""
    folder, rng = Path(scratch().name), np.random.default_rng(0)
    sheet, axes = make_swiss_roll(4096, random_state=0)[0], rng.normal(size=(3, 2**16))
    np.save(folder / "wide.npy", sheet.astype(np.float32) @ axes.astype(np.float32))
    rows = sd.ingest(folder / "wide.npy", folder / "wide.zarr").path

    def run(*arguments, memory):
        line = [MPIEXEC, "-n", "2", "prlimit", f"--data={CAP}", COMMAND, *arguments]
        return timed(subprocess.run, [*line, "--memory", memory], capture_output=True)

    for name in ("neighbors", "fit isomap", "fit lle", "fit laplacian-eigenmaps"):
        output = folder / (name + (".parquet" if name == "neighbors" else ".zarr"))
        line = *name.split(), rows, "-o", output
        if name == "neighbors":
            report.figure(
                "Held in memory under the cap: status",
                run(*line, memory="20GiB")[1].returncode != 0,
                "",
                at_least=1,
            )
        seconds, done = run(*line, memory="256MiB")
        note = f"{seconds:.0f} s {done.stderr.decode()[-300:] if done.returncode else ''}"
        report.figure(f"{name} on shards: status", abs(done.returncode), "", at_most=0, note=note)


if __name__ == "__main__":
    jobs = [model_job, exchange_job, gtm_job, methods_job, compiling_job]
    main([passes, crowded, doubled, pipeline, start, capped], jobs)
