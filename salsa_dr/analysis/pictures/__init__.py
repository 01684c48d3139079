"""Figures and the interactive page."""
