"""Peaks on the GPU. Only statistics and the list come back, in one copy if it is short."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import ceil_div
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.cuda.pinned import fetch
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.spots import noise
from voxwave.ops.spots.peaks import MARGIN, SPOT, Field, Site
from voxwave.ops.spots.plateaus import ROUGHNESS
from voxwave.ops.spots.surroundings import GRAIN_REACH

_NOISE_THREADS = 512
_PEAK_THREADS = 256
_DEPTH = 4
# Blocks that share the list's surroundings.
_AROUND_BLOCKS = 1024
#: Room for this many spots is made at first. A longer list takes a second search.
FIRST_CAPACITY = 2**17
# So many are fetched along with their count.
_SHORT_LIST = 4096


@cache
def noise_kernel(real: DType, pixels: DType, slots: int) -> Kernel:
    types = {"REAL": c_type(real), "INPUT": c_type(pixels)}
    ranks = ", ".join(map(str, noise.RANKS))
    return Kernel.of(__file__, "noise", **types, THREADS=_NOISE_THREADS, SLOTS=slots, RANKS=ranks)


@cache
def spot_kernel(name: str, real: DType, pixels: DType) -> Kernel:
    """Return the kernel of peaks.cu or of surroundings.cu."""
    types = {"REAL": c_type(real), "INPUT": c_type(pixels)}
    sizes = {"THREADS": _PEAK_THREADS, "DEPTH": _DEPTH, "GRAIN_REACH": GRAIN_REACH}
    return Kernel.of(__file__, name, **types, **sizes)


def scratch_bytes(samples: int) -> int:
    return min(samples, FIRST_CAPACITY) * SPOT.itemsize


def tiles(response: Block, pixels: Block, lattice: noise.Lattice, sign: int) -> noise.Tiles:
    device = response.device.id
    count, samples = lattice.tiles.shape
    slots = max(1 << (samples - 1).bit_length(), _NOISE_THREADS)
    found = load_cupy().empty((len(noise.Tiles._fields), len(response), count), np.float64)
    sizes = map(np.int64, (response.size // len(response), *response.shape[2:]))
    Launch(
        noise_kernel(response.dtype, pixels.dtype, slots),
        len(response) * count,
        (_NOISE_THREADS,),
        3 * slots * response.itemsize,
        (np.int32(count), np.int32(samples), *sizes, np.float64(sign)),
    )(device, response, pixels, _entries(lattice, response.shape[1:], device), found)
    return noise.Tiles(*fetch(found.ravel().view(np.uint8)).view(np.float64).reshape(found.shape))


@lru_cache(maxsize=16)
def _entries(lattice: noise.Lattice, shape: tuple[int, ...], device: int) -> Block:
    """Return the lattice as noise.cu reads it."""
    index = np.ravel_multi_index(np.ix_(*lattice.positions), shape).ravel()
    uploaded = load_cupy().asarray(np.where(lattice.tiles < 0, -1, index[lattice.tiles]), np.int64)
    load_cupy().cuda.get_current_stream().synchronize()  # the next call may use another
    return uploaded


def find_spots(site: Site, field: Field, capacity: int | None = None) -> Any:
    cupy = load_cupy()
    response = field.response
    pixels = site.pixels
    capacity = capacity or min(response.size, FIRST_CAPACITY)
    given = cupy.asarray(np.concatenate([field.levels, *(taps.ravel() for taps in field.taps)]))
    # The count and the list lie together, to be fetched together.
    head = 8
    found = cupy.empty(head + capacity * SPOT.itemsize, np.uint8)
    found.data.memset_async(0, head)
    starts, stops = zip(*((span.start, span.stop) for span in site.box), strict=True)
    sizes = (*response.shape[1:], *starts, *stops, *pixels.shape[1:], *site.origin, *site.corner)
    sizes += (*site.image_shape, *site.reach, response.size, capacity, field.scale, site.axes)
    numbers: tuple[float, ...] = (field.sign, MARGIN, field.rounding, field.gain, ROUGHNESS)
    numbers += (field.smaller.factor, field.larger.factor)
    numbers += (*site.least_widths[0], *site.least_widths[1])
    search = by_value(np.array(sizes, np.int64), np.array(numbers, np.float64))
    addresses = np.uint64(found.data.ptr + head), np.uint64(found.data.ptr)
    blocks = ceil_div(response.nbytes, 16 * _PEAK_THREADS * _DEPTH)
    device = response.device.id
    types = (response.dtype, pixels.dtype)
    Launch(spot_kernel("peaks", *types), blocks, (_PEAK_THREADS,), 0, (*addresses, search))(
        device, response, field.smaller.response, field.larger.response, pixels, given
    )
    if field.taps:
        arguments = (*(np.int32(taps.shape[1]) for taps in field.taps), *addresses, search)
        Launch(spot_kernel("surroundings", *types), _AROUND_BLOCKS, (_PEAK_THREADS,), 0, arguments)(
            device, pixels, given[len(field.levels) :]
        )
    fetched = fetch(found[: head + _SHORT_LIST * SPOT.itemsize])
    if (count := int(fetched[:head].view(np.uint64)[0])) > capacity:
        return find_spots(site, field, count)
    stop = head + count * SPOT.itemsize
    listed = fetched[head:stop] if count <= _SHORT_LIST else fetch(found[head:stop])
    return listed.copy().view(SPOT)
