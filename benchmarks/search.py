"""Exact search beside faiss's flat index, and the sketches beside their peers.

python benchmarks/search.py [walks] [shapes] [noise] [labels] [molecules] [patterns] [sketches]
"""

import sys

import numpy as np
from common import DATA, Report, best_of, maccs, timed
from scipy.spatial.distance import cdist

import salsa_dr as sd

ROWS, LENGTH, K = 1_000_000, 256, 10


def noise(n_rows, seed):
    return np.random.default_rng(seed).standard_normal((n_rows, LENGTH), np.float32)


def random_walks(n_rows, seed):
    steps = noise(n_rows, seed)
    return np.cumsum(steps, axis=1, out=steps)


def normalised_walks(n_rows, seed):
    rows = random_walks(n_rows, seed)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) / LENGTH)[:, None]
    return rows


def one_by_one(search, queries):
    return [search(query[None], K) for query in queries]


def beside_faiss(report, name, make, singly, in_batches):
    """Report how many times faster than faiss the default index is. Return it and the data."""
    import faiss

    X, queries = make(ROWS, 0), make(1000, 1)
    sd.SimilarityIndex().fit(X[:5000]).kneighbors(queries[:20])  # loads the kernels
    seconds, index = timed(sd.SimilarityIndex().fit, X)
    sketch = index.sketch_ and f"{index.sketch_.n_components_} components"
    report.figure(f"{name}: build", seconds, "s", note=f"{index.structure_}, {sketch}")
    flat = faiss.IndexFlatL2(LENGTH)
    flat.add(X)
    ours, theirs = best_of(2, one_by_one, index.kneighbors, queries[:20]) / 20, np.inf
    for threads in (1, faiss.omp_get_max_threads()):  # for one query, one thread may be quicker
        faiss.omp_set_num_threads(threads)
        theirs = min(theirs, best_of(2, one_by_one, flat.search, queries[:10]) / 10)
    note = f"{1e3 * ours:.3g} ms against {1e3 * theirs:.3g} ms"
    report.figure(f"{name}: one at a time", theirs / ours, at_least=singly, note=note)
    ours, (distances, _) = timed(index.kneighbors, queries, K)
    theirs, (_, indices) = timed(flat.search, queries, K)
    note = f"{ours:.3g} s against {theirs:.3g} s; {index.pruning_}"
    report.figure(f"{name}: 1,000 at once", theirs / ours, at_least=in_batches, note=note)
    reached = np.sort(np.linalg.norm(X[indices] - queries[:, None].astype(np.float64), axis=2))
    worse = (distances > reached * (1 + 1e-12)).sum()
    report.figure(f"{name}: answers farther than faiss's", worse, "", at_most=0)
    return index, X, queries


def walks(report):
    beside_faiss(report, "Random walks", random_walks, 10, 2)


def shapes(report):
    beside_faiss(report, "Normalised walks", normalised_walks, 10, 2)


def incompressible(report):
    index, X, queries = beside_faiss(report, "Noise", noise, 1 / 1.3, 1 / 1.3)
    scan = sd.SimilarityIndex(sketch=None, structure="scan").fit(X)
    scan.kneighbors(queries[:20])  # a batch leaves tables behind, which the index has by now
    ours, theirs = (best_of(3, one_by_one, one.kneighbors, queries[:10]) for one in (index, scan))
    report.figure("Noise: time over our own scan's", ours / theirs, at_most=1.3)


def ucr(name, part):
    if name == "GunPoint":
        table = np.loadtxt(DATA / f"ucr/{name}_{part}.txt")
        return table[:, 1:], table[:, 0]
    lines = (DATA / f"ucr/{name}_{part}.ts").read_text().replace(":", ",").splitlines()
    table = np.loadtxt(lines, delimiter=",", comments=("#", "@"))
    return table[:, :-1], table[:, -1]


def labels(report):
    for name in ("GunPoint", "ItalyPowerDemand"):
        (X, known), (queries, _) = ucr(name, "TRAIN"), ucr(name, "TEST")
        wanted, differing = known[cdist(queries, X).argmin(axis=1)], 0
        for sketch in ("auto", "pca", "dft", "dct", "haar", "paa", "fastmap", "local-pca"):
            index = sd.SimilarityIndex(
                1, sketch=sketch, n_components=None if sketch == "auto" else 8
            )
            differing += (known[index.fit(X).kneighbors(queries)[1][:, 0]] != wanted).sum()
        report.figure(f"{name}: labels unlike brute force's", differing, "", at_most=0)


