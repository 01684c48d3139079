"""The salsa-dr command: parse, call the public API, report."""
