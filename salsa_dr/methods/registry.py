"""The methods by name, and `load`. This module is light: the command's help imports it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from salsa_dr.errors import StoreError

if TYPE_CHECKING:
    from salsa_dr.methods.frame.base import Method
    from salsa_dr.storage.paths import PathLike


class Entry(NamedTuple):
    module: str  # within this package
    class_name: str
    help: str


# By the name that commands and stores use.
METHODS = {
    "gtm": Entry("gtm", "GTM", "Generative topographic mapping by deterministic annealing."),
    "mds": Entry("scaling.mds", "MDS", "Metric, Sammon and non-metric multidimensional scaling."),
    "classical-mds": Entry(
        "scaling.classical_mds",
        "ClassicalMDS",
        "Classical scaling, or principal coordinates analysis.",
    ),
    "isomap": Entry("graphs.isomap", "Isomap", "Classical scaling of geodesic distances."),
    "pca": Entry("linear.pca", "PCA", "Principal component analysis."),
    "lda": Entry("linear.lda", "LDA", "Linear discriminant analysis of labelled rows."),
    "kernel-pca": Entry(
        "linear.kernel_pca", "KernelPCA", "Principal components in a kernel's feature space."
    ),
    "kernel-lda": Entry(
        "linear.kernel_lda", "KernelLDA", "Discriminant analysis in a kernel's feature space."
    ),
    "kernel-cca": Entry(
        "linear.kernel_cca", "KernelCCA", "Canonical correlation of two views, through kernels."
    ),
    "lle": Entry("graphs.lle", "LLE", "Locally linear embedding."),
    "laplacian-eigenmaps": Entry(
        "graphs.laplacian_eigenmaps", "LaplacianEigenmaps", "Eigenvectors of a neighbour graph."
    ),
    "tsne": Entry("graphs.tsne", "TSNE", "t-distributed stochastic neighbour embedding."),
    "sne": Entry("graphs.sne", "SNE", "Exact stochastic neighbour embedding, for small data."),
    "som": Entry("prototypes.som", "SOM", "A self-organising map, trained in batches or annealed."),
    "da-clustering": Entry(
        "prototypes.da_clustering", "DAClustering", "Clustering by deterministic annealing."
    ),
    "principal-curve": Entry(
        "prototypes.principal_curve",
        "PrincipalCurve",
        "A smooth curve through the middle of the data.",
    ),
    "dft": Entry("sketches.dft", "DFT", "Fourier coefficients of series."),
    "dct": Entry("sketches.dct", "DCT", "Cosine coefficients of series."),
    "haar": Entry("sketches.haar", "Haar", "Haar wavelet coefficients of series."),
    "paa": Entry("sketches.paa", "PAA", "Piecewise approximation of series."),
    "random-projection": Entry(
        "sketches.random_projection", "RandomProjection", "Gaussian or sparse random projection."
    ),
    "fastmap": Entry(
        "sketches.fastmap", "FastMap", "Coordinates from distances to pairs of pivots."
    ),
    "metricmap": Entry(
        "sketches.metricmap", "MetricMap", "Coordinates from distances to a small sample."
    ),
    "local-pca": Entry(
        "sketches.local_pca", "LocalPCA", "Clusters, each with a subspace of its own."
    ),
    "autoencoder": Entry(
        "encoders.autoencoder", "Autoencoder", "A linear, deep or sparse autoencoder."
    ),
    "skipgram": Entry(
        "encoders.skipgram", "SkipGram", "Vectors for words or molecules, from their contexts."
    ),
}


def method_class(name: str) -> "type[Method]":
    entry = METHODS[name]
    found: type[Method] = getattr(import_module(f"{__package__}.{entry.module}"), entry.class_name)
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
        from salsa_dr.methods.search.similarity_index import SimilarityIndex

        return SimilarityIndex.load(path, data)
    store = MapStore(path, data)
    if (name := store.about["method"]) not in METHODS:
        raise StoreError(f"{path} was made by the method {name!r}. Upgrade salsa-dr to open it.")
    return method_class(name).from_store(store)
