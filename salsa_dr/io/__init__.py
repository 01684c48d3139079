"""Files and Python objects to rows, and tables back to files."""
