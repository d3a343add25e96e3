"""Runs steps from file to file: block plans, workers, batches, device choice and timings."""
