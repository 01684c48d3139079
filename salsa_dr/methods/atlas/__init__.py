"""The atlas: a GTM's regions, and within them a place for every row."""
