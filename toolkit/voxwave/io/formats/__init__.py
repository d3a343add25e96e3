"""One module or folder a format."""
