"""Multidimensional scaling, over tiles of pairs."""
