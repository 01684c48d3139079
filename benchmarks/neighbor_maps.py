"""How well and how fast t-SNE and UMAP keep analogues together, beside umap-learn and tmap2.

    python benchmarks/neighbor_maps.py [pubchem assays moses ten_million] [--folder=DATASETS]

The molecules are ingested as Morgan fingerprints into the folder, unless they are there already.
"""

import tempfile
from pathlib import Path

import numpy as np
import zarr
from common import DATA, timed
from jobs import in_a_process, main, option, peak_gib
from scipy.spatial import KDTree
from synthetic import Synthetic

import salsa_dr as sd

SIZES = (10, 100, 1000)
FILES = {
    "pubchem103k": "pubchem/aid485314_cid_smiles_subskeys.tsv.gz",
    "moses": "moses/train.csv.gz",
    "bace": "moleculenet/bace.csv.gz",
    "lipo": "moleculenet/Lipophilicity.csv",
    "hiv": "moleculenet/HIV.csv.gz",
}
SCRATCH = tempfile.TemporaryDirectory()


def dataset(name):
    path = Path(option("folder") or SCRATCH.name, f"{name}.zarr")
    return path if path.exists() else sd.ingest(DATA / FILES[name], path, fingerprint="morgan").path


def recalls(path, points):
    """Return the shares of a row's k nearest on the map that are as near as its true k-th."""
    bits, rng = zarr.open(path, mode="r")["features"][:], np.random.default_rng(0)
    chosen = rng.choice(len(bits), 1500, replace=False)
    queries = np.unpackbits(bits[chosen], axis=1, count=sd.open_dataset(path).shape[1])
    true = sd.nearest_neighbors(path, SIZES[-1] + 1, "tanimoto", queries)[0]
    points = points + rng.normal(0, 1e-9 * points.std(), points.shape)
    on_map, shares = KDTree(points).query(points[chosen], SIZES[-1] + 1)[1], []
    for row, radii, nearest in zip(chosen, true, on_map, strict=True):
        others = bits[nearest[1:]]
        shared = np.bitwise_count(others & bits[row]).sum(axis=1)
        drawn = 1 - shared / np.bitwise_count(others | bits[row]).sum(axis=1)
        shares.append([(drawn[:k] <= radii[k] + 1e-6).mean() for k in SIZES])
    return np.mean(shares, axis=0).tolist()


def mapper(name):
    if name == "tmap2":
        from tmap import TMAP

        return lambda X: TMAP(metric="jaccard").fit(X).embedding_
    if name.startswith("umap-learn"):
        from umap import UMAP

        return UMAP(metric="jaccard", compatibility_layout=name == "umap-learn").fit_transform
    return getattr(sd, name)(metric="tanimoto").fit_transform


def fit(name, path):
    """Return the seconds, memory and recalls of one map. A sample compiles the code beforehand."""
    rows, make_map = sd.open_dataset(path), mapper(name)
    make_map(np.asarray(rows.sample(min(len(rows), 5000))))
    seconds, points = timed(make_map, rows if hasattr(sd, name) else np.asarray(rows))
    return seconds, peak_gib(), recalls(path, np.asarray(points, float))


def run(report, name, data, at_least=(None, None, None)):
    seconds, memory, found = in_a_process(fit, name, dataset(data))
    report.figure(f"{name}, {data}", seconds, "s", note=f"{memory:.1f} GiB")
    for size, value, target in zip(SIZES, found, at_least, strict=True):
        report.figure(f"  recall at {size:,}", value, "", at_least=target)
    return seconds, found


def umap_beside_its_peer(report, data):
    peers = [run(report, name, data) for name in ("umap-learn", "umap-learn, new layout")]
    times, found = zip(*peers, strict=True)
    seconds, _ = run(report, "UMAP", data, at_least=np.max(found, axis=0))
    report.figure("  beside umap-learn's faster pipeline", min(times) / seconds, at_least=4)


def pubchem(report):
    umap_beside_its_peer(report, "pubchem103k")
    theirs, _ = run(report, "tmap2", "pubchem103k")
    seconds, _ = run(report, "TSNE", "pubchem103k", at_least=(0.51, 0.33, 0.18))
    report.figure("  beside tmap2", theirs / seconds, at_least=20)


def assays(report):
    for data in ("bace", "lipo", "hiv"):
        for name in ("umap-learn", "UMAP", "TSNE"):
            run(report, name, data)


def moses(report):
    run(report, "TSNE", "moses", at_least=(0.36, 0.32, 0.18))
    run(report, "UMAP", "moses")


def ten_million(report):
    with tempfile.TemporaryDirectory() as folder:
        path = sd.ingest(Synthetic(10_000_000), f"{folder}/synthetic.zarr").path
        seconds, memory, found = in_a_process(fit, "TSNE", path)
    note = f"{seconds:.0f} s, recall {np.round(found, 3)}"
    report.figure("TSNE, 10 million synthetic keys", memory, "GiB", at_most=16, note=note)


if __name__ == "__main__":
    main([pubchem, assays, moses, ten_million], [fit])
