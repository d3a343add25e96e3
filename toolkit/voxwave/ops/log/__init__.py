"""log: the Laplacian of Gaussian."""
