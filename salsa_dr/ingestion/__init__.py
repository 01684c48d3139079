"""From users' files and Python objects to rows that workers can read."""
