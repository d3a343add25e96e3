"""label: numbering the objects of a mask."""
