"""Running a step on an array in memory: what all the library's functions have in common."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import MISSING, dataclass, fields, replace
from functools import cache, lru_cache, partial
from typing import Any, Self, cast

import numpy as np

from voxwave.core.axes import PerAxis
from voxwave.core.binding import bind_chain
from voxwave.core.blocks import Block, as_block, common_gpu, on_gpu, to_host
from voxwave.core.chain import Chain, warnings_of
from voxwave.core.deferred_warnings import collected_warnings
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError, VoxwaveWarning
from voxwave.core.evaluation import compute_all
from voxwave.core.inputs import HeldArray, HostArray, Input, Opener, Operand
from voxwave.core.limits import require_memory
from voxwave.core.measurements import with_rows
from voxwave.core.metadata import Metadata
from voxwave.core.passes import PassRunner, prepared
from voxwave.core.regions import Box, Selection, Shape, whole
from voxwave.core.step import BoundStep, Findings, Launcher, Reduction, Step, Tally
from voxwave.core.units import parse_spacing
from voxwave.cuda.runtime import load_cupy
from voxwave.data.array import Array
from voxwave.data.sparse import SparseMatrix
from voxwave.data.table import Table, container
from voxwave.ops.shared.arrays import as_output, as_plain, is_plain, overlap
from voxwave.ops.shared.cast import cast_steps
from voxwave.ops.shared.repeating import Repeat

_CONSTANT_TYPES = {bool, np.bool_, int, str, bytes, type}


@dataclass(frozen=True)
class Argument(Input, Operand):
    """A stand-in for one of a call's arrays, since a chain is kept and must not hold them."""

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
        self._blocks = blocks
        self._gpu = gpu
        self._xp = load_cupy() if gpu else np
        #: For each step, those of the last pass that ran it.
        self.findings: dict[int, tuple[BoundStep, Findings]] = {}
        self.side_results: dict[Hashable, Any] = {}
        #: Whether a step has asked for anything that depends on the values.
        self.has_read = False

    def block(self, chain: Chain) -> Shape:
        return chain.step.domain

    def reduce(self, chain: Chain) -> Any:
        return self.result(chain)

    def readable(self, one: Input) -> Input:
        self.has_read = True
        return HeldArray(self._held(one), one.description)

    def keep(self, chain: Chain) -> Input:
        return HeldArray(self.result(chain), chain.description)

    def give(self, name: Hashable, chain: Chain) -> None:
        self.side_results[name] = container(self.result(chain), chain.description)

    def result(self, chain: Chain, out: Block = None) -> Any:
        step = chain.step
        findings = chain.new_findings()
        self.has_read = True
        self.findings |= {id(one[0]): one for one in zip(chain.steps, findings, strict=True)}
        is_empty = 0 in step.domain
        if isinstance(step, Reduction):
            total = None if is_empty else compute_all(chain, self._load, findings, not self._gpu)
            return step.finish(total, whole(step.output.shape), findings[-1])
        if is_empty:
            return self._xp.empty(step.output.shape, step.output.dtype)
        return compute_all(chain, self._load, findings, not self._gpu, out)

    def may_write(self, chain: Chain, target: Block) -> bool:
        """Whether the last step can be offered it, which must then be none of its inputs."""
        kind = self._xp.ndarray
        if not isinstance(target, kind) or not is_plain(target):
            return False
        for one in chain.sources:
            if isinstance(block := self._held(one), kind) and overlap(block, target):
                return False
        return True

    def _held(self, one: Any) -> Block:
        return self._blocks[one.number] if type(one) is Argument else one.block

    def _load(self, one: Input, _: Selection | None) -> Block:
        held = self._held(one)
        return held if type(held) is SparseMatrix else as_plain(held, self._gpu)


@dataclass
class _Binding:
    chain: Chain
    gives_rows: bool
    warnings: list[str]
    #: The prepared chain, if it is known to need no passes.
    ready: Chain | None = None
    #: Set once a call has shown that it is one step on GPU arrays, with nothing to warn of.
    repeat: Repeat | None = None

    def prepared(self, run: _Call) -> Chain:
        for message in self.warnings:
            warnings.warn(message, VoxwaveWarning, stacklevel=4)
        chain = self.ready or prepared(self.chain, run)
        # A held array would be the result of every later call too.
        if not run.has_read and all(type(one) is Argument for one in chain.sources):
            self.ready = chain
        return chain

    def repeat_on(self, device: int) -> Repeat | None:
        chain = self.ready
        if not chain or self.warnings or chain.reduces or 0 in chain.step.domain:
            return None
        if not all(type(one) is Argument for one in chain.inputs):
            return None
        numbers = [cast(Argument, one).number for one in chain.inputs]
        output = chain.description
        if launch := chain.step.launcher([one.description for one in chain.inputs], device):
            return Repeat(output, device, _launch_again(launch, numbers, output))
        return Repeat(output, device, partial(_apply_again, chain, numbers))


