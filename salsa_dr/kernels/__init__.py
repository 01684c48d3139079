"""Compiled arithmetic on one block: arrays in, arrays out."""
