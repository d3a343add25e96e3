"""PNG and JPEG. Each holds one plane, which imagecodecs decodes and encodes whole."""

from voxwave.io.formats.pictures.jpeg import JPEG
from voxwave.io.formats.pictures.png import PNG

__all__ = ["JPEG", "PNG"]
