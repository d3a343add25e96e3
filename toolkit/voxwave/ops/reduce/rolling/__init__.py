"""``--window``: a statistic of the window around each sample."""
