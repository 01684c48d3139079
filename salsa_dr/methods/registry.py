"""The methods by name, and `load`. This module is light: the command's help imports it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from salsa_dr.errors import StoreError

if TYPE_CHECKING:
    from salsa_dr.methods.base import Method
    from salsa_dr.storage.paths import PathLike

# The name in commands and stores: the class in the module of that name, and a line of help.
METHODS = {
    "gtm": ("GTM", "Generative topographic mapping by deterministic annealing."),
    "mds": ("MDS", "Metric, Sammon and non-metric multidimensional scaling."),
    "classical-mds": ("ClassicalMDS", "Classical scaling, or principal coordinates analysis."),
    "isomap": ("Isomap", "Classical scaling of geodesic distances."),
    "pca": ("PCA", "Principal component analysis."),
    "lda": ("LDA", "Linear discriminant analysis of labelled rows."),
    "kernel-pca": ("KernelPCA", "Principal components in a kernel's feature space."),
    "kernel-lda": ("KernelLDA", "Discriminant analysis in a kernel's feature space."),
    "kernel-cca": ("KernelCCA", "Canonical correlation of two views, through kernels."),
    "lle": ("LLE", "Locally linear embedding."),
    "laplacian-eigenmaps": ("LaplacianEigenmaps", "Eigenvectors of a neighbour graph."),
    "tsne": ("TSNE", "t-distributed stochastic neighbour embedding."),
    "sne": ("SNE", "Exact stochastic neighbour embedding, for small data."),
    "som": ("SOM", "A self-organising map, trained in batches or annealed."),
    "da-clustering": ("DAClustering", "Clustering by deterministic annealing."),
    "principal-curve": ("PrincipalCurve", "A smooth curve through the middle of the data."),
    "dft": ("DFT", "Fourier coefficients of series."),
    "dct": ("DCT", "Cosine coefficients of series."),
    "haar": ("Haar", "Haar wavelet coefficients of series."),
    "paa": ("PAA", "Piecewise approximation of series."),
    "random-projection": ("RandomProjection", "Gaussian or sparse random projection."),
    "fastmap": ("FastMap", "Coordinates from distances to pairs of pivots."),
    "metricmap": ("MetricMap", "Coordinates from distances to a small sample."),
    "local-pca": ("LocalPCA", "Clusters, each with a subspace of its own."),
    "autoencoder": ("Autoencoder", "A linear, deep or sparse autoencoder."),
    "skipgram": ("SkipGram", "Vectors for words or molecules, from their contexts."),
}


def method_class(name: str) -> "type[Method]":
    module = import_module(f"salsa_dr.methods.{name.replace('-', '_')}")
    found: type[Method] = getattr(module, METHODS[name][0])
    return found


def load(path: "PathLike", data: "PathLike | None" = None) -> Any:
    """Open a saved map or similarity index, and return its fitted estimator.

    Parameters
    ----------
    path : path or URL
        What `save`, `salsa-dr fit` or `salsa-dr transform -o placed.zarr` wrote.
    data : path or URL, optional
        Where the map's dataset is now, if it has moved. Only colouring by a column needs it.
    """
    from salsa_dr.storage.maps import MapStore
    from salsa_dr.storage.stores import store_kind

    if store_kind(path) == "index":
        from salsa_dr.methods.similarity_index import SimilarityIndex

        return SimilarityIndex.load(path, data)
    store = MapStore(path, data)
    if (name := store.about["method"]) not in METHODS:
        raise StoreError(f"{path} was made by the method {name!r}. Upgrade salsa-dr to open it.")
    return method_class(name).from_store(store)
