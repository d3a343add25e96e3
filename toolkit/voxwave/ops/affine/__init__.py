"""Shifts, rotations, flips and other linear maps of an image, in one resampling."""
