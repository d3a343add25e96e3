"""The ways in which WAV stores a sample."""

from typing import NamedTuple

import numpy as np

from voxwave.core.inputs import HostArray

PCM = 1
FLOAT = 3
A_LAW = 6
MU_LAW = 7
EXTENSIBLE = 0xFFFE
#: What follows the format's code in the GUID of an extensible header.
GUID_TAIL = bytes.fromhex("000000001000800000aa00389b71")
#: In place of a size that is unknown, or that the ds64 chunk of an RF64 file gives.
NO_SIZE = 0xFFFFFFFF


class Encoding(NamedTuple):
    code: int
    width: int
    #: NumPy's type for it. Three bytes are handled as the upper ones of four.
    dtype: str


ENCODINGS = {
    "u8": Encoding(PCM, 1, "u1"),
    "i16": Encoding(PCM, 2, "i2"),
    "i24": Encoding(PCM, 3, "i4"),
    "i32": Encoding(PCM, 4, "i4"),
    "f32": Encoding(FLOAT, 4, "f4"),
    "f64": Encoding(FLOAT, 8, "f8"),
}


def expanded(code: int) -> HostArray:
    """Return the 16-bit sample that each byte of µ-law or A-law stands for, by ITU-T G.711."""
    bits = np.arange(256) ^ (0xFF if code == MU_LAW else 0xD5)
    exponent = bits >> 4 & 7
    mantissa = 2 * (bits & 15) + 1
    if code == MU_LAW:
        size = 4 * ((mantissa + 32 << exponent) - 33)
    else:
        size = 4 * np.where(exponent, mantissa + 32 << exponent, 2 * mantissa)
    return np.asarray(np.where(bits & 128, -size, size), np.int16)
