"""The ops of morph that tell objects from the background, where missing samples are background."""

from collections.abc import Sequence
from dataclasses import dataclass

from voxwave.core.axes import AxisKey
from voxwave.core.blocks import Block, array_module
from voxwave.core.chain import Chain, Node
from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.missing import has_marker, marker_to_nan
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Box, size_of
from voxwave.core.step import BoundStep, Tally
from voxwave.core.units import Quantity
from voxwave.ops.morph.expanding import Expand
from voxwave.ops.morph.skeleton import Skeleton
from voxwave.ops.shared.distance.step import Distance, long_axes


def on_objects(
    source: Description, op: str, keys: tuple[AxisKey, ...] | None, distance: Quantity | None
) -> BoundStep:
    require_numbers(source.dtype)
    if source.dtype.kind == "c":
        raise DTypeError(f"{op} needs a mask or labels, not complex values; take their abs first")
    axes = long_axes(source, source.signal_axes(keys)) if source.shape else ()
    if not axes:
        raise ShapeError(f"{op} needs an axis to work along; name one with --axes")
    source.require_no_mixing(axes, keys is not None)
    plain = source.with_metadata(nodata=None)
    step: BoundStep
    if distance is not None:
        step = Expand(plain, axes, distance, is_ring=op == "ring")
    else:
        step = Distance(plain, axes) if op == "distance" else Skeleton(plain, axes)
    return _AfterClearing(source, step) if has_marker(source) else step


class _AfterClearing(Composite):
    """A marker becomes 0. As NaN it would turn labels into floats, and touching ones would fuse."""

    def __init__(self, source: Description, step: BoundStep) -> None:
        self.output, self.on_host, self.gives = step.output, step.on_host, step.gives
        self._clear = _Clear(source.with_metadata(nodata=None), source)
        self._step = step

    @property
    def keeps_units(self) -> bool:
        return self._step.keeps_units

    @property
    def keeps_value_unit(self) -> bool:
        return self._step.keeps_value_unit

    def cost(self) -> float:
        return self._step.cost()

    def prepare(self, passes: Passes) -> Node:
        return passes.then(self._step, Chain(self._clear, *passes.inputs))


@dataclass(eq=False)
class _Clear(BoundStep):
    output: Description
    source: Description

    @property
    def keeps_units(self) -> bool:
        return True

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 16 * size_of(region)

    def cost(self) -> float:
        return 2.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        is_missing = xp.isnan(marker_to_nan(blocks[0], self.source))
        return xp.where(is_missing, self.output.dtype.type(0), blocks[0])
