"""Rows against centres."""
