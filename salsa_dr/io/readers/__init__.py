"""Readers of users' files. Each turns one family of formats into batches of records."""
