"""Arithmetic along a graph's edges."""
