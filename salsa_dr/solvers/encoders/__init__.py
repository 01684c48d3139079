"""Training networks and word vectors."""
