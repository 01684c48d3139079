"""SOM against MiniSom and somoclu, DAClustering against k-means++, and PrincipalCurve's growth.

    python benchmarks/prototypes.py [PART...] [--only=oil|usps|pubchem] [--data=DATASET.zarr]

The parts are minisom, somoclu, clustering, blobs, chance, curve and large (which needs --data). One
formula here scores every tool's centres. Peers get the form of input that suits them best. Our
times include placing the rows, and are the best of three.
"""

from itertools import product

import numpy as np
from common import DATA, best_of, maccs, timed, usps
from jobs import main, option
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances_argmin_min

import salsa_dr as sd


def datasets():
    """Yield each data set's name and rows, and the side of its map."""
    oil = np.loadtxt(DATA / "oilflow/DataTrn.txt")
    for one in (("oil flow", oil, 12), ("USPS", usps()[0], 15), ("PubChem keys", maccs(), 15)):
        if one[0].lower().startswith(option("only") or ""):
            yield one


def errors(X, centres, side):
    """Return the quantisation and topographic errors of a square map."""
    distances = cdist(X, centres.reshape(side**2, -1))
    first, second = (np.divmod(nodes, side) for nodes in np.argsort(distances, axis=1)[:, :2].T)
    torn = np.abs(np.subtract(first, second)).max(axis=0) > 1
    return distances.min(axis=1).mean(), torn.mean()


def beside(report, name, X, side, seconds, centres, at_least, **options):
    """Time our map, and hold it to a peer's time and to both of its errors."""
    som = sd.SOM(grid_size=side, **options)
    ours = best_of(3, som.fit, X)
    report.figure(name, seconds / ours, at_least=at_least, note=f"{ours:.3g} s, {seconds:.3g} s")
    found = errors(X, som.node_centers_, side), errors(X, centres, side)
    for error, mine, theirs in zip(("quantisation", "topographic"), *found, strict=True):
        report.figure(f"  {error} error", mine, "", at_most=round(theirs, 4))


def by_minisom(X, side, sigma):
    """Return the time and centres of ten epochs from PCA. `sigma` falls to a third of itself."""
    from minisom import MiniSom

    peer, rows = MiniSom(side, side, X.shape[1], sigma, random_seed=0), X.astype(float)
    peer.pca_weights_init(rows)
    return timed(peer.train, rows, 10 * len(X), random_order=True)[0], peer.get_weights()


def minisom(report):
    for name, X, side in datasets():
        for sigma, options in [(1, {})] + [(3, {"sigma": 1})] * (name != "PubChem keys"):
            title = f"SOM, {name}, over MiniSom with sigma {sigma}"
            beside(report, title, X, side, *by_minisom(X, side, sigma), 20, **options)


def somoclu(report):
    """Its ten epochs from PCA, against our smoothest map that has no more quantisation error."""
    try:
        from somoclu import Somoclu, somoclu_wrap  # noqa: F401
    except ImportError:
        print("somoclu is not installed with its compiled core: skipped.")
        return
    for name, X, side in datasets():
        peer = Somoclu(side, side, initialization="pca")
        seconds, _ = timed(peer.train, X.astype(np.float32))
        theirs = errors(X, peer.codebook, side)[0]
        for sigma in (0.7, 0.65, 0.6, 0.55, 0.5, 0.45, 0.4, 0.35):
            if sd.SOM(grid_size=side, sigma=sigma).fit(X).quantization_error(X) <= theirs:
                break
        title = f"SOM with sigma {sigma}, {name}, over somoclu"
        beside(report, title, X, side, seconds, peer.codebook, 2, sigma=sigma)


def distortion(X, centres):
    return np.square(pairwise_distances_argmin_min(X.astype(float), centres.astype(float))[1]).sum()


