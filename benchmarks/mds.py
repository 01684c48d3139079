"""MDS against scikit-learn and s_gd2, and at scale. Every stress is recomputed here.

    python benchmarks/mds.py [metric] [classical] [nonmetric] [exact] [landmarks] [engines]

Peers run once. Our times are the best of three, after a small fit has compiled the kernels.
"""

import tempfile

import numpy as np
from common import best_of, maccs, reference_split, timed, usps
from jobs import in_a_process, main, on_engine, option, peak_gib
from scipy.spatial.distance import pdist, squareform
from starting import started

import salsa_dr as sd


def stress(points, given):
    return np.square(pdist(points) - given).sum() / (given @ given)


def kruskal_stress(points, given):
    from sklearn.isotonic import IsotonicRegression

    distances = pdist(points)
    fitted = IsotonicRegression().fit_transform(given, distances)
    return np.sqrt(np.square(distances - fitted).sum() / (distances @ distances))


def sampled_stress(points, keys, n_pairs=1_000_000):
    """Return the Tanimoto stress of random pairs of packed keys."""
    a, b = np.random.default_rng(1).integers(len(points), size=(2, n_pairs))
    shared, either = (
        np.bitwise_count(bits).sum(axis=1) for bits in (keys[a] & keys[b], keys[a] | keys[b])
    )
    given = (either - shared) / np.maximum(either, 1)
    return np.square(np.linalg.norm(points[a] - points[b], axis=1) - given).sum() / (given @ given)


def ours(model, X):
    model.fit(X[:300, :300] if model.metric == "precomputed" else X[:300])
    return best_of(3, model.fit, X), model.embedding_


def metric(report):
    """The peers are handed their dissimilarities, and are not charged for computing them."""
    import s_gd2
    from sklearn.manifold import MDS

    keys, digits = reference_split()[0][:5000], usps()[0][:5000]
    for name, X, kind, least in (
        ("PubChem Euclidean", keys, "euclidean", 25),
        ("PubChem Tanimoto", keys, "tanimoto", 25),
        ("USPS", digits, "euclidean", 10),
    ):
        given = pdist(X, "jaccard" if kind == "tanimoto" else kind)
        matrix = squareform(given)
        peer = MDS(metric="precomputed", init="classical_mds", n_init=1)
        peers = {
            "scikit-learn": timed(peer.fit_transform, matrix),
            "s_gd2": timed(s_gd2.mds_direct, len(X), given, random_seed=0),
        }
        peers = {who: (time, stress(points, given)) for who, (time, points) in peers.items()}
        print("  " + "; ".join(f"{who} {t:.1f} s, stress {s:.5f}" for who, (t, s) in peers.items()))
        fastest, lowest = np.min(list(peers.values()), axis=0)
        for label, model, data, target in (
            (name, sd.MDS(metric=kind), X, least),
            (f"{name}, precomputed", sd.MDS(metric="precomputed"), matrix, 10),
        ):
            seconds, points = ours(model, data)
            report.figure(label, fastest / seconds, at_least=target, note=f"{seconds:.3f} s")
            found = stress(points, given)
            excess = 100 * (found / lowest - 1)
            report.figure(
                "  stress above the better peer's", excess, "%", at_most=0.1, note=f"{found:.5f}"
            )


def classical(report):
    """scikit-learn decomposes the same N x N matrix whatever the metric, so it runs once."""
    from sklearn.manifold import ClassicalMDS

    keys = reference_split()[0][:10_000]
    matrix = squareform(pdist(keys, "jaccard"))
    peer_seconds, peer = timed(ClassicalMDS(metric="precomputed").fit, matrix)
    print(f"  scikit-learn {peer_seconds:.1f} s")
    spectrum = np.linalg.svd(keys - keys.mean(axis=0), compute_uv=False)[:2] ** 2
    for kind, X, expected in (
        ("euclidean", keys, spectrum),
        ("tanimoto", keys, peer.eigenvalues_),
        ("precomputed", matrix, peer.eigenvalues_),
    ):
        seconds, _ = ours(model := sd.ClassicalMDS(metric=kind), X)
        error = np.abs(model.eigenvalues_ / expected - 1).max()
        note = f"{seconds:.3f} s, eigenvalues within {error:.0e}"
        report.figure(
            f"ClassicalMDS, 10,000 rows, {kind}", peer_seconds / seconds, at_least=50, note=note
        )


