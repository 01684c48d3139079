"""What the cells of a column mean: numbers, bounds, units and replicates."""
