"""Figures of maps, landscapes and fits."""
