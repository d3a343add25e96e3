"""The vocabulary: errors, units, axes, regions, descriptions, and the contract of a step."""
