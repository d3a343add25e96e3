"""Files to blocks and back."""
