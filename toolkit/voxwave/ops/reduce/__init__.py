"""Statistics over axes, in bins and as histograms."""
