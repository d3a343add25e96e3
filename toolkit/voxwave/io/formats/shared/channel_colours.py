"""The colours that channels are shown in, between a table for each and one RGB value."""

_GREY = b"\xff\xff\xff"


def ramp(colour: bytes) -> bytes:
    """Return a lookup table from black to the colour."""
    red, green, blue = colour
    return bytes(end * level // 255 for end in (red, green, blue) for level in range(256))


def colour_of(table: bytes) -> bytes:
    """Return the colour at which a table ends, or at which an inverted one starts."""
    return max(table[255::256], table[::256], key=any)


def is_grey(table: bytes) -> bool:
    return table == ramp(_GREY)
