"""The ops of morph that tell objects from the background, where missing samples are background."""

from voxwave.core.axes import AxisKey
from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.step import BoundStep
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
    if distance is not None:
        return Expand(plain, axes, distance, is_ring=op == "ring")
    return Distance(plain, axes) if op == "distance" else Skeleton(plain, axes)
