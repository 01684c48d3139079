"""Every method, through Python and the command, on each engine, beside its fastest peer.

    python benchmarks/everything.py [METHOD...] [--only=python,peer,engines,commands]

Each method fits a small input and one ten times its size, and gives every row's coordinates.
No method was designed on these inputs: the MUV screens' compounds as MACCS keys, compared by
Euclidean distance since all peers can do that; and made-up series of 128 values, each a peak and a
step on a wandering baseline.

"Python" is the call alone, in a started engine with its kernels loaded. "Command" is the whole
process, from start-up to a saved map. Peak memory is that of all the command's processes. Quality
is the share of each row's 10 nearest neighbours that the coordinates keep.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil
from common import COMMAND, DATA, MPIEXEC, Report, best_of, timed
from jobs import in_a_process, main, option, peak_gib
from peers import CLUSTERS, COEFFICIENTS, GAMMA, NEIGHBOURS, PEERS, SIDE

import salsa_dr as sd
from salsa_dr.execution.resources import core_count, launcher_rank
from salsa_dr.methods.base.registry import METHODS, method_class


@dataclass
class Case:
    """A method's input and its large size, the ratio to reach there, and its cost's power of N."""

    rows: str
    size: int
    ratio: float = 2
    power: int = 1
    parameters: dict = field(default_factory=dict)

    def parameters_for(self, n_rows):
        """Return the parameters, with no more landmarks than half the rows."""
        return {
            key: min(value, n_rows // 2) if key == "n_landmarks" else value
            for key, value in self.parameters.items()
        }


def keys(ratio=2, power=2, size=10_000, **parameters):
    return Case("keys", size, ratio, power, parameters)


def series(**parameters):
    return Case("series", 400_000, parameters=parameters)


EUCLIDEAN, GAUSSIAN = {"metric": "euclidean"}, {"kernel": "gaussian", "gamma": GAMMA}
CASES = {
    "atlas": keys(3, 1, **EUCLIDEAN),
    "gtm": keys(25, 1, grid_size=SIDE, basis_size=10),
    "mds": keys(25, **EUCLIDEAN),
    "classical-mds": keys(50, **EUCLIDEAN),
    "isomap": keys(15, n_neighbors=NEIGHBOURS, **EUCLIDEAN),
    "pca": series(),
    "lda": series(),
    "kernel-pca": keys(**GAUSSIAN),
    "kernel-lda": keys(n_landmarks=1000, **GAUSSIAN),
    "kernel-cca": keys(n_landmarks=1000, **GAUSSIAN),
    "lle": keys(5, n_neighbors=NEIGHBOURS, **EUCLIDEAN),
    "laplacian-eigenmaps": keys(n_neighbors=NEIGHBOURS, **EUCLIDEAN),
    "tsne": keys(**EUCLIDEAN),
    "umap": keys(4, **EUCLIDEAN),
    "sne": keys(size=2000, **EUCLIDEAN),
    "som": keys(20, 1, grid_size=SIDE),
    "da-clustering": keys(1, 1, 40_000, n_clusters=CLUSTERS),
    "principal-curve": keys(2, 1, 40_000),
    **{name: series(n_components=COEFFICIENTS) for name in ("dft", "dct", "haar", "paa")},
    "random-projection": series(n_components=COEFFICIENTS),
    "fastmap": series(),
    "metricmap": series(),
    "local-pca": keys(2, 1, 40_000),
    "autoencoder": keys(2, 1),
    "skipgram": Case("molecules", 10_000),
}
ENGINES = ("threads", "dask", "mpi")
VIEW = 4  # the columns of a second view


def write_inputs(folder, names):
    """Store each input as a dataset. Its columns are a class, and a second view of the rows."""
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.read_csv(DATA / "pubchem/muv.csv.gz")
    smiles = list(table["smiles"].iloc[rng.permutation(len(table))])
    for kind in {CASES[name].rows for name in names}:
        sizes = {CASES[n].size // step for n in names for step in (1, 10) if CASES[n].rows == kind}
        if kind == "series":
            t, draw = np.linspace(0, 1, 128), rng.normal(size=(4, max(sizes), 1))
            X = draw[0] * np.exp(-np.square(8 * t - 4 - draw[1])) + draw[2] * (8 * t > 4 + draw[3])
            X = (X + 0.05 * rng.normal(size=X.shape).cumsum(axis=1)).astype(np.float32)
        elif kind == "keys" and not (known := folder / "keys.zarr").exists():
            X = np.asarray(sd.ingest(smiles[:40_000], known, fingerprint="maccs"))
        elif kind == "keys":
            X = np.asarray(sd.open_dataset(known))
        for size in sizes:
            if (path := folder / f"{kind}-{size}.zarr").exists():
                continue
            if kind == "molecules":
                sd.ingest(smiles[:size], path)
                continue
            view = np.tanh(X[:size] @ np.random.default_rng(1).normal(size=(X.shape[1], VIEW)) / 9)
            frame = pd.DataFrame(X[:size]).add_prefix("f")
            others = {f"v{n}": view[:, n] for n in range(VIEW)}
            others["class"] = np.searchsorted(
                np.quantile(view[:, 0], [0.25, 0.5, 0.75]), view[:, 0]
            )
            frame.assign(**others).to_parquet(file := folder / "rows.parquet")
            sd.ingest(file, path, label_columns=list(others))


def read(name, path):
    """Return the rows as a user holds them, and y."""
    data, target = sd.open_dataset(path), method_class(name)._target
    if CASES[name].rows == "molecules":
        return list(data.smiles), None
    if target == "view":
        y = np.column_stack([np.asarray(data.columns[f"v{n}"], float) for n in range(VIEW)])
    else:
        y = target and np.asarray(data.columns["class"]).astype(int)
    return np.asarray(data).astype(np.float32), y


def fit(name, X, y):
    return method_class(name)(**CASES[name].parameters_for(len(X))).fit_transform(X, y)


def measured(run, X, y, coordinates):
    seconds, placed = timed(run, X, y)
    if seconds < 1:
        seconds = min(seconds, best_of(2, run, X, y))
    if launcher_rank() == 0:
        np.save(coordinates, placed)
    return {"seconds": seconds, "peak": peak_gib()}


def ours(name, path, coordinates):
    X, y = read(name, path)
    fit(name, X[:200], None if y is None else y[:200])
    return measured(lambda X, y: fit(name, X, y), X, y, coordinates)


def peer(name, path, coordinates):
    return measured(PEERS[name][1](), *read(name, path), coordinates)


def in_an_engine(engine, folder, *names):
    """Return each fit's seconds from its dataset, in one engine that serves them all."""
    seconds = {}
    with sd.using(engine):
        for name in names:
            for size in (CASES[name].size // 10,) * 2 + (CASES[name].size,):  # first, to warm up
                y = read(name, path := f"{folder}/{CASES[name].rows}-{size}.zarr")[1]
                seconds[f"{name} {size}"] = timed(fit, name, sd.open_dataset(path), y)[0]
    return seconds


def command(name, path, size, engine, folder):
    """Return the seconds and the peak GiB of `salsa-dr fit`."""
    parameters = CASES[name].parameters_for(size)
    if target := method_class(name)._target:
        view = ",".join(f"v{n}" for n in range(VIEW))
        parameters |= {"label": "class"} if target == "labels" else {"view": view}
    options = [f"--{key.replace('_', '-')}={value}" for key, value in parameters.items()]
    launcher = [MPIEXEC, "-n", str(core_count())] if engine == "mpi" else []
    line = [*launcher, COMMAND, "fit", name, path, *options, "--backend", engine]
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryDirectory(dir=folder) as out, tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([*line, "-o", f"{out}/map.zarr"], stdout=log, stderr=log)
        while True:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in family))
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.1)
                break
        if status:
            log.seek(0)
            raise subprocess.SubprocessError(log.read())
        return time.perf_counter() - began, peak / 2**30


