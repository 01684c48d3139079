"""Short summaries of rows, most of which bound their distances."""
