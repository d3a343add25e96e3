"""Choosing the device, the memory and the blocks."""
