"""PCA, local PCA and LDA."""
