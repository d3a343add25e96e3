"""The label step: its parameters, and the graph that they ask for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from voxwave.core.broadcasting import Side, broadcast
from voxwave.core.chain import Node
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, gpu_can_hold, require_numbers
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import HeldArray, Input, Operand
from voxwave.core.metadata import Kind
from voxwave.core.passes import Composite, Passes, described_like
from voxwave.core.step import Pairing, Step
from voxwave.core.units import Quantity, parse_width, whole_number
from voxwave.ops.label.by_number import sifted, without_holes
from voxwave.ops.label.components import ANY_SIZE, MOST_GPU_AXES, Sieve
from voxwave.ops.label.contents import as_integers, is_mask, is_own_relief
from voxwave.ops.label.elementwise import (
    cast,
    logical,
    spread_over,
)
from voxwave.ops.label.images import Images
from voxwave.ops.label.narrowing import Narrow
from voxwave.ops.label.numbering import numbered
from voxwave.ops.label.objects import Rule, WholeImages
from voxwave.ops.label.sizes import Size, parse_size
from voxwave.ops.label.splitting import parted, terrain_of
from voxwave.ops.shared.options import AxisKeys, Flag, StepWithOptions

_FLOAT = np.dtype(np.float32)
_WATERSHED_COST = 40.0
_ONE_SAMPLE = Size(1)


def _connectivity(name: str, given: Any) -> int:
    number = whole_number(given, 1, 20)
    if number is None:
        raise ParameterError(f"{name} must be a whole number from 1")
    return number


@dataclass(frozen=True, kw_only=True)
class Label(StepWithOptions):
    connectivity: Annotated[int, _connectivity] = 1
    min_size: Annotated[Size, parse_size] = _ONE_SAMPLE
    max_size: Annotated[Size, parse_size] | None = None
    clear_border: Flag = False
    fill_holes: Flag = False
    keep_ids: Flag = False
    split: Flag = False
    split_depth: Annotated[Quantity, parse_width] | None = None
    seeds: Operand | None = None
    relief: Operand | None = None
    axes: AxisKeys | None = None

    def check(self) -> None:
        if self.splits and (self.seeds or self.keep_ids):
            other = "--seeds" if self.seeds else "--keep-ids"
            raise ParameterError(f"--split numbers its own objects, so it takes no {other}")
        if self.relief and not self.seeds and self.split_depth is None:
            raise ParameterError(
                "--relief needs --seeds, or --split-depth for how deep a basin must be, in the "
                "relief's values"
            )
        if self.relief and self.split_depth and self.split_depth.unit:
            raise ParameterError("with --relief, --split-depth is in the relief's values")

    @property
    def splits(self) -> bool:
        return self.split or self.split_depth is not None

    @property
    def operands(self) -> list[Operand]:
        return [one for one in (self.seeds, self.relief) if one is not None]

    def takes_objects(self, which: int) -> bool:
        return which == 0 or (which == 1 and self.seeds is not None)

    def pairing(self, operand: int) -> Pairing:
        return Pairing.GRIDS

    @property
    def before_writing(self) -> Sequence[Step]:
        return (Narrow(may_be_negative=self.keep_ids or self.seeds is not None),)

    def bind(self, source: Description, *others: Description) -> "BoundLabel":
        for one in source, *others:
            require_numbers(one.dtype)
        axes = tuple(source.object_axes(self.axes, source))
        source.require_no_mixing(axes, self.axes is not None)
        if self.connectivity > len(axes):
            raise ShapeError(
                f"connectivity may be at most the number of axes, which is {len(axes)}"
            )
        can_hold = all(gpu_can_hold(one.dtype) for one in (source, *others))
        images = Images(source.shape, axes, len(axes) > MOST_GPU_AXES or not can_hold)
        rule = Rule(images, self.connectivity, self._sieve(source, images))
        return BoundLabel(self, rule, source, others)

    def _sieve(self, source: Description, images: Images) -> Sieve:
        least = self.min_size.in_samples("--min-size", source, images.long_axes)
        most = (self.max_size or Size(ANY_SIZE)).in_samples("--max-size", source, images.long_axes)
        if least > most:
            raise ParameterError(f"--min-size {self.min_size} is above --max-size {self.max_size}")
        return Sieve(math.ceil(min(least, ANY_SIZE)), int(min(most, ANY_SIZE)), self.clear_border)


class BoundLabel(Composite):
    gives = Kind.LABELS

    def __init__(
        self, options: Label, rule: Rule, source: Description, others: Sequence[Description]
    ) -> None:
        self._options = options
        self._rule = rule
        self.on_host = rule.images.on_host
        names = [name for name in ("seeds", "relief") if getattr(options, name) is not None]
        self._sides = {
            name: _side_in(source, f"--{name}", one)
            for name, one in zip(names, others, strict=True)
        }
        self._terrain = None
        if options.splits or others:
            self._terrain = terrain_of(rule, source, options.split_depth, bool(options.relief))
        dtype = np.dtype(np.int32)
        if options.seeds or options.keep_ids:
            dtype = _type_for_numbers(others[0] if options.seeds else source)
        metadata = replace(
            source.metadata.without_colours(),
            nodata=None,
            encoding=None,
            channel_luts=(),
            restarts_along=_restarts(source, rule.images, others[0] if options.seeds else None),
        )
        self.output = replace(source, dtype=dtype, metadata=metadata)

    def cost(self) -> float:
        numbering = WholeImages.COST * (2 if self._options.fill_holes else 1)
        return numbering + (_WATERSHED_COST if self._terrain else 0)

    def prepare(self, passes: Passes) -> Node:
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self.output.dtype), self.output)
        labels = self._labels(passes)
        return labels if isinstance(labels, Input) else described_like(labels, self.output)

    def _labels(self, passes: Passes) -> Node:
        options = self._options
        images = self._rule.images
        keeps_ids = options.keep_ids and not options.seeds
        objects = as_integers(passes.inputs[0], "the input" if keeps_ids else None)
        keeps_ids = keeps_ids and not is_mask(passes, objects)
        if options.relief and is_own_relief(passes, passes.inputs[0], passes.inputs[-1]):
            objects = logical("logical_or", objects, logical("logical_not", objects))
        if options.fill_holes:
            objects = without_holes(passes, images, objects)
        if options.fill_holes and self._terrain:
            objects = passes.kept(objects)  # so that the two never need their memory at once
        if self._terrain:
            seeds = self._seeds(passes) if options.seeds else None
            relief = self._fitted("relief", passes.inputs[-1], _FLOAT) if options.relief else None
            objects = parted(passes, images, self._terrain, objects, seeds, relief)
        if keeps_ids or options.seeds:
            return sifted(passes, images, self._rule.sieve, cast(objects, self.output.dtype))
        return cast(numbered(passes, self._rule, objects), self.output.dtype)

    def _seeds(self, passes: Passes) -> Node:
        given = as_integers(passes.inputs[1], "--seeds")
        seeds = self._fitted("seeds", given, self.output.dtype)
        if not is_mask(passes, given):
            return seeds
        # A skeleton or a drawn line holds together only by its corners.
        images = self._rule.images
        return passes.kept(numbered(passes, Rule(images, len(images.axes), Sieve()), seeds))

    def _fitted(self, name: str, operand: Node, dtype: DType) -> Node:
        return spread_over(operand, self._sides[name], replace(self.output, dtype=dtype))


def _side_in(source: Description, name: str, operand: Description) -> Side:
    """An operand may lack axes of the input, and is then repeated along them."""
    if operand.dtype.kind == "c":
        raise DTypeError(f"{name} must be real; take its magnitude with calc --expr 'abs(x)'")
    lined_up = broadcast([("the input", source), (name, operand)])
    if lined_up.result.shape != source.shape:
        raise ShapeError(
            f"{name}, of shape {operand.shape} and axes {operand.axes}, has more than the input, "
            f"of shape {source.shape} and axes {source.axes}; take a part with convert --slice"
        )
    return Side(operand.shape, lined_up.places[1])


def _restarts(source: Description, images: Images, seeds: Description | None) -> str:
    """Return the names of the axes that could be taken for an object's own, and are not."""
    own = {source.names[axis] for axis in images.axes}
    names = {name for name in source.names if name in "zyxiq"} - own
    if seeds is not None:
        names = set(seeds.metadata.restarts_along)
    return "".join(sorted(names))


def _type_for_numbers(labels: Description) -> DType:
    if labels.dtype.kind == "c":
        raise DTypeError("complex numbers are no labels; leave out --keep-ids")
    if labels.dtype.kind not in "iu" or np.can_cast(labels.dtype, np.int32):
        return np.dtype(np.int32)
    return labels.dtype
