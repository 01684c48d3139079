"""Choosing rows on a map, and writing them."""
