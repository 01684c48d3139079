"""Metric, non-metric and classical multidimensional scaling."""
