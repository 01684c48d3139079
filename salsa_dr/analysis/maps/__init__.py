"""Coordinates with their ids and columns, whichever method or tool made them."""
