"""PCA, LDA and the kernel methods against scikit-learn and dask-ml.

    python benchmarks/linear.py [PART...]

The parts are pca, morgan_pca, from_zarr, shapes, lda, kernel_pca, kernels and graphs.

Every contestant fits and gives the rows' coordinates. Peers get the form of input that suits them
best, and are not charged for converting it. Quick runs are the best of three.
"""

import logging
import tempfile

import numpy as np
from common import DATA, best_of, morgan, reference_split, timed, usps
from jobs import in_a_process, main, peak_gib
from scipy import linalg, sparse
from synthetic import Synthetic

import salsa_dr as sd

MILLION = 1_000_000


def apart(ours, theirs):
    """Return the largest relative difference between two maps' axes, whatever their signs."""
    ours = ours * np.sign((ours * theirs).sum(axis=0))
    return (np.linalg.norm(ours - theirs, axis=0) / np.linalg.norm(theirs, axis=0)).max()


def ours(model, *data, repeats=3):
    return best_of(repeats, model.fit_transform, *data), model.embedding_


def fastest(peers, *data, quick=1.0):
    """Return the quickest peer's name, seconds and result. Those that are `quick` run thrice."""
    found = {name: timed(peer.fit_transform, *data) for name, peer in peers.items()}
    for name, (seconds, points) in found.items():
        if seconds < quick:
            found[name] = min(seconds, best_of(2, peers[name].fit_transform, *data)), points
    print("  " + "; ".join(f"{name} {seconds:.3g} s" for name, (seconds, _) in found.items()))
    name = min(found, key=lambda name: found[name][0])
    return name, *found[name]


def versus(report, measure, mine, peer, at_least=None):
    note = f"{mine[0]:.3g} s; {peer[0]} {peer[1]:.3g} s; apart by {apart(mine[1], peer[2]):.0e}"
    report.figure(measure, peer[1] / mine[0], at_least=at_least, note=note)


def pca_solvers(*names, count=2):
    from sklearn.decomposition import PCA

    return {name: PCA(count, svd_solver=name, random_state=0) for name in names}


def pca(report):
    keys = Synthetic(MILLION).read_all().toarray()
    floats = keys.astype(np.float32)
    peer = fastest(pca_solvers("covariance_eigh", "arpack", "randomized"), floats)
    with tempfile.TemporaryDirectory() as folder:
        dataset = sd.ingest(keys, f"{folder}/keys.zarr")
        for form, X in (("a dataset", dataset), ("uint8", keys), ("float32", floats)):
            versus(report, f"PCA, a million MACCS keys, from {form}", ours(sd.PCA(), X), peer, 2)


def many_morgan(n_rows):
    """Return real Morgan fingerprints, drawn with replacement, each with two more random bits."""
    rng = np.random.default_rng(0)
    rows = sparse.csr_array(morgan().astype(bool))[rng.integers(len(morgan()), size=n_rows)]
    extra = (
        np.ones(2 * n_rows, bool),
        rng.integers(2048, size=2 * n_rows),
        2 * np.arange(n_rows + 1),
    )
    rows = (rows + sparse.csr_array(extra, rows.shape)).astype(np.float32)
    rows.sum_duplicates()
    rows.indices, rows.indptr = sparse.safely_cast_index_arrays(rows)
    return rows


def morgan_pca(report):
    """Dense, these would take 8 GB, and scikit-learn's covariance of them 4 teraflops."""
    rows = many_morgan(MILLION)
    peer = fastest(pca_solvers("arpack"), rows)
    with tempfile.TemporaryDirectory() as folder:
        for form, X in (("a dataset", sd.ingest(rows, f"{folder}/rows.zarr")), ("CSR", rows)):
            versus(report, f"PCA, a million Morgan rows, from {form}", ours(sd.PCA(), X), peer, 2)


def noisy_digits(n_rows, dtype=np.float64):
    rng, (pixels, labels) = np.random.default_rng(0), digits()
    drawn = rng.integers(len(pixels), size=n_rows)
    noise = 0.1 * rng.standard_normal((n_rows, 256), np.float32)
    return pixels.astype(dtype)[drawn] + noise, labels[drawn]


