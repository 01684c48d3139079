"""Distinct rows, their neighbours, and paths through them."""
