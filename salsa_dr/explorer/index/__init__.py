"""What is prepared once for a map, so that a request reads only the rows that it is about."""
