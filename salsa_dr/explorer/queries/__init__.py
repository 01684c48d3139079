"""The answers to the page's requests."""
