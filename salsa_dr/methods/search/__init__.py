"""Exact similarity search, through sketches."""
