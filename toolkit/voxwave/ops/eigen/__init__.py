"""A few eigenvalues of a sparse symmetric matrix."""
