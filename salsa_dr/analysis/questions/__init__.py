"""What a map answers: landscapes, comparisons and selections."""