def nonmetric(report):
    from sklearn.manifold import MDS

    for name, X, kind in (
        ("PubChem Tanimoto", reference_split()[0][:2000], "tanimoto"),
        ("USPS", usps()[0][:2000], "euclidean"),
    ):
        given = pdist(X, "jaccard" if kind == "tanimoto" else kind)
        peer = MDS(metric="precomputed", metric_mds=False, init="classical_mds", n_init=1)
        peer_seconds, peer_points = timed(peer.fit_transform, squareform(given))
        seconds, points = ours(sd.MDS(metric=kind, loss="nonmetric"), X)
        note = f"{seconds:.2f} s against {peer_seconds:.1f} s"
        report.figure(
            f"Non-metric, 2,000 rows, {name}", peer_seconds / seconds, at_least=10, note=note
        )
        found, theirs = kruskal_stress(points, given), kruskal_stress(peer_points, given)
        note = f"{found:.5f} against {theirs:.5f}"
        report.figure("  Kruskal stress over scikit-learn's", found / theirs, at_most=1, note=note)


def exact_job():
    keys = maccs("aid485314")
    seconds, model = timed(sd.MDS(metric="tanimoto", n_landmarks="all").fit, keys)
    return seconds, peak_gib(), sampled_stress(model.embedding_, np.packbits(keys, axis=1))


def exact(report):
    seconds, peak, found = in_a_process(exact_job)
    report.figure(
        "Exact Tanimoto MDS, 103,413 rows", seconds, "s", at_most=300, note=f"stress {found:.5f}"
    )
    report.figure("  peak memory", peak, "GiB", at_most=1)


def stand_in(folder, n_rows=1_584_663):
    """Return as many rows as MOSES has: PubChem keys, each with two random bits flipped."""
    rng, keys = np.random.default_rng(0), np.packbits(maccs("aid485314"), axis=1)
    keys = keys[rng.integers(len(keys), size=n_rows)]
    for bit in rng.integers(166, size=(2, n_rows)):
        keys[np.arange(n_rows), bit // 8] ^= (128 >> bit % 8).astype(np.uint8)
    np.savez(f"{folder}/keys.npz", bits=keys)
    return sd.ingest(f"{folder}/keys.npz", f"{folder}/keys.zarr")


def landmarks(report):
    """MOSES takes minutes to fingerprint, so it is used only if `--moses=DATA.zarr` names it."""
    path = option("moses")
    with tempfile.TemporaryDirectory() as folder:
        data = sd.open_dataset(path) if path else stand_in(folder)
        seconds, model = timed(sd.MDS().fit, data)
        keys = data.read(0, len(data)).packed
    found = sampled_stress(model.embedding_, keys)
    own = sampled_stress(model.embedding_[model.landmarks_], keys[model.landmarks_])
    report.figure(
        f"{len(keys):,} rows by {len(model.landmarks_):,} landmarks", seconds, "s", at_most=300
    )
    note = f"{found:.5f} against {own:.5f}"
    report.figure(
        "  sampled stress above the landmarks'", 100 * (found / own - 1), "%", at_most=3, note=note
    )


def engine_job(engine, workers):
    keys = maccs("aid485314")[:40_000]
    with started(engine, workers):
        sd.MDS(metric="tanimoto", max_iter=2).fit(keys[:15_000])  # loads the kernels everywhere
        seconds, model = timed(sd.MDS(metric="tanimoto").fit, keys)
    return seconds, model.stress_


def engines(report):
    stresses = set()
    for engine in ("threads", "dask", "mpi"):
        (one, a), (two, b) = (on_engine(engine_job, engine, workers) for workers in (1, 2))
        stresses |= {a, b}
        note = f"{one:.1f} s and {two:.1f} s"
        report.figure(
            f"Two workers against one, 40,000 rows, {engine}", one / two, at_least=1.8, note=note
        )
    report.figure("  different results among the six", len(stresses), "", at_most=1)


if __name__ == "__main__":
    main([metric, classical, nonmetric, exact, landmarks, engines], [exact_job, engine_job])
