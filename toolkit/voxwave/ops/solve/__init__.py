"""Solving sparse linear systems, and least squares."""
