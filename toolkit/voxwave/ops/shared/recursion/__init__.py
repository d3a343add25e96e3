"""Results in which each sample depends on all before it: recursive filters and running sums."""
