"""Geodesics against SciPy, Isomap against scikit-learn, and both at scale.

    python benchmarks/isomap.py [geodesics] [exact] [stored] [moses] [engines] [--moses=DATA.zarr]

`--moses` names the Morgan fingerprints of MOSES, which else take a few minutes to make. Peers run
once, and SciPy's time is that of 400 random sources, scaled up. Ours come after a small run has
compiled the kernels.
"""

import hashlib
import logging
import shutil
import tempfile
import time

import numpy as np
from common import DATA, best_of, maccs, timed, usps
from jobs import in_a_process, main, on_engine, option, peak_gib
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import procrustes
from sklearn.datasets import make_swiss_roll
from starting import started

import salsa_dr as sd

NODES, SAMPLED_SOURCES = 20_000, 400


def pubchem(count):
    """Return distinct MACCS keys, so that equal rows save us nothing."""
    keys = np.unique(maccs(), axis=0)
    return keys[np.random.default_rng(0).permutation(len(keys))[:count]]


def roll(count):
    return make_swiss_roll(count, random_state=0)[0]


def digits(count):
    """USPS has 9,298 digits. The rest are those, moved a pixel to the right or down."""
    images = np.vstack(usps()).reshape(-1, 16, 16)
    moved = [images, np.roll(images, 1, axis=2), np.roll(images, 1, axis=1)]
    return np.vstack(moved).reshape(-1, 256)[:count]


INPUTS = {
    "PubChem": (pubchem, "tanimoto"),
    "Swiss roll": (roll, "euclidean"),
    "USPS": (digits, "euclidean"),
}


def geodesics(report):
    for name, (make, metric) in INPUTS.items():
        graph = sd.neighbor_graph(make(NODES), 10, metric=metric)
        sources = np.random.default_rng(0).choice(NODES, SAMPLED_SOURCES, replace=False)
        theirs, expected = timed(dijkstra, graph, indices=sources)
        theirs *= NODES / SAMPLED_SOURCES
        with sd.using(workers=1):
            found = sd.geodesic_distances(graph, metric="precomputed", sources=sources)
            seconds = best_of(2, sd.geodesic_distances, graph, metric="precomputed")
        note = f"{seconds:.2f} s against {theirs:.0f} s"
        report.figure(
            f"All pairs of 20,000, one core, {name}", theirs / seconds, at_least=12, note=note
        )
        error = (np.abs(found - expected) / np.maximum(expected, 1e-30)).max()
        report.figure("  largest relative difference", error, "", at_most=1e-5)


def exact_job(who, name, file):
    make, metric = INPUTS[name]
    X = make(15_000)
    if who == "ours":
        (model := sd.Isomap(n_neighbors=10, metric=metric)).fit(X[:3100])
    else:
        from sklearn.manifold import Isomap

        model = Isomap(n_neighbors=10, metric=metric, n_jobs=-1)
    seconds, points = timed(model.fit_transform, X)
    np.save(file, points)
    return seconds, peak_gib()


def exact(report):
    for name in ("Swiss roll", "USPS"):
        with tempfile.TemporaryDirectory() as folder:
            files = f"{folder}/ours.npy", f"{folder}/theirs.npy"
            seconds, peak = in_a_process(exact_job, "ours", name, files[0])
            theirs, their_peak = in_a_process(exact_job, "theirs", name, files[1])
            gap = procrustes(*map(np.load, files))[2]
        note = f"{seconds:.2f} s against {theirs:.0f} s"
        report.figure(f"Exact Isomap of 15,000, {name}", theirs / seconds, at_least=15, note=note)
        note = f"{peak:.2f} GiB against {their_peak:.2f} GiB"
        report.figure("  memory over scikit-learn's", peak / their_peak, at_most=0.25, note=note)
        report.figure("  Procrustes difference", gap, "", at_most=1e-6)


