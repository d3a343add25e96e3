"""Halos, and what stands beyond the ends of an axis."""
