"""Neighbours, geodesics, and the methods that map a neighbour graph."""
