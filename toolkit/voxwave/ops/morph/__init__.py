"""morph: filters that select among a window's samples, and what follows from distances."""
