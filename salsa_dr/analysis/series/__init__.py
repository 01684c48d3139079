"""Series of close analogues, their ranking by a value, and activity cliffs."""
