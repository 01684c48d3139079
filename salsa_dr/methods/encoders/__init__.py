"""Learned encoders, on optional libraries."""