def quality(name, path, coordinates):
    metric = "auto" if CASES[name].rows == "molecules" else "euclidean"
    options = {"metric": metric, "measures": ["neighbor_recall"], "n_queries": 1000}
    scores = sd.score(np.load(coordinates), sd.open_dataset(path), n_neighbors=10, **options)
    return scores["neighbor_recall"].iloc[0]


def one_method(report, name, folder, engines, parts):
    case, seconds, coordinates = CASES[name], [], folder / "coordinates.npy"
    for size in (case.size // 10, case.size):
        print(f"{name}, {size:,} {case.rows}")
        path = folder / f"{case.rows}-{size}.zarr"
        for job, who in ((ours, "Python"), (peer, PEERS.get(name, [None])[0])):
            if who and (job is ours or "peer" in parts):
                run = in_a_process(job, name, path, coordinates)
                note = f"{run['peak']:.2f} GiB, quality {quality(name, path, coordinates):.3f}"
                report.figure(f"  {who}", run["seconds"], "s", note=note)
                if job is ours:
                    seconds.append(run["seconds"])
                else:
                    least = case.ratio if size == case.size else None
                    ratio = run["seconds"] / seconds[-1]
                    report.figure(f"  {name} against it", ratio, at_least=least)
        for engine, found in engines.items():
            report.figure(f"  Python from the dataset, {engine}", found[f"{name} {size}"], "s")
        for engine in ENGINES if "commands" in parts else ():
            took, peak = command(name, path, size, engine, folder)
            report.figure(f"  command, {engine}", took, "s", note=f"{peak:.2f} GiB")
    growth = seconds[1] / seconds[0]
    report.figure(f"  {name} at ten times the rows", growth, at_most=1.25 * 10**case.power)


def everything():
    names = [word for word in sys.argv[1:] if not word.startswith("--")] or list(METHODS)
    parts, report = (option("only") or "python,peer,engines,commands").split(","), Report()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        os.makedirs(folder := Path(option("inputs") or scratch), exist_ok=True)
        write_inputs(folder, names)
        launchers = {"mpi": [MPIEXEC, "-n", str(core_count())]}
        engines = {
            one: in_a_process(in_an_engine, one, folder, *names, launcher=launchers.get(one, ()))
            for one in (ENGINES if "engines" in parts else ())
        }
        for name in names:
            one_method(report, name, folder, engines, parts)
    report.finish()


if __name__ == "__main__":
    if "--job" in sys.argv:
        main((), (ours, peer, in_an_engine))
    else:
        everything()
