"""median: the median of each window."""
