"""The methods by name. This module is light: the command's help imports it."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from salsa_dr.methods.base.estimator import Method


class Entry(NamedTuple):
    module: str  # within salsa_dr.methods
    class_name: str
    help: str


# By the name that commands and stores use.
METHODS = {
    "gtm": Entry("gtm.gtm", "GTM", "Generative topographic mapping by deterministic annealing."),
    "mds": Entry("mds.mds", "MDS", "Metric, Sammon and non-metric multidimensional scaling."),
    "classical-mds": Entry(
        "mds.classical_mds",
        "ClassicalMDS",
        "Classical scaling, or principal coordinates analysis.",
    ),
    "isomap": Entry("isomap.isomap", "Isomap", "Classical scaling of geodesic distances."),
    "pca": Entry("linear.pca", "PCA", "Principal component analysis."),
    "lda": Entry("linear.lda", "LDA", "Linear discriminant analysis of labelled rows."),
    "kernel-pca": Entry(
        "kernel.kernel_pca", "KernelPCA", "Principal components in a kernel's feature space."
    ),
    "kernel-lda": Entry(
        "kernel.kernel_lda", "KernelLDA", "Discriminant analysis in a kernel's feature space."
    ),
    "kernel-cca": Entry(
        "kernel.kernel_cca", "KernelCCA", "Canonical correlation of two views, through kernels."
    ),
    "lle": Entry("spectral.lle", "LLE", "Locally linear embedding."),
    "laplacian-eigenmaps": Entry(
        "spectral.laplacian_eigenmaps", "LaplacianEigenmaps", "Eigenvectors of a neighbour graph."
    ),
    "tsne": Entry("tsne.tsne", "TSNE", "t-distributed stochastic neighbour embedding."),
    "sne": Entry("tsne.sne", "SNE", "Exact stochastic neighbour embedding, for small data."),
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
        "linear.local_pca", "LocalPCA", "Clusters, each with a subspace of its own."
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
    found: type[Method] = getattr(
        import_module(f"salsa_dr.methods.{entry.module}"), entry.class_name
    )
    return found
