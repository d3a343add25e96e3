"""Sources that present another one differently: a slice, a stack, or its declared values."""
