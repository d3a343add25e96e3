"""Comparing by exact value."""
