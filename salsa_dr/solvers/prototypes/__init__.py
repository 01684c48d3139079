"""Fitting centres: free, on a lattice, or along a curve."""
