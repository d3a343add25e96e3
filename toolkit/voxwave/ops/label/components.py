"""The objects of each image of a block, numbered from 1 in scan order, on either device."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.shared.row_runs import RowRuns, slabs_of
from voxwave.system.parallel import in_parallel

#: Samples are counted in 32 bits.
MOST_SAMPLES = 2**31 - 2**14
MOST_GPU_AXES = 3
ANY_SIZE = 2**62
#: The phases of forest.cu.
JOIN_IN_GROUPS, JOIN, FIND_ROOTS, COUNT_ROOTS, ADD_COUNTS, NUMBER = PHASES = range(6)
_THREADS = 256
# Below this, importing OpenCV takes longer than it saves.
_FEWEST_FOR_OPENCV = 2**12


class Sieve(NamedTuple):
    """Which objects are dropped."""

    min_size: int = 0
    max_size: int = ANY_SIZE
    clears_border: bool = False

    @property
    def drops(self) -> bool:
        return self.min_size > 1 or self.max_size < ANY_SIZE or self.clears_border

    def allows(self, sizes: Any) -> Any:
        return (sizes >= self.min_size) & (sizes <= self.max_size)


@cache
def kernel(phase: int, dtype: DType, connectivity: int, sifts: bool) -> Kernel:
    is_mask = dtype.kind == "b" or phase > JOIN
    # A phase is compiled only for the settings that it depends on.
    return Kernel.of(
        __file__,
        "forest",
        PHASE=phase,
        VALUE="bool" if is_mask else c_type(np.dtype(f"u{dtype.itemsize}")),
        IS_MASK=int(is_mask),
        CONNECTIVITY=connectivity if phase <= JOIN else 0,
        SIFTS=int(sifts and phase not in (JOIN, ADD_COUNTS)),
        THREADS=_THREADS,
    )


def components(mask: Block, connectivity: int, sieve: Sieve, out: Block) -> None:
    """Both arrays are C-contiguous, with the images on their first axis.

    In a ``mask`` of integers, neighbours join only where they are equal.
    """
    if not on_gpu(mask):
        in_parallel(lambda n: _on_cpu(mask[n], connectivity, sieve, out[n]), range(len(mask)))
        return
    each = MOST_SAMPLES // math.prod(mask.shape[1:])
    for first in range(0, len(mask), each):
        _on_gpu(mask[first : first + each], connectivity, sieve, out[first : first + each])


def _on_gpu(mask: Block, connectivity: int, sieve: Sieve, out: Block) -> None:
    cupy = array_module(mask)
    limits = min(sieve.min_size, 2**31 - 1), min(sieve.max_size, 2**31 - 1), sieve.clears_border
    size = by_value(np.array([mask.size, *(1, 1, *mask.shape[1:])[-3:], *limits], np.uint32))
    words = ceil_div(mask.size, 32)
    blocks = ceil_div(words, _THREADS)
    parents = cupy.empty(32 * words, np.int32)
    tables = cupy.empty((5, blocks * _THREADS + 32), np.int32)
    for phase in PHASES:
        chosen = kernel(phase, mask.dtype, connectivity, sieve.drops)
        launch = Launch(chosen, 1 if phase == ADD_COUNTS else blocks, (_THREADS,), 0, (size,))
        launch(mask.device.id, mask, parents, tables, out)


def _on_cpu(mask: Any, connectivity: int, sieve: Sieve, out: Any) -> None:
    count = _number(mask, connectivity, out)
    if not sieve.drops or not count:
        return
    sizes = np.zeros(count + 1, np.int64)
    for objects, labels in slabs_of(mask, out):
        runs = RowRuns.of(objects)
        np.add.at(sizes, labels.take(runs.starts), runs.lengths)
    is_kept = sieve.allows(sizes) & (sizes > 0)
    for axis in range(out.ndim) if sieve.clears_border else ():
        if out.shape[axis] > 1:
            is_kept[np.moveaxis(out, axis, 0)[:: out.shape[axis] - 1]] = False
    if not is_kept[1:].all():
        numbers = np.cumsum(is_kept, dtype=np.int32) * is_kept
        for objects, labels in slabs_of(mask, out):
            runs = RowRuns.of(objects)
            painted = numbers.take(labels.take(runs.starts)).repeat(runs.lengths)
            labels[objects.astype(bool, copy=False)] = painted


def _number(mask: Any, connectivity: int, out: Any) -> int:
    """Label one image, and return the number of its objects."""
    if mask.dtype.kind != "b":
        values = mask
        mask = values != 0
        if np.count_nonzero(values == values.flat[mask.argmax()]) < np.count_nonzero(mask):
            from voxwave.ops.label.equal_values import number_equal_values  # slow to import

            return number_equal_values(values, connectivity, out)
    if mask.ndim == 2 and _FEWEST_FOR_OPENCV <= mask.size <= MOST_SAMPLES:
        import cv2  # slow to import

        # Of its algorithms, only this one numbers the objects in scan order.
        count, _ = cv2.connectedComponentsWithAlgorithm(
            mask.view(np.uint8), 4 * connectivity, cv2.CV_32S, cv2.CCL_SAUF, out
        )
        return int(count) - 1
    from scipy import ndimage  # slow to import

    return int(ndimage.label(mask, ndimage.generate_binary_structure(mask.ndim, connectivity), out))
