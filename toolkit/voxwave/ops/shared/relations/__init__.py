"""Comparing numbers of any two types exactly."""
