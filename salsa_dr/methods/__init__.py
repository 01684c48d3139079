"""The estimators. Each folder holds a method or a family, with its solver and its kernels."""
