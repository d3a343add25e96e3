"""The exact Euclidean distance to the edge of an object, an axis at a time."""
