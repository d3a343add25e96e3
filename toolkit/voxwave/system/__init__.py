"""The host: its memory, cores and threads, the extras, and what one call owns."""
