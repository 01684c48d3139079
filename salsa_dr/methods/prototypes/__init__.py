"""Methods that stand for the data by a lattice, a set or a curve of centres."""
