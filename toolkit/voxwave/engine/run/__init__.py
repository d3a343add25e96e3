"""The route of an input, and the lanes, transfers and processes that run its blocks."""
