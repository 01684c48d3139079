"""Zarr datasets, maps and checkpoints; readers of users' files."""
