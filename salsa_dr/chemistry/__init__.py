"""Structures, fingerprints and drawings, by RDKit in supervised subprocesses."""
