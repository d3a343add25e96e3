"""median and morph: filters that select among a window's samples."""
