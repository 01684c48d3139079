"""The vector type, dense products, eigenpairs, optimisers and cooling."""
