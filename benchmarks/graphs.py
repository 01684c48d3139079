"""LLE, Laplacian eigenmaps, t-SNE, SNE and label propagation, beside scikit-learn and openTSNE.

    python benchmarks/graphs.py [lle laplacian labels tsne tsne_fingerprints sizes chemistry]

`chemistry` runs on the MOSES molecules, given as --dataset=moses.zarr, and else ingests them.
"""

import tempfile

import numpy as np
from common import DATA, best_of, maccs, split, timed, usps
from jobs import in_a_process, main, option, peak_gib
from scipy.io import loadmat
from scipy.spatial import KDTree
from sklearn.datasets import make_swiss_roll

import salsa_dr as sd
from salsa_dr.execution.resources import core_count


def digits():
    files = (DATA / f"usps/zip.{part}.csv.gz" for part in ("train", "test"))
    labels = [np.loadtxt(file, delimiter=",", usecols=0) for file in files]
    return np.vstack(usps()), np.concatenate(labels).astype(int)


def sheets():
    return {"9,298 USPS digits": digits()[0], "Swiss roll of 50,000": roll(50_000)}


def roll(n_rows):
    return make_swiss_roll(n_rows, random_state=0)[0]


def against(report, name, X, ours, peers, target):
    """Compare times with the fastest of the peers, and the axes with that one's."""
    seconds = best_of(3, ours.fit, X)
    theirs, axes = min((timed(peer.fit_transform, X) for peer in peers), key=lambda run: run[0])
    report.figure(name, theirs / seconds, at_least=target, note=f"{seconds:.2f} s, {theirs:.2f} s")
    alike = np.abs(np.corrcoef(ours.embedding_.T, axes.T).diagonal(2)).min()
    report.figure("  correlation with its axes", alike, "", at_least=0.99)


def lle(report):
    from sklearn.manifold import LocallyLinearEmbedding

    peer = LocallyLinearEmbedding(n_neighbors=12, random_state=0, n_jobs=-1)
    for (name, X), target in zip(sheets().items(), (5, 2), strict=True):
        against(report, f"LLE, {name}", X, sd.LLE(n_neighbors=12), [peer], target)


def laplacian(report):
    from sklearn.manifold import SpectralEmbedding

    peers = [  # they count a row as its own neighbour
        SpectralEmbedding(n_neighbors=11, eigen_solver=solver, random_state=0, n_jobs=-1)
        for solver in ("arpack", "lobpcg")
    ]
    ours = sd.LaplacianEigenmaps(affinity="nearest_neighbors")
    for name, X in sheets().items():
        against(report, f"Laplacian eigenmaps, {name}", X, ours, peers, 2)


def labels(report):
    from sklearn.semi_supervised import LabelPropagation

    X, truth = digits()
    given = np.where(np.random.default_rng(0).random(len(X)) < 0.02, truth, -1)
    seconds = best_of(3, sd.propagate_labels, X, given, n_neighbors=10)
    theirs, peer = timed(LabelPropagation("knn", n_neighbors=11, n_jobs=-1).fit, X, given)
    note = f"{seconds:.2f} s, {theirs:.2f} s"
    report.figure("Label propagation, USPS, 2% labelled", theirs / seconds, at_least=2, note=note)
    right = (sd.propagate_labels(X, given, n_neighbors=10).labels == truth).mean()
    report.figure("  accuracy", right, "", at_least=(peer.transduction_ == truth).mean())


def vote(points, classes, queries=None):
    """Return the commonest class among each query's, or other point's, ten nearest on the map."""
    own = queries is None
    nearest = KDTree(points).query(points if own else queries, 10 + own)[1][:, int(own) :]
    return np.eye(classes.max() + 1)[classes[nearest]].sum(axis=1).argmax(axis=1)


def open_tsne(**options):
    from openTSNE import TSNE

    return TSNE(n_jobs=core_count(), random_state=0, **options)


