"""Passes that judge a map, or choose rows from it."""
