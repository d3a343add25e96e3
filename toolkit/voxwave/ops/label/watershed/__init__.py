"""A watershed whose result depends on no order of the work, and so on no device or block."""
