"""Running a step on an array in memory: what all the library's functions have in common."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self, cast

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import Block, as_block, common_gpu, on_gpu, to_host
from voxwave.core.chain import Chain, PassRunner, bind_chain, warnings_of
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveWarning
from voxwave.core.inputs import HeldArray, HostArray, Input, Opener, Operand
from voxwave.core.limits import require_memory
from voxwave.core.regions import Box, Selection, Shape, whole
from voxwave.core.step import BoundStep, Findings, Reduction, Report, Step
from voxwave.core.units import parse_spacing
from voxwave.cuda.runtime import load_cupy
from voxwave.data.array import Array
from voxwave.data.table import container
from voxwave.ops.cast import cast_steps
from voxwave.ops.operands import as_output, as_plain, is_plain, overlap

_CONSTANT_TYPES = {type(None), bool, int, float, str, bytes, type}
# A bare array has no layout to doubt, and need not be a signal that could alias.
_LABELLED_TOPICS = ("layout", "aliasing", "thin", "planes")
_bare_description = lru_cache(maxsize=64)(Description.bare)


@dataclass(frozen=True)
class Argument(Input, Operand):
    """Stands for one of a call's arrays, since a chain is kept and must not hold them."""

    #: 0 for ``x``; the operands follow.
    number: int
    description: Description

    def read(self, box: Box, out: HostArray) -> None:
        raise NotImplementedError("the call has the array")

    def open(self, opener: Opener) -> Self:
        return self


def argument(number: int, given: Any) -> tuple[Argument, Block]:
    block, description = _described(given)
    return Argument(number, description), block


class _Call(PassRunner):
    """Each chain is one block, on the device that the arguments choose."""

    def __init__(self, blocks: Sequence[Block], gpu: bool) -> None:
        self._blocks, self._gpu = blocks, gpu
        self._xp = load_cupy() if gpu else np
        self.findings: dict[int, tuple[BoundStep, Findings]] = {}

    def block(self, chain: Chain) -> Shape:
        return chain.step.domain

    def reduce(self, chain: Chain) -> Any:
        return self.result(chain)

    def readable(self, one: Input) -> Input:
        return HeldArray(self._held(one), one.description)

    def spill(self, chain: Chain) -> Input:
        return HeldArray(self.result(chain), chain.description)

    def result(self, chain: Chain, out: Block = None) -> Any:
        step, findings = chain.step, chain.new_findings()
        self.findings.update(
            zip(map(id, chain.steps), zip(chain.steps, findings, strict=True), strict=True)
        )
        is_empty = 0 in step.domain
        if isinstance(step, Reduction):
            total = None if is_empty else chain.compute_all(self._load, findings, not self._gpu)
            return step.finish(total, whole(step.output.shape), findings[-1])
        if is_empty:
            return self._xp.empty(step.output.shape, step.output.dtype)
        return chain.compute_all(self._load, findings, not self._gpu, out)

    def may_write(self, chain: Chain, target: Block) -> bool:
        """Whether the last step can be offered it, which must then be none of its inputs."""
        kind, blocks = self._xp.ndarray, map(self._held, chain.sources)
        if not isinstance(target, kind) or not is_plain(target):
            return False
        return not any(isinstance(block, kind) and overlap(block, target) for block in blocks)

    def warn(self, labelled: bool) -> None:
        for topic, message in warnings_of(self.findings.values()).items():
            if labelled or topic not in _LABELLED_TOPICS:
                warnings.warn(message, VoxwaveWarning, stacklevel=4)

    def _held(self, one: Any) -> Block:
        return self._blocks[one.number] if isinstance(one, Argument) else one.block

    def _load(self, one: Input, _: Selection | None) -> Block:
        return one.matrix or as_plain(self._held(one), self._gpu)


def call(
    make_step: Callable[..., Step],
    options: dict[str, Any],
    x: Any,
    out: Any,
    dtype: Any,
    layout: str | None,
    spacing: Any,
    operands: Sequence[Any] = (),
) -> Any:
    """Apply ``make_step(**options)`` to ``x``. ``operands`` are the other arrays."""
    labelled, (block, source) = isinstance(x, Array), _described(x)
    given = out.data if isinstance(out, Array) else out
    device = common_gpu([block, given, *operands])
    with device or nullcontext():
        chain = _bound(make_step, options, source, dtype, layout, spacing)
        output, gpu = chain.description, device is not None and not chain.on_host
        target = None if given is None else as_output(given, output)
        if not gpu and target is None:
            require_memory(output.nbytes, "the result")
        run = _Call([block, *operands], gpu)
        chain = chain.prepared(run)
        is_direct = target is not None and run.may_write(chain, target)
        result = run.result(chain, target if is_direct else None)
        if target is None:
            target = result if on_gpu(result) or device is None else as_plain(result, True)
        elif result is not target:
            target[...] = as_plain(result, on_gpu(target))
    run.warn(labelled)
    if labelled:
        return container(target, output)
    return target if out is None else out


def call_for_rows(
    make_step: Callable[..., Step],
    options: dict[str, Any],
    x: Any,
    layout: str | None,
    spacing: Any,
    operands: Sequence[Any] = (),
) -> tuple[Any, Description, Report]:
    """As ``call``, for a step that gives rows."""
    block, source = _described(x)
    with (device := common_gpu([block, *operands])) or nullcontext():
        chain = _bound(make_step, options, source, None, layout, spacing)
        run = _Call([block, *operands], device is not None and not chain.on_host)
        rows = to_host(run.result(chain := chain.prepared(run)))
    run.warn(isinstance(x, Array))
    report = run.findings[id(chain.step)][1].report
    return rows, replace(chain.description, shape=rows.shape), report or Report()


def _described(x: Any) -> tuple[Block, Description]:
    if isinstance(x, Array):
        block = as_block(x.data)
        return block, x._describe(block)
    block = as_block(x)
    return block, _bare_description(block.shape, block.dtype)


def _bound(
    make_step: Callable[..., Step], options: dict[str, Any], source: Description, *shared: Any
) -> Chain:
    arguments = (*shared, *options.values())
    bind = _bind if _are_constant(arguments) and not source.metadata.table else _bind.__wrapped__
    return bind(make_step, tuple(options), source, *arguments)


def _are_constant(values: tuple[Any, ...]) -> bool:
    for value in values:
        if type(value) in _CONSTANT_TYPES:
            continue
        is_array = isinstance(value, Argument) and not value.description.metadata.table
        if not is_array and not (isinstance(value, tuple) and _are_constant(value)):
            return False
    return True


# Binding takes longer than a kernel on a small image, so a loop over images shares it.
@lru_cache(maxsize=64, typed=True)
def _bind(
    make_step: Callable[..., Step],
    names: tuple[str, ...],
    source: Description,
    dtype: Any,
    layout: str | None,
    spacing: Any,
    *values: Any,
) -> Chain:
    steps = [make_step(**dict(zip(names, values, strict=True))), *cast_steps(dtype)]
    spacings = None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing)
    return bind_chain(
        steps, Argument(0, source.relabelled(layout, spacings)), lambda held: cast(Input, held)
    )
