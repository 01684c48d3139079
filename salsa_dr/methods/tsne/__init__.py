"""t-SNE, and exact stochastic neighbour embedding."""
