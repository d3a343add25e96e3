"""How much voxwave takes on. Each is checked before anything is allocated or written.

docs/limits.md lists them for users.
"""

from voxwave.core.errors import DeviceError, FormatError, ShapeError
from voxwave.core.regions import Shape
from voxwave.core.units import format_bytes
from voxwave.system.host import free_memory

#: CuPy stops at 25, and a spectrogram and its pairs add one each.
MOST_AXES = 20
MOST_ELEMENTS = 2**48
#: In samples. Offsets out to 39 σ stay exact in float64.
WIDEST_SIGMA = 1e14
MOST_SCALES = 256
MOST_BINS = 2**20
MOST_POINTS = 2**32
#: cuFFT counts in 32 bits.
LONGEST_TRANSFORM = 2**31 - 1
#: Of a Micro-Manager set.
MOST_PLANES = 2**24
MOST_TABLE_COLUMNS = 2**16
LARGEST_DENSE_MATRIX = 2**38
# zstd shrinks a plane of zeros some 30,000 times. Up to the size, any ratio will do.
_MOST_EXPANSION = 2**16
_ANY_EXPANSION_BYTES = 2**30
# Asking the system takes longer than a small job.
_SURELY_FREE_BYTES = 2**26


def require_sane_shape(shape: Shape) -> None:
    if len(shape) > MOST_AXES:
        raise ShapeError(f"the array has {len(shape)} axes; the limit is {MOST_AXES}")
    elements = 1
    for length in shape:  # an axis of 0 excuses none of the others
        elements *= max(length, 1)
    if elements > MOST_ELEMENTS:
        raise ShapeError(f"an array of shape {shape} is over the limit of 2^48 elements")


def require_sane_expansion(unpacked: int, packed: int) -> None:
    if unpacked > max(_ANY_EXPANSION_BYTES, _MOST_EXPANSION * packed):
        raise FormatError(
            f"its header promises {format_bytes(unpacked)} from {packed} bytes, over the limit "
            f"of {_MOST_EXPANSION} to 1; the file is probably damaged"
        )


def require_memory(size: int, purpose: str) -> None:
    """Refuse what cannot be held whole. Overcommitted memory would fail later, and silently."""
    if size > _SURELY_FREE_BYTES and size > (free := free_memory()):
        raise DeviceError(
            f"{purpose} needs {format_bytes(size)} of memory, and {format_bytes(free)} is free"
        )
