"""`SimilarityIndex`: exact search by filter and refine, which builds on the sketches."""
