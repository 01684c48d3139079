"""Density, properties and classes over a GTM's nodes."""
