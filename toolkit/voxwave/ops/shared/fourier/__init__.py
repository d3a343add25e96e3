"""Fourier transforms of a block, on either device."""
