"""Moving samples to other places: exact copies, and interpolation at any positions."""
