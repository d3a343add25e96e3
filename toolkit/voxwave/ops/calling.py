"""Running a step on an array in memory: what all the library's functions have in common."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self, cast

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.blocks import Block, as_block, common_gpu, on_gpu, to_host
from voxwave.core.chain import Chain, PassRunner, bind_chain, warnings_of
from voxwave.core.description import Description, Metadata
from voxwave.core.doubts import collected_doubts
from voxwave.core.dtypes import DType
from voxwave.core.errors import VoxwaveWarning
from voxwave.core.inputs import HeldArray, HostArray, Input, Opener, Operand
from voxwave.core.limits import require_memory
from voxwave.core.measurements import with_rows
from voxwave.core.regions import Box, Selection, Shape, whole
from voxwave.core.step import BoundStep, Findings, Reduction, Report, Step, Tally
from voxwave.core.units import parse_spacing
from voxwave.cuda.runtime import load_cupy
from voxwave.data.array import Array
from voxwave.data.table import container
from voxwave.ops.cast import cast_steps
from voxwave.ops.operands import as_output, as_plain, is_plain, overlap
from voxwave.ops.repeating import Repeat, is_plain_float

_CONSTANT_TYPES = {type(None), bool, int, str, bytes, type}


@lru_cache(maxsize=64)
def _bare_description(shape: Shape, dtype: DType) -> Description:
    return replace(Description.bare(shape, dtype), metadata=Metadata(is_bare=True))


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
        self.results: list[tuple[Chain, list[Findings]]] = []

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
        self.results.append((chain, findings))
        is_empty = 0 in step.domain
        if chain.reduces:
            assert isinstance(step, Reduction)
            total = None if is_empty else chain.compute_all(self._load, findings, not self._gpu)
            return step.finish(total, whole(step.output.shape), findings[-1])
        if is_empty:
            return self._xp.empty(step.output.shape, step.output.dtype)
        return chain.compute_all(self._load, findings, not self._gpu, out)

    def may_write(self, chain: Chain, target: Block) -> bool:
        """Whether the last step can be offered it, which must then be none of its inputs."""
        kind = self._xp.ndarray
        if not isinstance(target, kind) or not is_plain(target):
            return False
        for one in chain.sources:
            if isinstance(block := self._held(one), kind) and overlap(block, target):
                return False
        return True

    def warn(self) -> bool:
        """True if there was anything to say."""
        # A step that ran in several passes is heard once.
        last = {
            id(step): (step, found)
            for chain, findings in self.results
            for step, found in zip(chain.steps, findings, strict=True)
        }
        return _warn(last.values(), 5)

    def _held(self, one: Any) -> Block:
        return self._blocks[one.number] if type(one) is Argument else one.block

    def _load(self, one: Input, _: Selection | None) -> Block:
        return one.matrix or as_plain(self._held(one), self._gpu)


@dataclass
class _Binding:
    chain: Chain
    doubts: list[str]
    #: Whether it is known to ask for no passes, so that a later call need not ask.
    is_ready: bool = False
    #: Set once a call has shown that it is one step on one GPU array, with nothing to warn of.
    repeat: Repeat | None = None

    @property
    def is_one_step(self) -> bool:
        """On ``x`` alone."""
        chain, (first, *others) = self.chain, self.chain.inputs
        is_on_x = type(first) is Argument and not first.number and not others
        return self.is_ready and is_on_x and not chain.reduces and 0 not in chain.step.domain

    def prepared(self, run: _Call) -> Chain:
        for message in self.doubts:
            warnings.warn(message, VoxwaveWarning, stacklevel=4)
        if self.is_ready:
            return self.chain
        chain = self.chain.prepared(run)
        self.is_ready = chain is self.chain and not run.results
        return chain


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
    arguments = (dtype, layout, spacing, *options.values())
    binding = _kept_binding(make_step, options, source, arguments)
    if binding and binding.repeat and (again := binding.repeat(x, out)) is not None:
        return again
    given = out.data if isinstance(out, Array) else out
    device = common_gpu((block, given, *operands))
    with device or nullcontext():
        binding = binding or _bind.__wrapped__(make_step, tuple(options), source, *arguments)
        output, gpu = binding.chain.description, device is not None and not binding.chain.on_host
        target = None if given is None else as_output(given, output)
        if not gpu and target is None:
            require_memory(output.nbytes, "the result")
        run = _Call((block, *operands), gpu)
        chain = binding.prepared(run)
        is_direct = target is not None and run.may_write(chain, target)
        result = run.result(chain, target if is_direct else None)
        if target is None:
            target = result if on_gpu(result) or device is None else as_plain(result, True)
        elif result is not target:
            target[...] = as_plain(result, on_gpu(target))
    if not run.warn() and gpu and not labelled and binding.is_one_step:
        binding.repeat = Repeat(output, device.id, partial(_apply_again, chain))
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
        arguments = (None, layout, spacing, *options.values())
        binding = _kept_binding(make_step, options, source, arguments)
        binding = binding or _bind.__wrapped__(make_step, tuple(options), source, *arguments)
        run = _Call([block, *operands], device is not None and not binding.chain.on_host)
        rows = to_host(run.result(chain := binding.prepared(run)))
    run.warn()
    report = run.results[-1][1][-1].report
    return rows, with_rows(chain.description, rows.shape), report or Report()


def _described(x: Any) -> tuple[Block, Description]:
    if isinstance(x, Array):
        block = as_block(x.data)
        return block, x._describe(block)
    block = as_block(x)
    return block, _bare_description(block.shape, block.dtype)


def _apply_again(chain: Chain, x: Block, out: Block | None) -> Block:
    found = Findings()
    result = chain.step.apply((x,), chain.everything, Tally(chain.everything, found, False), out)
    if out is not None and result is not out:
        out[...] = result
    if found.warnings or any(found.counts.values()):
        _warn([(chain.step, found)], 6)
    return result if out is None else out


def _warn(results: Iterable[tuple[BoundStep, Findings]], depth: int) -> bool:
    messages = warnings_of(results).values()
    for message in messages:
        warnings.warn(message, VoxwaveWarning, stacklevel=depth)
    return bool(messages)


def _kept_binding(
    make_step: Callable[..., Step],
    options: dict[str, Any],
    source: Description,
    arguments: tuple[Any, ...],
) -> _Binding | None:
    """None where an argument could change between calls."""
    if _are_constant(arguments) and not source.metadata.table:
        return _bind(make_step, tuple(options), source, *arguments)
    return None


def _are_constant(values: tuple[Any, ...]) -> bool:
    for value in values:
        if (kind := type(value)) in _CONSTANT_TYPES or (kind is float and is_plain_float(value)):
            continue
        if kind is Argument and not value.description.metadata.table:
            continue
        if not (isinstance(value, tuple) and _are_constant(value)):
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
) -> _Binding:
    steps = [make_step(**dict(zip(names, values, strict=True))), *cast_steps(dtype)]
    spacings = None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing)
    first = Argument(0, source.relabelled(layout, spacings))
    with collected_doubts() as doubts:
        return _Binding(bind_chain(steps, first, lambda held: cast(Input, held)), doubts)
