"""Resampling along one axis."""
