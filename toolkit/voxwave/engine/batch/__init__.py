"""From the names on a command line to pairs of input and output, checked before any work."""
