"""One row for each structure of a dataset that repeats some, with its measurements combined."""
