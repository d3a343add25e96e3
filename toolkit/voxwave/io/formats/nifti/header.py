"""What the reader and the writer of NIfTI share."""

from typing import Any, NamedTuple

from voxwave.io.formats.shared.instruments import load_library

#: Of NIfTI's dimensions, the fastest first. Ours are in the reverse order.
LETTERS = "XYZTCVW"
#: The code of each unit in the header's xyzt_units.
LENGTH_UNITS = {"m": 1, "mm": 2, "um": 3}
TIME_UNITS = {"s": 8, "ms": 16, "us": 24}
LABEL_INTENT = 1002
LONGEST_HEADER = 540


class NiftiExtras(NamedTuple):
    """What a NIfTI file hands on to the NIfTI file of its result, as ``Metadata.extras``."""

    header: bytes


def parse_header(data: bytes) -> Any:
    """Parse it without nibabel's checks, which mend a header and print what they did."""
    nibabel = load_library("nibabel", "NIfTI")
    kind = nibabel.Nifti2Header if data[4:8] == b"n+2\0" else nibabel.Nifti1Header
    header = kind(data[: kind.sizeof_hdr], check=False)
    if header["pixdim"][0] != -1:  # Many programs leave this sign of the third axis at 0.
        header["pixdim"][0] = 1
    header["pixdim"][1:4] = abs(header["pixdim"][1:4])
    return header


def length_unit(header: Any) -> str:
    """Return millimetres where it names no unit, as every program for such files takes it."""
    code = header["xyzt_units"] & 0o7
    return next((unit for unit, own in LENGTH_UNITS.items() if own == code), "mm")
