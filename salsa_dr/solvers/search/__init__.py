"""The similarity index: its structures, and filter and refine."""
