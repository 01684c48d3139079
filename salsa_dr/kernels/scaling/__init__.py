"""Stress, and checks of dissimilarities."""
