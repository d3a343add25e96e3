"""Separable filters on the GPU.

A volume takes volume.cu alone where its radii allow. Otherwise its first axis goes alone and the
last two together: in tensor_cores.cu if they are wide and the card has the tensor cores, or else in
columns.cu and planes.cu. lines.cu takes any axis that is left. The kernels round differently, so
the choice depends on the whole array and never on the block.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import Gpu, describe_gpu, load_cupy
from voxwave.ops.shared.edges.folding import Taps
from voxwave.ops.shared.separable import launches, tensor_cores
from voxwave.ops.shared.separable.kernel_parameters import padded
from voxwave.ops.shared.separable.stage import Pass
from voxwave.ops.shared.separable.sweep import sweep


class Single(NamedTuple):
    """A pass that runs alone."""

    one: Pass
    #: The launch for its smooth and its total, if any; and before it, one for the total so far.
    columns: Launch | None
    of_total: Launch | None = None
    #: Whether its results have ``padded`` rows.
    pads: bool = False


class Plan(NamedTuple):
    singles: list[Single]
    #: The last two, fused.
    planes: Launch | None = None
    #: All of them, fused: for any arrays, and for those that start on 16 bytes.
    volumes: tuple[Launch, ...] = ()


#: ``plan``, or a cache in front of it.
Planner = Callable[[tuple[Pass, ...], Shape, DType, DType, int], Plan]


def convolve(block: Block, passes: tuple[Pass, ...], out: Block, planner: Planner) -> None:
    """Filter ``block`` into ``out``, whose type is the one to compute in."""
    device = block.data.device_id
    run(planner(passes, block.shape, block.dtype, out.dtype, device), passes, device, block, out)


def run(planned: Plan, passes: tuple[Pass, ...], device: int, block: Block, out: Block) -> None:
    singles, planes, volumes = planned
    if volumes:
        volumes[(block.data.ptr | out.data.ptr) % 16 == 0](device, block, out)
        return
    real = out.dtype
    cupy = load_cupy()
    smooth = block
    total = None
    for one, columns, of_total, pads in singles:
        target = out if one == passes[-1] else None
        if columns is None:
            smooth, total = sweep(_correlate, smooth, total, one, real, target, _new_total)
            continue
        shape = one.result_shape(padded(smooth.shape) if pads else smooth.shape)
        source = smooth
        earlier = total
        total = None if one.stage.curvature is None else cupy.empty(shape, real)
        if of_total:
            of_total(device, earlier, total, None)
        del earlier
        smooth = cupy.empty(shape, real) if target is None else target
        columns(device, source, smooth, total)
        del source
    if planes:
        planes(device, smooth, total, out)


def plan(passes: tuple[Pass, ...], shape: Shape, source: DType, real: DType, device: int) -> Plan:
    gpu = describe_gpu(device)
    whole = partial(launches.volume_launch, passes, shape, source, real)
    if volumes := tuple(filter(None, (whole(False, gpu), whole(True, gpu)))):
        return Plan([], volumes=volumes)
    singles: list[Single] = []
    ends_on_tensor_cores = len(passes) > 1 and tensor_cores.takes_planes(
        passes[-2].stage, passes[-1].stage, real, gpu
    )
    for index, one in enumerate(passes):
        if ends_on_tensor_cores and index == len(passes) - 2:
            is_padded = bool(singles) and singles[-1].pads
            return Plan(
                singles,
                tensor_cores.plane_launch(
                    one, passes[-1], shape, source, not index, gpu, is_padded
                ),
            )
        pads = ends_on_tensor_cores and len(passes) == 3 and passes[-1].stage.axis == len(shape) - 1
        single = _single(one, shape, source, real, not index, one == passes[-1], pads, gpu)
        if index == len(passes) - 2:
            if single.of_total and launches.is_better_apart(one.stage):
                after = one.result_shape(shape)
                rest = launches.plane_launch(_idle(one), passes[-1], after, real, real, False, gpu)
                if rest:
                    return Plan([*singles, single], rest)
            planes = launches.plane_launch(one, passes[-1], shape, source, real, not index, gpu)
            if planes:
                return Plan(singles, planes)
        singles.append(single)
        shape = one.result_shape(shape)
        source = real
    return Plan(singles)


def _single(
    one: Pass,
    shape: Shape,
    source: DType,
    real: DType,
    first: bool,
    last: bool,
    pads: bool,
    gpu: Gpu,
) -> Single:
    is_laplacian = one.stage.curvature is not None
    if is_laplacian and last:  # columns.cu writes a total only beside its smooth
        return Single(one, None)
    if tensor_cores.beats_columns(one.stage, source, real, gpu):
        if (is_laplacian and not first) or one.stage.inner == 1:
            return Single(one, None)
        return Single(one, tensor_cores.column_launch(one, shape, source, gpu, pads), pads=pads)
    columns = launches.column_launch(one, shape, source, real, first, pads)
    if not columns or not is_laplacian or first:
        return Single(one, columns, pads=pads and bool(columns))
    plain = one._replace(stage=replace(one.stage, curvature=None), smooth_fill=one.total_fill)
    return Single(one, columns, launches.column_launch(plain, shape, real, real, True))


def _idle(done: Pass) -> Pass:
    """Return a pass of a Laplacian that leaves the result of this one as it is."""
    return done._replace(
        stage=replace(done.stage, taps=np.ones(1), curvature=np.zeros(1)), offset=0
    )


def _correlate(source: Block, one: Pass, taps: Taps, fill: float, out: Block, add: bool) -> None:
    device = source.device.id
    terms = ((taps is one.stage.taps, fill),)
    for launch in _lines(one, terms, source.shape, (source.dtype, out.dtype), add, device):
        launch(device, source, None, out)


def _new_total(smooth: Block, total: Block, one: Pass, out: Block) -> None:
    device = out.device.id
    terms = ((False, one.smooth_fill), (True, one.total_fill))
    for launch in _lines(one, terms, total.shape, (out.dtype, out.dtype), False, device):
        launch(device, smooth, total, out)


@lru_cache(maxsize=64)
def _lines(
    one: Pass,
    terms: tuple[tuple[bool, float], ...],
    shape: Shape,
    types: tuple[DType, DType],
    add: bool,
    device: int,
) -> list[Launch]:
    """Return the launches for a sum of terms.

    A term is whether it smooths or takes the curvature, and its fill.
    """
    stage = one.stage
    tapped = [
        (stage.taps if smooths or stage.curvature is None else stage.curvature, fill)
        for smooths, fill in terms
    ]
    gpu = describe_gpu(device)
    if not add and tensor_cores.takes_axis(stage, types[1], gpu):
        return [tensor_cores.axis_launch(one, tapped, shape, types[0], gpu)]
    return launches.line_launches(one, tapped, shape, types, add, gpu)
