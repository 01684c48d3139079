"""Kernel PCA, LDA and CCA, and a kernel between graphs."""
