"""save: writing the result so far, within a chain."""
