"""peaks: a table of the local maxima of signals."""
