"""Each distance, by tiles and by pairs, and matrices of dissimilarities."""
