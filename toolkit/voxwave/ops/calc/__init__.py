"""calc: an expression, worked out value by value."""