def call(
    kind: type[Step],
    x: Any,
    arguments: Mapping[str, Any],
    operands: Sequence[Any] = (),
    found: dict[Any, Any] | None = None,
) -> Any:
    """Apply a step of this class to ``x``. ``operands`` are the other arrays.

    ``arguments`` are a public function's own, as ``locals()`` gives them. The step gets those that
    are named like its fields; ``out``, ``dtype``, ``layout`` and ``spacing`` are handled here.
    ``found`` is filled with the step's side results, and the fields of its report.
    """
    block, source = _described(x)
    out = arguments.get("out")
    names, defaults = _parameters(kind)
    values = tuple(map(arguments.get, names, defaults))
    # An argument that could change between calls rules out an earlier call's binding.
    is_constant = _are_constant(values) or _are_constant(values := _with_tuples(values))
    binding = _bind(kind, source, *values) if is_constant and not source.is_listed else None
    if binding and binding.repeat and (again := binding.repeat(x, out, *operands)) is not None:
        return again
    labelled = isinstance(x, Array)
    given = out.data if isinstance(out, Array) else out
    others = (one._csr.values if type(one) is SparseMatrix else one for one in (block, *operands))
    device = common_gpu((given, *others))
    with device or nullcontext():
        binding = binding or _bind.__wrapped__(kind, source, *values)
        if binding.gives_rows and out is not None:
            raise ParameterError("the result is a table, so it takes no out")
        output = binding.chain.description
        gpu = device is not None and not binding.chain.on_host
        target = None if given is None else as_output(given, output)
        if not gpu and target is None:
            require_memory(output.nbytes, "the result")
        run = _Call((block, *operands), gpu)
        chain = binding.prepared(run)
        is_direct = target is not None and run.may_write(chain, target)
        result = run.result(chain, target if is_direct else None)
        if binding.gives_rows:
            target = to_host(result)
        elif target is None:
            target = result if on_gpu(result) or device is None else as_plain(result, True)
        elif result is not target:
            target[...] = as_plain(result, on_gpu(target))
    has_warned = _warn(run.findings.values(), 4)
    if found is not None:
        found |= run.side_results
        for _, findings in run.findings.values():
            found |= findings.report.fields if findings.report else {}
    elif gpu and not labelled and not has_warned and not binding.gives_rows:
        binding.repeat = binding.repeat_on(device.id)
    if binding.gives_rows:
        return Table._described(target, with_rows(output, target))
    if labelled:
        return container(target, output)
    return target if out is None else out


def forget_bindings() -> None:
    """Drop the bound steps of earlier calls, and all that their kernels have worked out."""
    _bind.cache_clear()


def _described(x: Any) -> tuple[Block, Description]:
    if isinstance(x, Array):
        block = as_block(x.data)
        return block, x._describe(block)
    if type(x) is SparseMatrix:
        return x, x._description
    block = as_block(x)
    return block, _bare_description(block.shape, block.dtype)


@lru_cache(maxsize=64)
def _bare_description(shape: Shape, dtype: DType) -> Description:
    return replace(Description.bare(shape, dtype), metadata=Metadata(is_bare=True))


def _launch_again(
    launch: Launcher, numbers: list[int], output: Description
) -> Callable[..., Block]:
    allocate = partial(load_cupy().empty, output.shape, output.dtype)
    reads_only_x = numbers == [0]

    def fill(x: Block, out: Block | None, *operands: Any) -> Block:
        if out is None:
            out = allocate()
        if reads_only_x:
            launch(x, out)
        else:
            launch(*map((x, *operands).__getitem__, numbers), out)
        return out

    return fill


def _apply_again(chain: Chain, numbers: list[int], x: Block, out: Block, *operands: Any) -> Block:
    found = Findings()
    blocks = [operands[number - 1] if number else x for number in numbers]
    result = chain.step.apply(blocks, chain.everything, Tally(chain.everything, found, False), out)
    if out is not None and result is not out:
        out[...] = result
    if found.warnings or any(found.counts.values()):
        _warn([(chain.step, found)], 6)
    return result if out is None else out


def _warn(results: Iterable[tuple[BoundStep, Findings]], depth: int) -> bool:
    """Return whether there was anything to say."""
    messages = warnings_of(results).values()
    for message in messages:
        warnings.warn(message, VoxwaveWarning, stacklevel=depth)
    return bool(messages)


@cache
def _parameters(kind: Any) -> tuple[tuple[str, ...], tuple[Any, ...]]:
    """Return the names of the arguments that decide a binding, and their defaults."""
    defaults = dict.fromkeys(("dtype", "layout", "spacing"))
    defaults |= {field.name: field.default for field in fields(kind)}
    return tuple(defaults), tuple(defaults.values())


def _with_tuples(values: Sequence[Any]) -> tuple[Any, ...]:
    """Return the values with a tuple for each list, since only that can be a cache's key."""
    return tuple([_with_tuples(one) if type(one) is list else one for one in values])


def _are_constant(values: tuple[Any, ...]) -> bool:
    for value in values:
        if value is None or type(value) in _CONSTANT_TYPES:
            continue
        if type(value) is float:
            # Negative zero cannot be a key, since it equals zero.
            if not value and math.copysign(1.0, value) < 0.0:
                return False
        elif type(value) is Argument:
            if value.description.is_listed:
                return False
        elif not (isinstance(value, tuple) and _are_constant(value)):
            return False
    return True


# Binding takes longer than a kernel on a small image, so a loop over images shares it.
@lru_cache(maxsize=64, typed=True)
def _bind(kind: type[Step], source: Description, *values: Any) -> _Binding:
    names, _ = _parameters(kind)
    given = {name: one for name, one in zip(names, values, strict=True) if one is not MISSING}
    dtype = given.pop("dtype")
    layout = given.pop("layout")
    spacing = given.pop("spacing")
    step = kind(**given)
    if step.gives_rows and dtype is not None:
        raise ParameterError("the result is a table, so it takes no dtype")
    spacings = None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing)
    first = Argument(0, source.relabelled(layout, spacings))
    with collected_warnings() as messages:
        chain = bind_chain([step, *cast_steps(dtype)], first, lambda held: cast(Input, held))
    return _Binding(chain, step.gives_rows, messages)
