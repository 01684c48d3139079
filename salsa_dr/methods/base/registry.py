"""The methods by name. This module is light: the command's help imports it."""

from typing import TYPE_CHECKING, NamedTuple

import salsa_dr

if TYPE_CHECKING:
    from salsa_dr.methods.base.estimator import Method


class Entry(NamedTuple):
    class_name: str  # a public name, from salsa_dr/__init__.pyi
    help: str


# By the name that commands and stores use.
METHODS = {
    "atlas": Entry("Atlas", "A GTM's regions, and within them a place for every row."),
    "gtm": Entry("GTM", "Generative topographic mapping by deterministic annealing."),
    "mds": Entry("MDS", "Metric, Sammon and non-metric multidimensional scaling."),
    "classical-mds": Entry("ClassicalMDS", "Classical scaling, or principal coordinates."),
    "isomap": Entry("Isomap", "Classical scaling of geodesic distances."),
    "pca": Entry("PCA", "Principal component analysis."),
    "lda": Entry("LDA", "Linear discriminant analysis of labelled rows."),
    "kernel-pca": Entry("KernelPCA", "Principal components in a kernel's feature space."),
    "kernel-lda": Entry("KernelLDA", "Discriminant analysis in a kernel's feature space."),
    "kernel-cca": Entry("KernelCCA", "Canonical correlation of two views, through kernels."),
    "lle": Entry("LLE", "Locally linear embedding."),
    "laplacian-eigenmaps": Entry("LaplacianEigenmaps", "Eigenvectors of a neighbour graph."),
    "tsne": Entry("TSNE", "t-distributed stochastic neighbour embedding."),
    "umap": Entry("UMAP", "Uniform manifold approximation and projection."),
    "sne": Entry("SNE", "Exact stochastic neighbour embedding, for small data."),
    "som": Entry("SOM", "A self-organising map, trained in batches or annealed."),
    "da-clustering": Entry("DAClustering", "Clustering by deterministic annealing."),
    "principal-curve": Entry("PrincipalCurve", "A smooth curve through the data's middle."),
    "dft": Entry("DFT", "Fourier coefficients of series."),
    "dct": Entry("DCT", "Cosine coefficients of series."),
    "haar": Entry("Haar", "Haar wavelet coefficients of series."),
    "paa": Entry("PAA", "Piecewise approximation of series."),
    "random-projection": Entry("RandomProjection", "Gaussian or sparse random projection."),
    "fastmap": Entry("FastMap", "Coordinates from distances to pairs of pivots."),
    "metricmap": Entry("MetricMap", "Coordinates from distances to a small sample."),
    "local-pca": Entry("LocalPCA", "Clusters, each with a subspace of its own."),
    "autoencoder": Entry("Autoencoder", "A linear, deep or sparse autoencoder."),
    "skipgram": Entry("SkipGram", "Vectors for words or molecules, from their contexts."),
}


def method_class(name: str) -> "type[Method]":
    return getattr(salsa_dr, METHODS[name].class_name)