def stored_job():
    keys = maccs("aid485314")[:50_000]
    with tempfile.TemporaryDirectory() as folder:
        given = {"metric": "tanimoto", "out": f"{folder}/geodesics.zarr"}
        seconds, matrix = timed(sd.geodesic_distances, keys, 10, **given)
        peak, rows = peak_gib(), [0, 25_000, 49_999]
        expected = dijkstra(sd.neighbor_graph(keys, 10, metric="tanimoto"), indices=rows)
        return seconds, peak, float(np.abs(matrix[rows] - expected).max())


def stored(report):
    seconds, peak, error = in_a_process(stored_job)
    report.figure(
        "All pairs of 50,000 PubChem rows to Zarr", peak, "GiB", at_most=2, note=f"{seconds:.1f} s"
    )
    report.figure("  largest difference from SciPy in three rows", error, "", at_most=1e-5)


def moses_job(path):
    from salsa_dr import progress

    stages, began = {}, {}

    def listen(task):
        began.setdefault(task, time.perf_counter())
        if task.finished:
            spent = time.perf_counter() - began[task]
            stages[task.description] = stages.get(task.description, 0) + spent

    with progress.listening(listen):
        seconds, model = timed(sd.Isomap().fit, path)
    spent = ", ".join(f"{name.lower()} {one:.0f} s" for name, one in stages.items())
    return seconds, peak_gib(), len(model.embedding_), len(model.landmarks_), spent


def moses(report):
    with tempfile.TemporaryDirectory() as folder:
        if not (path := option("moses")):
            sd.ingest(DATA / "moses/train.csv.gz", path := f"{folder}/moses.zarr")
        seconds, peak, n_rows, landmarks, spent = in_a_process(moses_job, path)
    title = f"Isomap of {n_rows:,} MOSES rows by {landmarks} landmarks"
    report.figure(title, seconds, "s", at_most=600, note=spent)
    report.figure("  peak memory", peak, "GiB", at_most=4)


def engine_job(engine, workers):
    normal, keys = np.random.default_rng(0).normal(size=(60_000, 64)), pubchem(NODES)
    graph = sd.neighbor_graph(roll(NODES), 10)
    if engine == "dask":  # no pass here is small, so even a single worker gets them all
        from salsa_dr.execution import dask_engine

        dask_engine.PASS_OVERHEAD_SECONDS = -np.inf
    with started(engine, workers) as executor:
        folder = executor.lead(tempfile.mkdtemp)
        runs = {
            "neighbours of 60,000 x 64": lambda n: sd.nearest_neighbors(normal[: 60_000 // n])[1],
            "10,240 sources to Zarr": lambda n: sd.geodesic_distances(
                graph, metric="precomputed", sources=slice(10_240 // n), out=f"{folder}/{n}.zarr"
            )[:1],
            "exact Isomap of 20,000": lambda n: sd.Isomap(metric="tanimoto").fit_transform(
                keys[: NODES // n]
            ),
        }
        results = {}
        for name, run in runs.items():
            run(3)  # loads the kernels everywhere
            seconds, values = timed(run, 1)
            results[name] = seconds, hashlib.sha256(values.tobytes()).hexdigest()
        executor.lead(lambda: shutil.rmtree(folder))
    return results


def engines(report):
    hashes = set()
    for engine in ("threads", "dask", "mpi"):
        one, two = (on_engine(engine_job, engine, workers) for workers in (1, 2))
        for name in one:
            (alone, a), (shared, b) = one[name], two[name]
            hashes |= {a, b}
            note = f"{alone:.1f} s and {shared:.1f} s"
            report.figure(f"Two workers, {engine}, {name}", alone / shared, at_least=1.8, note=note)
    report.figure("  different results of each job", len(hashes) / len(one), "", at_most=1)


if __name__ == "__main__":
    logging.getLogger("salsa_dr").setLevel(logging.ERROR)
    main([geodesics, exact, stored, moses, engines], [exact_job, stored_job, moses_job, engine_job])
