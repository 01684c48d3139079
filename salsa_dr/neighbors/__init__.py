"""Exact and approximate neighbours, their graphs, and geodesic distances."""
