"""The loops: annealing and cooling, EM, matrix-free eigenpairs."""
