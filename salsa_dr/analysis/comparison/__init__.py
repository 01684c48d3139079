"""Two libraries: what is new in each, and where they lie on a map."""
