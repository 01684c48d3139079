"""Questions about a map: scores, selections, comparisons and landscapes."""
