"""Sources of rows, Zarr stores, checkpoints and locks."""
