"""Sums, extremes, quantiles and histograms along axes, on either device."""
