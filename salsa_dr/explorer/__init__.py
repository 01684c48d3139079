"""The page in which a map is explored."""
