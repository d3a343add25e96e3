"""smooth: Gaussian filters and their derivatives, and any separable filter."""