def digits():
    return usps()[0], np.loadtxt(DATA / "usps/zip.train.csv.gz", delimiter=",", usecols=0)


def from_zarr(report):
    """Both read one plain Zarr array of float32. dask-ml uses Dask's threads."""
    import dask.array
    import zarr
    from dask_ml.decomposition import PCA

    with tempfile.TemporaryDirectory() as folder:
        path, X = f"{folder}/rows.zarr", noisy_digits(300_000, np.float32)[0]
        zarr.create_array(path, data=X, chunks=(16_384, 256), compressors=None)

        class Lazy:
            def __init__(self, solver):
                self.model = PCA(2, svd_solver=solver, iterated_power=2, random_state=0)

            def fit_transform(self, path):
                return self.model.fit_transform(dask.array.from_zarr(path)).compute()

        peer = fastest({f"dask-ml {name}": Lazy(name) for name in ("tsqr", "randomized")}, path)
        versus(report, "PCA, 300,000 x 256 from Zarr", ours(sd.PCA(), path), peer, 3)


def shapes(report):
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((2000, 50)) / np.arange(1, 51) @ rng.standard_normal((50, 20_000))
    wide += rng.standard_normal(wide.shape)
    words = sparse.csr_array(
        (rng.random(5 * MILLION), rng.zipf(1.1, 5 * MILLION) % 50_000, 50 * np.arange(100_001))
    )
    words.sum_duplicates()
    for name, X, solvers in (
        ("7,291 x 256 (USPS)", usps()[0], ("covariance_eigh", "arpack", "randomized")),
        ("300,000 x 256", noisy_digits(300_000)[0], ("covariance_eigh", "arpack")),
        ("2,000 x 20,000", wide, ("arpack", "randomized")),
        ("sparse 100,000 x 50,000", words, ("arpack",)),
    ):
        versus(report, f"PCA, {name}", ours(sd.PCA(), X), fastest(pca_solvers(*solvers), X))


