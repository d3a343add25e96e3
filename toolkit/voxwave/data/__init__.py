"""What users hold: arrays, tables and sparse matrices."""
