"""The objects of each image of a block, numbered from 1 in scan order, on either device."""

import math
from functools import cache

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.regions import ceil_div
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.system.parallel import in_parallel

#: Samples are counted in 32 bits.
MOST_SAMPLES = 2**31 - 2**12
MOST_GPU_AXES = 3
_THREADS = 256


@cache
def kernel(phase: int, connectivity: int) -> Kernel:
    return Kernel.of(__file__, "forest", PHASE=phase, CONNECTIVITY=connectivity, THREADS=_THREADS)


def components(mask: Block, connectivity: int, out: Block) -> None:
    """Both are C-contiguous, with the images on their first axis."""
    if not on_gpu(mask):
        from scipy import ndimage  # slow to import

        structure = ndimage.generate_binary_structure(mask.ndim - 1, connectivity)
        in_parallel(
            lambda image: ndimage.label(mask[image], structure, out[image]), range(len(mask))
        )
        return
    cupy, each = array_module(mask), MOST_SAMPLES // math.prod(mask.shape[1:])
    for first in range(0, len(mask), each):
        some, target = mask[first : first + each], out[first : first + each]
        size = by_value(np.array([some.size, *(1, 1, *mask.shape[1:])[-3:]], np.uint32))
        words = ceil_div(some.size, 32)
        parents, (bits, roots, before) = (
            cupy.empty(some.size, np.int32),
            cupy.empty((3, words + 1), np.int32),
        )
        for phase in range(4):
            if phase == 3:
                before = cupy.cumsum(before[:words], dtype=np.int32)
            threads = words if phase == 1 else 32 * ceil_div(words + 1, 8)
            launch = Launch(
                kernel(phase, connectivity * (phase == 1)),
                ceil_div(threads, _THREADS),
                (_THREADS,),
                0,
                (size,),
            )
            launch(mask.device.id, some, parents, bits, roots, before, target)