def lda(report):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rng = np.random.default_rng(0)
    keys = Synthetic(200_000).read_all().toarray()
    weights = np.argsort(np.argsort(keys @ rng.standard_normal(166)))
    labels = rng.integers(1000, size=100_000)
    many = rng.standard_normal((1000, 128))[labels] + rng.standard_normal((100_000, 128))
    for name, X, y, solvers in (
        ("USPS", *digits(), ("svd", "eigen")),
        ("100,000 x 256, 10 classes", *noisy_digits(100_000), ("svd", "eigen")),
        ("100,000 x 128, 1,000 classes", many, labels, ("svd", "eigen")),
        ("200,000 MACCS keys, 10 classes", keys, weights // 20_000, ("svd", "eigen")),
    ):
        peers = {one: LinearDiscriminantAnalysis(one, n_components=2) for one in solvers}
        who, seconds, points = fastest(peers, X.astype(np.float32) if X is keys else X, y)
        mine = ours(sd.LDA(), X, y)
        angle = linalg.subspace_angles(mine[1], points - points.mean(axis=0)).max()
        note = f"{mine[0]:.3g} s; {who} {seconds:.3g} s; subspaces {angle:.0e} apart"
        report.figure(f"LDA, {name}", seconds / mine[0], at_least=2, note=note)


def kernel_fit(who, name, path):
    """Fit in a process of its own, so that the peak of its memory is this fit's."""
    from sklearn.decomposition import KernelPCA

    X = reference_split()[0] if name == "MACCS" else noisy_digits(20_000)[0]
    X, gamma = X.astype(who.partition(" ")[2] or X.dtype), 1 / X.var(axis=0).sum()
    model = (sd.KernelPCA if who == "ours" else KernelPCA)(2, kernel="rbf", gamma=gamma)
    model.fit(X[:2500])
    seconds, points = timed(model.fit_transform, X)
    np.save(path, points)
    return seconds, peak_gib()


def kernel_pca(report):
    with tempfile.TemporaryDirectory() as folder:
        for name in ("MACCS", "digits"):
            found = {}
            for who in ("ours", "scikit-learn float64", "scikit-learn float32"):
                measured = in_a_process(kernel_fit, who, name, path := f"{folder}/points.npy")
                found[who] = *measured, np.load(path)
            seconds, peak, points = found.pop("ours")
            for who, (their_seconds, their_peak, theirs) in found.items():
                measure, peer = f"Kernel PCA, 20,000 {name}", (who, their_seconds, theirs)
                versus(report, measure, (seconds, points), peer, 2)
                note = f"{peak:.2f} GiB; {their_peak:.2f} GiB"
                report.figure("  peak memory", peak / their_peak, at_most=0.25, note=note)


def kernels(report):
    """scikit-learn has these only as pipelines that begin with its Nystroem."""
    from sklearn.decomposition import PCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.kernel_approximation import Nystroem
    from sklearn.pipeline import make_pipeline

    (X, y), test = digits(), np.loadtxt(DATA / "usps/zip.test.csv.gz", delimiter=",")
    gamma = 1 / X.var(axis=0).sum()

    def pipeline(last):
        return make_pipeline(Nystroem(gamma=gamma, n_components=2000, random_state=0), last)

    model = sd.KernelLDA(gamma=gamma, alpha=0.003)  # about the ridge of the peer's shrinkage
    peer = pipeline(LinearDiscriminantAnalysis("eigen", 1e-3))
    seconds, theirs = ours(model, X, y, repeats=1)[0], timed(peer.fit_transform, X, y)[0]
    mine, their_score = (one.score(test[:, 1:], test[:, 0]) for one in (model, peer))
    note = f"{seconds:.3g} s, accuracy {mine:.4f}; {theirs:.3g} s, {their_score:.4f}"
    report.figure("Kernel LDA, USPS, 2,000 landmarks", theirs / seconds, at_least=2, note=note)

    model = sd.KernelCCA()
    seconds = timed(model.fit, X[:, :128], X[:, 128:])[0]
    note = f"held-out correlation {model.score(test[:, 1:129], test[:, 129:]):.3f}"
    report.figure("Kernel CCA, USPS's upper and lower halves", seconds, "s", note=note)

    X = noisy_digits(100_000, np.float32)[0]
    peer = fastest({"Nystroem, PCA": pipeline(PCA(2, random_state=0))}, X)
    mine = ours(sd.KernelPCA(gamma=gamma), X, repeats=1)
    versus(report, "Kernel PCA, 100,000 digits, 2,000 landmarks", mine, peer, 2)


def graphs(report):
    """The peer is the definition: one dense solve for each pair's product graph."""

    def read(part):
        return np.loadtxt(DATA / f"mutag/MUTAG_{part}.txt", int, delimiter=",")

    def solved(a, b):
        match = np.equal.outer(a[1], b[1]).ravel()
        product = np.kron(a[0], b[0])[np.ix_(match, match)]
        return np.linalg.solve(np.eye(len(product)) - 0.05 * product, np.ones(len(product))).sum()

    owners, atoms, edges = read("graph_indicator"), read("node_labels"), read("A") - 1
    bonds = sparse.csr_array((np.ones(len(edges)), tuple(edges.T))).toarray()
    labelled = [(bonds[np.ix_(*[owners == n] * 2)], atoms[owners == n]) for n in np.unique(owners)]
    peer = timed(lambda: [solved(a, b) for n, a in enumerate(labelled) for b in labelled[n:]])[0]
    seconds = best_of(3, sd.random_walk_kernel, labelled)
    note = f"{seconds:.3g} s; dense solves {peer:.3g} s"
    report.figure("Random walks, MUTAG with its atoms", peer / seconds, at_least=2, note=note)
    seconds = best_of(3, sd.random_walk_kernel, [matrix for matrix, _ in labelled])
    report.figure("Random walks, MUTAG without labels", seconds, "s")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main([pca, morgan_pca, from_zarr, shapes, lda, kernel_pca, kernels, graphs], [kernel_fit])
