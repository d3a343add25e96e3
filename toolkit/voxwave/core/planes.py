"""The one plane of an array that a picture shows."""

from typing import NamedTuple

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.regions import format_shape, spliced, whole

#: The name of values that were drawn to be looked at, and so measure nothing.
FIGURE = "figure"


class StackError(ShapeError):
    """A picture was asked of several planes."""

    #: What to project along, as ``--axes`` spells it.
    axes = ""
    #: Whether labels that are to be outlined need projecting too.
    has_stacked_labels = False
    #: Whether the projection would still have to be drawn as a figure.
    needs_figure = False


class PlaneAxes(NamedTuple):
    down: int
    across: int
    #: That of several channels or colours.
    channel: int | None
    #: All others. In a picture, each has one sample.
    others: tuple[int, ...]

    @property
    def order(self) -> tuple[int, ...]:
        """The order in which a picture has the axes, with the channels last."""
        channel = () if self.channel is None else (self.channel,)
        return (*self.others, self.down, self.across, *channel)


def plane_axes(image: Description) -> PlaneAxes:
    """Return the axes that run down and across a picture: y and x, or else the last long ones."""
    shape = image.shape
    if image.metadata.table or image.metadata.encoding or len(shape) < 2 or not image.size:
        raise ShapeError(
            f"a picture needs an image, and this is none: it has shape {shape} and axes "
            f"{image.axes}; --preview FILE.png draws signals and tables"
        )
    channel = _channel_axis(image)
    free = [axis for axis in range(len(shape)) if axis != channel]
    is_labelled = [letter in "YX" for letter in image.axes]

    def rank(axis: int) -> tuple[bool, bool, int]:
        return shape[axis] > 1 and image.axes[axis] != "T", is_labelled[axis], axis

    long = [axis for axis in free if shape[axis] > 1]
    down, across = sorted(long if len(long) == 2 else sorted(free, key=rank)[-2:])
    if image.axes[down] + image.axes[across] == "XY":
        down, across = across, down
    others = tuple(axis for axis in free if axis not in (down, across))
    return PlaneAxes(down, across, channel, others)


def _channel_axis(image: Description) -> int | None:
    if len(image.shape) == 2:
        return None
    labelled = [image.axes.index(letter) for letter in "SC" if letter in image.axes]
    if several := [axis for axis in labelled if image.shape[axis] > 1]:
        return several[0]
    return len(image.shape) - 1 if image.may_end_in_colours else None


def stack_error(image: Description, axes: PlaneAxes) -> StackError | None:
    """Return the refusal of an image of several planes, or None if it has only one."""
    deep = [axis for axis in axes.others if image.shape[axis] > 1]
    if not deep:
        return None
    names = image.names
    keys = [names[axis] if names.count(names[axis]) == 1 else str(axis) for axis in deep]
    first = ",".join(f"{key}=0" for key in keys)
    relabel = ""
    if axes.channel is None and image.axes[deep[-1]] in ALL_UNLABELLED:
        layout = "".join(spliced(tuple(names.upper()), deep[-1], ("C",)))
        relabel = f"if they are channels, give --layout {layout}; if not, "
    error = StackError(
        f"a picture is one plane, but this is a stack of {format_shape(image.shape)} "
        f"({image.axes}); {relabel}take one with --slice {first}, or first "
        f"project it with reduce --op max --axes {','.join(keys)}"
    )
    error.axes = ",".join(keys)
    return error


def plane_of(image: Description, axes: PlaneAxes) -> Description:
    """Describe the plane alone, with its channels last."""
    ordered = image.transposed(axes.order)
    return cut_description(ordered, whole(ordered.shape), range(len(axes.others)))
