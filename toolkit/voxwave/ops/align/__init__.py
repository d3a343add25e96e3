"""Finding the translation of each frame, to a fraction of a sample, and applying it."""
