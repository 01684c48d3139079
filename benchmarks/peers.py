"""Each method's fastest peer, as a function from rows (and y) to coordinates.

Calling an entry imports its library and returns that function, so the two are timed apart.
"""

import contextlib
import io

import numpy as np

GAMMA, NEIGHBOURS, SIDE, CLUSTERS, COEFFICIENTS = 0.02, 12, 20, 16, 16


def scikit_learn(module, name, **parameters):
    def ready():
        made = getattr(__import__(f"sklearn.{module}", fromlist=[name]), name)(**parameters)
        return made.fit_transform

    return "scikit-learn", ready


def gtm():
    import torch
    from chemographykit.gtm import GTM

    def run(X, y):
        model = GTM(num_nodes=SIDE**2, num_basis_functions=100, basis_width=1.0, reg_coeff=1.0)
        with contextlib.redirect_stderr(io.StringIO()):
            model.fit(rows := torch.from_numpy(X.astype(float)))
        return np.asarray(model.transform(rows))

    return run


def mds():
    import s_gd2
    from scipy.spatial.distance import pdist

    return lambda X, y: s_gd2.mds_direct(len(X), pdist(X), random_seed=0)


def on_landmarks(last):
    """Return a kernel method as scikit-learn composes one, from Nystrom features."""

    def ready():
        from sklearn import cross_decomposition, discriminant_analysis
        from sklearn.kernel_approximation import Nystroem

        def features(X, gamma=GAMMA):
            return Nystroem(gamma=gamma, n_components=min(1000, len(X) // 2)).fit_transform(X)

        def run(X, y):
            if last == "CCA":
                model = cross_decomposition.CCA(2)
                return model.fit_transform(features(X), features(y, None))[0]
            model = discriminant_analysis.LinearDiscriminantAnalysis("eigen", 1e-3, n_components=2)
            return model.fit_transform(features(X), y)

        return run

    return f"scikit-learn, Nystrom and {last}", ready


def umap():
    from umap import UMAP

    return lambda X, y: UMAP().fit_transform(X)


def tsne():
    from openTSNE import TSNE

    return lambda X, y: np.asarray(TSNE(n_jobs=-1, random_state=0).fit(X))


def som():
    from minisom import MiniSom

    def run(X, y):
        model = MiniSom(SIDE, SIDE, X.shape[1], sigma=SIDE / 4, random_seed=0)
        model.pca_weights_init(X)
        model.train(X, 10, random_order=True, use_epochs=True)
        return np.array([model.winner(row) for row in X], float)

    return run


def local_pca():
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    def run(X, y):
        labels, placed = KMeans(8, random_state=0).fit_predict(X), np.empty((len(X), 2))
        for label in range(8):
            placed[labels == label] = PCA(2).fit_transform(X[labels == label])
        return placed

    return run


def dft():
    from scipy.fft import rfft

    def run(X, y):
        parts = rfft(X, norm="ortho", workers=-1).view(X.dtype)
        return np.hstack([parts[:, :1], np.sqrt(2) * parts[:, 2 : COEFFICIENTS + 1]])

    return run


def dct():
    from scipy.fft import dct

    return lambda X, y: dct(X, norm="ortho", workers=-1)[:, :COEFFICIENTS].copy()


def haar():
    import pywt

    return lambda X, y: np.hstack(pywt.wavedec(X, "haar"))[:, :COEFFICIENTS].copy()


def paa():
    return lambda X, y: X.reshape(len(X), COEFFICIENTS, -1).mean(axis=2)


PEERS = {
    "atlas": ("umap-learn", umap),
    "gtm": ("ChemographyKit", gtm),
    "mds": ("s_gd2", mds),
    "classical-mds": scikit_learn("manifold", "ClassicalMDS"),
    "isomap": scikit_learn("manifold", "Isomap", n_neighbors=NEIGHBOURS, n_jobs=-1),
    "pca": scikit_learn("decomposition", "PCA", n_components=2, svd_solver="covariance_eigh"),
    "lda": scikit_learn(
        "discriminant_analysis", "LinearDiscriminantAnalysis", solver="eigen", n_components=2
    ),
    "kernel-pca": scikit_learn(
        "decomposition", "KernelPCA", n_components=2, kernel="rbf", gamma=GAMMA
    ),
    "kernel-lda": on_landmarks("LDA"),
    "kernel-cca": on_landmarks("CCA"),
    "lle": scikit_learn("manifold", "LocallyLinearEmbedding", n_neighbors=NEIGHBOURS, n_jobs=-1),
    "laplacian-eigenmaps": scikit_learn(
        "manifold", "SpectralEmbedding", n_neighbors=NEIGHBOURS, n_jobs=-1
    ),
    "tsne": ("openTSNE", tsne),
    "umap": ("umap-learn", umap),
    "som": ("MiniSom", som),
    "da-clustering": scikit_learn("cluster", "KMeans", n_clusters=CLUSTERS, n_init=10),
    "dft": ("SciPy", dft),
    "dct": ("SciPy", dct),
    "haar": ("PyWavelets", haar),
    "paa": ("NumPy", paa),
    "random-projection": scikit_learn(
        "random_projection", "GaussianRandomProjection", n_components=COEFFICIENTS
    ),
    "local-pca": ("scikit-learn, k-means and PCA", local_pca),
}
