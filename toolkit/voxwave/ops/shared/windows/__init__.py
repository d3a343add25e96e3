"""Medians and extremes of windows, on either device."""