def molecules(report):
    """RDKit's bulk Tanimoto is the usual exact search; faiss has only Hamming distances."""
    from rdkit import DataStructs

    X, queries = maccs("aid485314"), maccs()[:200]
    theirs, asked = (
        [DataStructs.CreateFromBinaryText(row.tobytes()) for row in np.packbits(rows, axis=1)]
        for rows in (X, queries)
    )

    def bulk():
        every = (np.array(DataStructs.BulkTanimotoSimilarity(one, theirs)) for one in asked)
        return [1 - np.partition(row, -K)[-K] for row in every]

    index = sd.SimilarityIndex(metric="tanimoto").fit(X)
    seconds, wanted = timed(bulk)
    np.testing.assert_allclose(index.kneighbors(queries, K)[0][:, -1], wanted, atol=1e-12)
    for name, ours in (
        ("one at a time", best_of(2, one_by_one, index.kneighbors, queries)),
        ("200 at once", best_of(2, index.kneighbors, queries, K)),
    ):
        note = f"{5 * ours:.3g} ms against {5 * seconds:.3g} ms a query; {index.pruning_}"
        report.figure(
            f"103,413 MACCS keys, against RDKit: {name}", seconds / ours, at_least=2, note=note
        )


def patterns(report):
    """The peer is the distance profile by FFT (Mueen's MASS), its window statistics made once."""
    from scipy.signal import oaconvolve

    series = np.random.default_rng(0).standard_normal(2_000_000).cumsum()
    queries = normalised_walks(20, 1).astype(np.float64)
    means, squares = (oaconvolve(x, np.ones(LENGTH) / LENGTH, "valid") for x in (series, series**2))
    spreads = np.sqrt(squares - means**2)

    def profile(pattern, count):
        likeness = oaconvolve(series, pattern[0, ::-1], "valid") / spreads
        return np.argpartition(likeness, -count)[-count:]

    sd.SimilarityIndex(window=LENGTH, normalize=True).fit(series[:5000]).kneighbors(queries)
    seconds, index = timed(sd.SimilarityIndex(window=LENGTH, normalize=True).fit, series)
    report.figure("Patterns in 2 million values: build", seconds, "s")
    ours, found = timed(one_by_one, index.kneighbors, queries)
    theirs, wanted = timed(one_by_one, profile, queries)
    assert [set(indices[0]) for _, indices in found] == [*map(set, wanted)]
    note = f"{50 * ours:.3g} ms against {50 * theirs:.3g} ms"
    report.figure("Patterns, against a profile by FFT", theirs / ours, at_least=2, note=note)


def sketches(report):
    """The peers compute in the rows' float32, and we in float64."""
    import pywt
    from scipy import fft
    from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection

    X, bits = random_walks(ROWS // 2, 0), np.tile(maccs("aid485314"), (5, 1))
    gaussian = GaussianRandomProjection(16).fit_transform
    thin = SparseRandomProjection(16, density=1 / 3).fit_transform
    cases = {
        "DFT, against SciPy": (sd.DFT(16), X, lambda X: fft.rfft(X, workers=-1)[:, :9].copy()),
        "DCT, against SciPy": (sd.DCT(16), X, lambda X: fft.dct(X, workers=-1)[:, :16].copy()),
        "Haar, against PyWavelets": (sd.Haar(16), X, lambda X: pywt.wavedec(X, "haar", level=4)[0]),
        "PAA, against NumPy": (sd.PAA(16), X, lambda X: X.reshape(len(X), 16, -1).mean(axis=2)),
        "Gaussian projection, against scikit-learn": (sd.RandomProjection(16), X, gaussian),
        "The same on MACCS keys": (sd.RandomProjection(16), bits, gaussian),
        "Sparse projection": (sd.RandomProjection(16, distribution="sparse"), X, thin),
    }
    for name, (ours, rows, theirs) in cases.items():
        mine, peers = (best_of(3, one, rows) for one in (ours.fit_transform, theirs))
        report.figure(name, peers / mine, at_least=2, note=f"{mine:.3f} s against {peers:.3f} s")
    for method in (sd.FastMap(16), sd.MetricMap(16), sd.LocalPCA(4)):
        method.fit(X[:500])
        report.figure(f"{method!r} on 500,000 walks", timed(method.fit_transform, X)[0], "s")


PARTS = {
    "walks": walks,
    "shapes": shapes,
    "noise": incompressible,
    "labels": labels,
    "molecules": molecules,
    "patterns": patterns,
    "sketches": sketches,
}

if __name__ == "__main__":
    report = Report()
    for part in sys.argv[1:] or PARTS:
        PARTS[part](report)
    report.finish()
