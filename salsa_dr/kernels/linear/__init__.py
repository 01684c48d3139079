"""Scatter matrices and projections."""