def tsne(report):
    coil, (pixels, digit) = loadmat(DATA / "coil20/COIL20.mat"), digits()
    sd.TSNE(max_iter=3).fit(pixels[:5000]).transform(pixels[:9])
    for name, X, y in (
        ("COIL-20", coil["X"], coil["Y"].ravel()),
        ("USPS", pixels[:7291], digit[:7291]),
    ):
        (seconds, ours), (theirs, peer) = (timed(one.fit, X) for one in (sd.TSNE(), open_tsne()))
        note = f"{seconds:.2f} s, {theirs:.2f} s"
        report.figure(f"t-SNE, {name}", theirs / seconds, at_least=1, note=note)
        right = [(vote(points, y) == y).mean() for points in (ours.embedding_, np.asarray(peer))]
        report.figure("  accuracy of ten neighbours", right[0], "", at_least=right[1])
    (seconds, placed), (theirs, others) = (timed(m.transform, pixels[7291:]) for m in (ours, peer))
    note = f"{seconds:.2f} s, {theirs:.2f} s"
    report.figure("  placing the 2,007 test digits", theirs / seconds, at_least=1, note=note)
    both = (ours.embedding_, placed), (np.asarray(peer), np.asarray(others))
    right = [(vote(points, y, new) == digit[7291:]).mean() for points, new in both]
    report.figure("  their accuracy", right[0], "", note=f"openTSNE {right[1]:.4f}")


def tsne_fingerprints(report):
    """openTSNE takes its default, Euclidean search, which needs no compiling."""
    X = split(np.unique(maccs(), axis=0), 20_000)[0]
    sd.TSNE(metric="tanimoto", max_iter=3).fit(X[:5000])
    seconds, ours = timed(sd.TSNE(metric="tanimoto").fit_transform, X)
    theirs, peer = timed(open_tsne().fit, X.astype(float))
    note = f"{seconds:.1f} s, {theirs:.1f} s"
    report.figure("t-SNE, 20,000 MACCS keys", theirs / seconds, at_least=2, note=note)
    kept = []
    for points, metric in (ours, "tanimoto"), (np.asarray(peer), "euclidean"):
        true = sd.nearest_neighbors(X, 10, metric=metric)[1]
        found = KDTree(points).query(points, 11)[1]
        kept.append((true[:, :, None] == found[:, None]).any(axis=2).mean())
    report.figure("  ten nearest kept, each by its metric", kept[0], "", at_least=0.99 * kept[1])


def large_fit(name, data, n_rows):
    """Return the seconds and the memory of one fit, on a Swiss roll, the digits or a dataset."""
    n_rows, method = int(n_rows), getattr(sd, name)()
    if data == "roll":
        X, method = roll(n_rows), method.set_params(n_landmarks="all")
    elif data == "usps":
        X = digits()[0]
    else:
        X = sd.open_dataset(data).sample(n_rows) if n_rows else data
    return timed(method.fit, X)[0], peak_gib()


def large_interpolation():
    X, along = make_swiss_roll(1_000_000, random_state=0)
    known = np.where(np.arange(len(X)) % 1000 == 0, along, np.nan)
    return timed(sd.interpolate_on_graph, X, known, n_neighbors=10)[0], peak_gib()


def report_fit(report, title, *arguments):
    seconds, memory = in_a_process(large_fit, *arguments)
    report.figure(f"{arguments[0]}, {title}", seconds, "s", note=f"{memory:.1f} GiB")


def sizes(report):
    for name in ("LLE", "LaplacianEigenmaps"):
        report_fit(report, "Swiss roll of 1,000,000", name, "roll", 1_000_000)
    report_fit(report, "9,298 USPS digits", "SNE", "usps", 0)
    seconds, memory = in_a_process(large_interpolation)
    report.figure("Interpolation, Swiss roll of 1,000,000", seconds, "s", note=f"{memory:.1f} GiB")


def chemistry(report):
    with tempfile.TemporaryDirectory() as folder:
        path = option("dataset") or sd.ingest(DATA / "moses/train.csv.gz", f"{folder}/d.zarr").path
        for name in ("LaplacianEigenmaps", "LLE"):
            report_fit(report, "200,000 Morgan fingerprints", name, path, 200_000)


if __name__ == "__main__":
    parts = [lle, laplacian, labels, tsne, tsne_fingerprints, sizes, chemistry]
    main(parts, [large_fit, large_interpolation])
