"""Separable convolution, and the Gaussian filters built on it."""
