"""Methods on the Laplacian of a graph, and locally linear embedding."""