def clustering(report):
    for name, X, _ in datasets():
        rows, repeats = X.astype(np.float32), 7 if len(X) < 5000 else 1
        for count in (3, 10, 20, 50):
            ours, peer = sd.DAClustering(count), KMeans(count, n_init=10, random_state=0)
            mine, theirs = best_of(max(3, repeats), ours.fit, X), best_of(repeats, peer.fit, rows)
            title = f"DAClustering, {name}, {count} clusters, over 10 runs"
            report.figure(title, theirs / mine, at_least=1, note=f"{mine:.3g} s, {theirs:.3g} s")
            ratio = distortion(X, ours.cluster_centers_) / distortion(X, peer.cluster_centers_)
            report.figure(
                "  distortion above their best", round(100 * ratio - 100, 3), "%", at_most=0.2
            )


def blobs(report):
    """Few rows in plain clusters, where a run of k-means++ ends in a few passes."""
    X = make_blobs(3000, 10, centers=8, random_state=0)[0].astype(np.float32)
    ours, peer = sd.DAClustering(8), KMeans(8, n_init=10, random_state=0)
    mine, theirs = (best_of(7, one.fit, X) for one in (ours, peer))
    note = f"{mine:.3g} s, {theirs:.3g} s"
    report.figure("DAClustering, 3,000 rows in blobs, over 10 runs", theirs / mine, note=note)


def chance(report):
    """On data as small as oil flow, much depends on the local optimum. So compare many fits."""
    parts, found = [np.loadtxt(DATA / f"oilflow/Data{n}.txt") for n in ("Trn", "Vdn", "Tst")], []
    for X, side in product(parts, range(10, 15)):
        both = sd.SOM(grid_size=side).fit(X).node_centers_, by_minisom(X, side, 1)[1]
        found.append([errors(X, centres, side) for centres in both])
    ours, theirs = np.swapaxes(found, 0, 1)
    for error, mine, peers in zip(("quantisation", "topographic"), ours.T, theirs.T, strict=True):
        title, note = f"SOM, 15 maps: mean {error} error", f"lower in {(mine < peers).sum()}"
        report.figure(title, mine.mean(), "", at_most=round(peers.mean(), 4), note=note)
    X = parts[0]
    ours = np.array([sd.DAClustering(20, random_state=n).fit(X).inertia_ for n in range(24)])
    theirs = np.array([KMeans(20, n_init=10, random_state=n).fit(X).inertia_ for n in range(24)])
    above = 100 * ours / theirs - 100
    note = f"mean {above.mean():.2f}%; above 0.2% with {(above > 0.2).sum()}"
    report.figure("DAClustering(20), 24 seeds: most above", above.max(), "%", None, 0.2, note=note)
    above = 100 * ours / theirs[0] - 100
    note = f"above 0.2% with {(above > 0.2).sum()}; theirs {(theirs > 1.002 * theirs[0]).sum()}"
    report.figure("  most above their runs with seed 0", above.max(), "%", note=note)


def curve(report):
    rng, last = np.random.default_rng(0), None
    for n_rows in (10**4, 10**5, 10**6, 10**7):
        angles = rng.uniform(0, 4 * np.pi, n_rows)
        X = np.column_stack([np.cos(angles), np.sin(angles), 0.15 * angles])
        X += 0.1 * rng.normal(size=X.shape)
        fitted = sd.PrincipalCurve()
        seconds = best_of(3 if n_rows < 10**7 else 1, fitted.fit, X)
        agreement = abs(np.corrcoef(angles, np.asarray(fitted.embedding_)[:, 0])[0, 1])
        note = f"{seconds:.3g} s"
        report.figure(f"Helix of {n_rows:,} rows: correlation", agreement, "", 0.999, note=note)
        if last:  # linear would be 10
            report.figure("  time over that of a tenth of the rows", seconds / last, at_most=12)
        last = seconds


def large(report):
    if not (path := option("data")):
        print("No --data: large is skipped.")
        return
    data = sd.open_dataset(path)
    for estimator in (sd.SOM(), sd.DAClustering(100), sd.PrincipalCurve()):
        estimator.fit(data.sample(500))
        seconds, fitted = timed(estimator.fit, data)
        title = f"{estimator}, {len(data):,} x {data.shape[1]:,}"
        report.figure(title, seconds, "s", note=f"{fitted.n_iter_} passes")


if __name__ == "__main__":
    main([minisom, somoclu, clustering, blobs, chance, curve, large])
