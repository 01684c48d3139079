"""Layouts of a neighbour graph: by eigenvectors, or by descent."""
