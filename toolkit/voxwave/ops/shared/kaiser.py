"""The Kaiser window that a low pass needs."""

import math


def kaiser_shape(transition: float, decibels: float) -> tuple[float, float]:
    """Return the radius and β for a transition this wide, in cycles a sample (Kaiser 1974)."""
    return (decibels - 7.95) / (2.285 * 2 * math.pi * transition) / 2, 0.1102 * (decibels - 8.7)
