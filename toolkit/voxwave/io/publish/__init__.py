"""Building an output out of sight, and giving it its name once it is whole."""
