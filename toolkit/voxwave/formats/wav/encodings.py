"""The ways in which WAV stores a sample."""

from typing import NamedTuple

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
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
