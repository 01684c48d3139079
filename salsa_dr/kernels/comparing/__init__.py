"""Metrics and kernel functions between rows."""
