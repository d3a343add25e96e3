"""The shape of the chunks of an output."""

import math

from voxwave.core.axes import PerAxis
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.regions import Shape, format_shape

# Large enough that a file system and the zarr package keep up, small enough for a viewer.
_USUAL_SAMPLES = 2**20
# An input's chunks are not taken over if they are so small and so many, as where rows were logged.
_FEW_SAMPLES = 2**10
_MANY_CHUNKS = 2**12
# Many codecs and readers count a chunk's bytes in 32 bits.
_LARGEST_BYTES = 2**31 - 1


def choose_chunks(output: Description, given: PerAxis[int] | None, like: Shape | None) -> Shape:
    if like and math.prod(like) < _FEW_SAMPLES and output.size > _MANY_CHUNKS * math.prod(like):
        like = None
    chunks = dict(enumerate(like or _usual(output)))
    chunks |= given.assign(output.axes) if given else {}
    shape = tuple(max(min(chunks[axis], length), 1) for axis, length in enumerate(output.shape))
    if math.prod(shape) * output.dtype.itemsize > _LARGEST_BYTES:
        if not given:
            return _usual(output)
        raise ParameterError(
            f"chunks of {format_shape(shape)} take 2 GiB or more; give smaller ones"
        )
    return shape


def _usual(output: Description) -> Shape:
    """Return chunks near a cube in space, with one time and one channel.

    An array without axes of space grows on all of its axes.
    """
    names = output.names
    shape = output.shape
    growing = [axis for axis, name in enumerate(names) if name in "zyxs"] or range(len(shape))
    chunks = [1] * len(shape)
    while math.prod(chunks) * 2 <= _USUAL_SAMPLES:
        if not (growing := [axis for axis in growing if chunks[axis] < shape[axis]]):
            break
        axis = min(reversed(growing), key=chunks.__getitem__)
        chunks[axis] = min(2 * chunks[axis], shape[axis])
    return tuple(chunks)
