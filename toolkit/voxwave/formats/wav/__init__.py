"""Sound in WAV files."""
