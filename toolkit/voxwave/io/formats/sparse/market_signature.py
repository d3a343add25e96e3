"""How a Matrix Market file starts, plain or packed."""

import re

GZIP = b"\x1f\x8b"


def is_matrix_market(start: bytes) -> bool:
    """Whether the bytes start with the banner of Matrix Market, in any encoding."""
    plain = start[:512].translate(None, b"\0\xef\xbb\xbf\xfe\xff")
    return bool(re.match(rb"(?i)\s*%%?\s*MatrixMarket", plain))
