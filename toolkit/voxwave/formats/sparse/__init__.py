"""Sparse matrices in files: Matrix Market, and the NPZ archives of SciPy."""
