"""Exact neighbours against faiss and scikit-learn. The distances are compared too.

    python benchmarks/neighbors.py [keys] [morgan] [dense] [tree] [--morgan=DATA.zarr]

`--morgan` names the Morgan fingerprints of the PubChem assay, which are else made first. Peers
run once. Our times are the best of three, after a small search has compiled the kernels.
"""

import tempfile

import faiss
import numpy as np
from common import DATA, best_of, maccs, timed, usps
from jobs import main, option
from sklearn.datasets import make_swiss_roll
from sklearn.neighbors import NearestNeighbors

import salsa_dr as sd

ROWS, K = 100_000, 10


def ours(X, metric):
    sd.nearest_neighbors(X[:200], K, metric)
    seconds, (distances, _) = timed(sd.nearest_neighbors, X, K, metric)
    return min(seconds, best_of(2, sd.nearest_neighbors, X, K, metric)), distances


def with_faiss(index, rows):
    index.add(rows)
    return index.search(rows, K + 1)[0][:, 1:]


def against_binary_index(report, title, bits, at_least):
    """faiss has no Tanimoto, so both of our metrics are timed against its Hamming search."""
    packed = np.packbits(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 256))), axis=1)
    theirs, expected = timed(with_faiss, faiss.IndexBinaryFlat(8 * packed.shape[1]), packed)
    for metric in ("tanimoto", "manhattan"):
        seconds, distances = ours(bits, metric)
        note = f"{seconds:.2f} s against {theirs:.1f} s"
        name = "Tanimoto" if metric == "tanimoto" else "Hamming"
        report.figure(f"{title}, {name}", theirs / seconds, at_least=at_least, note=note)
    report.figure("  distances unlike faiss's", (distances != expected).sum(), "", at_most=0)


def keys(report):
    against_binary_index(report, "100,000 MACCS rows", maccs("aid485314")[:ROWS], 3)


def morgan(report):
    with tempfile.TemporaryDirectory() as folder:
        if not (path := option("morgan")):
            file = DATA / "pubchem/aid485314_cid_smiles_subskeys.tsv.gz"
            sd.ingest(file, path := f"{folder}/morgan.zarr", fingerprint="morgan")
        bits = sd.open_dataset(path).read(0, ROWS).toarray()
    against_binary_index(report, "100,000 Morgan rows", bits, 2)


def against_floats(report, title, X, peers, at_least=None):
    X, times = np.ascontiguousarray(X, np.float32), {}
    if "faiss" in peers:
        times["faiss"] = timed(with_faiss, faiss.IndexFlatL2(X.shape[1]), X)[0]
    search = NearestNeighbors(n_neighbors=K, n_jobs=-1)
    times["scikit-learn"], (expected, _) = timed(lambda: search.fit(X).kneighbors())
    seconds, distances = ours(X, "euclidean")
    note = f"{seconds:.2f} s against " + ", ".join(f"{n} {s:.2f} s" for n, s in times.items())
    report.figure(title, min(times.values()) / seconds, at_least=at_least, note=note)
    wrong = ~np.isclose(distances, expected, rtol=1e-4)
    report.figure("  distances unlike scikit-learn's", wrong.sum(), "", at_most=0)


def dense(report):
    rng = np.random.default_rng(0)
    for title, X in {
        "9,298 USPS digits of 256 pixels": np.vstack(usps()),
        "100,000 x 64 normal values": rng.normal(size=(ROWS, 64)),
        "20,000 x 768 normal values": rng.normal(size=(20_000, 768)),
    }.items():
        against_floats(report, title, X, ("faiss", "scikit-learn"), 1)


def tree(report):
    X = make_swiss_roll(1_000_000, noise=0.1, random_state=0)[0]
    against_floats(report, "A million points of a Swiss roll", X, ("scikit-learn",), 1)


if __name__ == "__main__":
    main([keys, morgan, dense, tree])
