"""Approximate neighbours against faiss, usearch and pynndescent, at a recall of 0.95.

    python benchmarks/approximate.py [dense] [moses] [--rows=N] [--moses=DATA.zarr]

Each finds the 10 nearest of every row, and recall is checked against exact search for 2,000 rows.
Times are processor seconds, and the peers use one thread. A peer's search is widened until it
reaches the recall; that of an index is then timed on 10,000 rows and scaled to all. `--moses` names
the Morgan fingerprints of MOSES, which are else made first.
"""

import tempfile
import time
from functools import partial

import faiss
import numba
import numpy as np
from common import DATA
from jobs import main, option
from pynndescent import NNDescent
from threadpoolctl import threadpool_limits
from usearch.index import Index

import salsa_dr as sd
from salsa_dr.storage.rows import Bits

K, RECALL, CHECKED, TIMED = 10, 0.95, 2000, 10_000
BREADTHS = (12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def embeddings(n_rows, n_features=128, seed=0):
    """Return rows like a network's embeddings: 200 unequal topics in 16 dimensions, bent."""
    rng = np.random.default_rng(seed)
    topics = rng.normal(size=(200, 16))
    shares = rng.dirichlet(np.ones(200))
    spreads = rng.uniform(0.3, 0.9, topics.shape)
    inner, outer = rng.normal(size=(16, 256)) / 4, rng.normal(size=(256, n_features)) / 16
    rows = np.empty((n_rows, n_features), np.float32)
    for part in np.split(rows, range(50_000, n_rows, 50_000)):
        chosen = rng.choice(200, len(part), p=shares)
        latent = topics[chosen] + spreads[chosen] * rng.normal(size=(len(part), 16))
        part[:] = np.tanh(latent @ inner) @ outer + 0.03 * rng.normal(size=part.shape)
    return rows


def timed(function, *arguments, **options):
    began = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - began, result


class Problem:
    """Distinct rows in random order, as floats or packed bits, and the first ones' true radii."""

    def __init__(self, X):
        self.X, self.in_bits = X, X.dtype == np.uint8
        self.rows = Bits(X, 8 * X.shape[1]) if self.in_bits else X
        self.metric = "tanimoto" if self.in_bits else "euclidean"
        true = sd.nearest_neighbors(self.rows, K + 1, self.metric, self.rows[:CHECKED])
        self.radii = true[0][:, -1:] + 1e-9

    def recall(self, candidates):
        """Return the share of true neighbours among the nearest of the first rows' candidates."""
        candidates = candidates[:CHECKED].astype(np.int64)
        ours, theirs = self.X[:CHECKED, None], self.X[candidates]
        if self.in_bits:
            shared, either = (np.bitwise_count(a).sum(2) for a in (ours & theirs, ours | theirs))
            distances = 1 - shared / either
        else:
            distances = np.linalg.norm(theirs.astype(float) - ours, axis=2)
        distances[(candidates < 0) | (candidates == np.arange(CHECKED)[:, None])] = np.inf
        return (np.sort(distances)[:, :K] <= self.radii).mean()

    def widened(self, building, search, settings):
        """Yield the seconds in all and the recall of each setting of an index's search."""
        for setting in settings:
            seconds, found = timed(search, self.X[:TIMED], setting)
            yield building + seconds * len(self.X) / len(found), self.recall(found)


def faiss_hnsw(problem):
    """For bits faiss knows only Hamming's distance, so the best of its candidates count."""

    def search(queries, breadth):
        index.hnsw.efSearch = breadth
        return index.search(queries, breadth if problem.in_bits else K + 1)[1]

    X = problem.X
    kind = faiss.IndexBinaryHNSW if problem.in_bits else faiss.IndexHNSWFlat
    index = kind(problem.rows.shape[1], 16)
    return problem.widened(timed(index.add, X)[0], search, BREADTHS)


def faiss_fast_scan(problem):
    """The quickest of the inverted files that were tried: flat, 8-bit, and 4-bit products."""

    def search(queries, setting):
        faiss.ParameterSpace().set_index_parameters(index, setting)
        return index.search(queries, K + 1)[1]

    index = faiss.index_factory(problem.X.shape[1], "PCA32,IVF1024,PQ32x4fs,RFlat")
    building = timed(index.train, problem.X[:50_000])[0] + timed(index.add, problem.X)[0]
    settings = [(6, 4), (6, 4.5), (6, 6), (8, 6), (16, 8), (32, 8)]
    return problem.widened(building, search, [f"nprobe={n},k_factor_rf={k}" for n, k in settings])


def usearch(problem):
    def search(queries, breadth):
        index.expansion_search = breadth
        return index.search(queries, K + 1, threads=1).keys

    metric, dtype = ("tanimoto", "b1") if problem.in_bits else ("l2sq", "bf16")
    width = problem.rows.shape[1]
    index = Index(ndim=width, metric=metric, dtype=dtype, connectivity=16, expansion_add=40)
    building = timed(index.add, np.arange(len(problem.X)), problem.X, threads=1)[0]
    return problem.widened(building, search, BREADTHS)


def pynndescent(problem):
    metric = "bit_jaccard" if problem.in_bits else "euclidean"
    build = partial(NNDescent, metric=metric, n_jobs=1, random_state=0)
    build(problem.X[:5000], n_neighbors=K + 1)  # compiles
    for count in (18, 20, 25) if problem.in_bits else (12, 13, 15, 20):
        seconds, index = timed(build, problem.X, n_neighbors=count)
        yield seconds, problem.recall(index.neighbor_graph[0])


def compare(report, title, X, peers):
    problem = Problem(X)
    sd.nearest_neighbors(problem.rows[:5000], K, problem.metric, approximate=True)  # compiles
    ours, found = timed(sd.nearest_neighbors, problem.rows, K, problem.metric, approximate=True)
    report.figure(f"{len(X):,} {title}", ours, "s")
    note = f"reported as {found.recall:.3f}"
    report.figure("  recall", problem.recall(found[1]), "", at_least=RECALL, note=note)
    numba.set_num_threads(1)
    for peer in peers:
        with threadpool_limits(1):
            for seconds, recall in peer(problem):  # noqa: B007
                if recall >= RECALL:
                    break
        note = f"{seconds:.0f} s for a recall of {recall:.3f}"
        report.figure(f"  against {peer.__name__}", seconds / ours, at_least=2, note=note)


def dense(report):
    X = embeddings(int(option("rows") or 1_000_000))
    compare(report, "embeddings of 128", X, (faiss_fast_scan, faiss_hnsw, usearch, pynndescent))


def moses(report):
    with tempfile.TemporaryDirectory() as folder:
        if not (path := option("moses")):
            sd.ingest(DATA / "moses/train.csv.gz", path := f"{folder}/moses.zarr")
        packed = sd.open_dataset(path).read_all().packed
    distinct = np.unique(packed.view(f"V{packed.shape[1]}")).view(np.uint8)
    X = np.random.default_rng(0).permutation(distinct.reshape(-1, packed.shape[1]))
    X = X[: int(option("rows") or len(X))]
    compare(report, "Morgan fingerprints of MOSES", X, (faiss_hnsw, usearch, pynndescent))


if __name__ == "__main__":
    main([dense, moses])
