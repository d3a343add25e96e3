"""Typed expressions, worked out value by value on either device."""
