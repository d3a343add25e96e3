"""What one block of a chain reads, and the memory and time that it takes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from voxwave.core.chain import Chain
from voxwave.core.inputs import Input
from voxwave.core.regions import Shape, joined_shape, shape_of, size_of, spliced, whole
from voxwave.core.step import Reduction


class Demand(NamedTuple):
    """At the most."""

    reads: list[tuple[Input, Shape]]
    memory: int
    #: The time in the steps, on one CPU core.
    nanoseconds: float


def demand_of(chain: Chain, shape: Shape, gpu: bool) -> Demand:
    step, held, peak, nanoseconds = chain.step, 0, 0, 0.0
    reads: list[tuple[Input, Shape]] = []
    region = chain.completed(step.hardest_region(shape))
    samples = produced = size_of(region)
    for which, one in enumerate(chain.inputs):
        if (selection := step.needs(region, which)) is None:
            continue
        needed = joined_shape(selection)
        size = math.prod(needed) * one.description.dtype.itemsize
        if isinstance(one, Chain):
            inner, corner = demand_of(one, needed, gpu), step.needs(whole(shape_of(region)), which)
            is_joined = any(len(spans) > 1 for spans in corner or ())
            peak = max(peak, held + inner.memory + (size if is_joined else 0))
            reads, nanoseconds = reads + inner.reads, nanoseconds + inner.nanoseconds
        else:
            reads.append((one, needed))
        held, samples = held + size, samples if which else math.prod(needed)
    result = size_of(step.placed(region)) if isinstance(step, Reduction) else produced
    memory = held + result * step.output.dtype.itemsize + step.scratch_bytes(region, gpu)
    # Only a step's first pass sees the whole halo.
    return Demand(
        reads, max(peak, memory), nanoseconds + step.cost() * (samples + 2 * produced) / 3
    )


def cuttable_axes(chain: Chain) -> list[int]:
    """Those along which a cut asks no step for part of an axis that it needs whole."""

    def asked_of_whole_axes(chain: Chain, shape: Shape) -> Iterator[int]:
        yield from (length for axis, length in enumerate(shape) if not chain.step.can_cut(axis))
        for which, one in enumerate(chain.inputs):
            if isinstance(one, Chain) and (
                needed := chain.step.needs(chain.completed(whole(shape)), which)
            ):
                yield from asked_of_whole_axes(one, joined_shape(needed))

    shape = chain.step.domain
    uncut = list(asked_of_whole_axes(chain, shape))
    return [
        axis
        for axis, length in enumerate(shape)
        if length > 1
        and list(asked_of_whole_axes(chain, spliced(shape, axis, (length // 2,)))) == uncut
    ]
