"""The orientation in EXIF, by which a camera says how to turn its picture."""

import struct
from contextlib import suppress

from voxwave.core.inputs import HostArray

UPRIGHT = 1
_TAG = 274
_ENTRY_BYTES = 12
#: For each orientation, the steps along the rows and columns once the axes are in their places.
_STEPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1), 5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}


def orientation_in(exif: bytes) -> int:
    """Return the orientation, from 1 to 8. Viewers take a broken one as upright, and so do we."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    with suppress(struct.error):
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for number in range(count):
            place = start + 2 + number * _ENTRY_BYTES
            tag, kind, _, field = struct.unpack_from(f"{order}HHI4s", exif, place)
            if tag == _TAG:
                # It is meant to have 16 bits, but some phones give it 32.
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), field)
                return int(value) if value in _STEPS else UPRIGHT
    return UPRIGHT


def swaps_axes(orientation: int) -> bool:
    return orientation >= 5


def upright(pixels: HostArray, orientation: int) -> HostArray:
    down, across = _STEPS.get(orientation, (1, 1))
    turned = pixels.swapaxes(0, 1) if swaps_axes(orientation) else pixels
    return turned[::down, ::across]
