"""Lining up arrays for work value by value: by axis label where they have labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.blocks import Block
from voxwave.core.description import Description, Metadata
from voxwave.core.dtypes import DType
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Box, Shape
from voxwave.core.units import Quantity

# Formats store spacings with few digits.
_SPACING_TOLERANCE = 1e-4


class Broadcast(NamedTuple):
    #: With the type of the first array.
    result: Description
    #: For each array, the axis of the result that each of its own lies on.
    places: list[tuple[int, ...]]
    #: Warnings, by topic.
    doubts: dict[str, str]


def broadcast(named: Sequence[tuple[str, Description]]) -> Broadcast:
    """The names are for messages. Where arrays disagree on metadata, the earlier one counts."""
    (first, result), doubts = named[0], {}
    places = [tuple(range(len(result.shape)))]
    for name, other in named[1:]:
        labels, ours, theirs = _lined_up(result.axes, other.axes)
        shape = [1] * len(labels)
        spacing: list[Quantity | None] = [None] * len(labels)
        for one, axes in (result, ours), (other, theirs):
            for axis, length, step in zip(axes, one.shape, one.spacing, strict=True):
                if 1 not in (length, shape[axis]) and length != shape[axis]:
                    raise ShapeError(
                        f"{name}, of shape {other.shape} and axes {other.axes}, does not fit "
                        f"{first}, of shape {result.shape} and axes {result.axes}"
                    )
                if length == shape[axis] > 1 and _differ(known := spacing[axis], step):
                    doubts["spacing"] = (
                        f"the spacings of axis {labels[axis].lower()} differ, {known} in {first} "
                        f"and {step} in {name}; they are combined sample by sample"
                    )
                spacing[axis] = spacing[axis] or step
                shape[axis] = shape[axis] if length == 1 else length
        joined = Description(tuple(shape), result.dtype, labels, tuple(spacing))
        if len(labels) > max(len(ours), len(theirs)):
            only_ours = {shape[axis] for axis in set(ours) - set(theirs)}
            if only_ours & {shape[axis] for axis in set(theirs) - set(ours)} - {1}:
                raise ShapeError(
                    f"{first} has axes {result.axes} and {name} has {other.axes}, of the same "
                    "lengths; if they mean the same axes, relabel the input with --layout, and if "
                    "not, take one index at a time with --slice"
                )
            doubts["labels"] = (
                f"{first} has axes {result.axes} and {name} has {other.axes}, so the result has "
                f"{labels}"
            )
        doubts |= order_doubts(result, [other], "combined")
        result = replace(joined, metadata=_metadata(joined, (result, ours), (other, theirs)))
        places = [*(tuple(ours[axis] for axis in one) for one in places), theirs]
    return Broadcast(result, places, doubts)


def aligned(block: Block, places: Sequence[int], count: int) -> Block:
    """A view with the result's ``count`` axes."""
    if tuple(places) == tuple(range(count)):
        return block
    ordered = block.transpose(sorted(range(block.ndim), key=places.__getitem__))
    return ordered[tuple(slice(None) if axis in places else None for axis in range(count))]


def with_type(frame: Description, dtype: DType) -> Description:
    """For values that are worked out from those that ``frame`` describes."""
    metadata = frame.metadata.in_other_units().as_computed(dtype)
    if dtype.kind == "b" and frame.dtype != dtype:
        # 1 is true, and should look bright even where the input had white at 0.
        metadata = metadata.without_colours() if metadata.photometric == 0 else metadata
        metadata = replace(metadata, nodata=None, encoding=None)
    return replace(frame, dtype=dtype, metadata=metadata)


def order_doubts(source: Description, others: Sequence[Description], verb: str) -> dict[str, str]:
    """Channels and rows are paired by position, which names and coordinates may contradict."""
    notes, names, own = {}, source.metadata.channel_names, source.coordinate(0)
    for other in others:
        theirs, coordinate = other.metadata.channel_names, other.coordinate(0)
        if names != theirs and sorted(names) == sorted(theirs):
            notes["names"] = (
                f"the tables have the same columns in another order, and are {verb} by position; "
                f"--columns {','.join(theirs)} lines them up"
                if source.metadata.table
                else f"the channels have the same names in another order, and are {verb} by "
                f"position"
            )
        if (
            own
            and coordinate
            and other.shape[0] > 1
            and not np.array_equal(own.values, coordinate.values)
        ):
            notes["rows"] = (
                f"the tables' coordinates differ, and they are {verb} row by row; "
                "interp --at puts one on the other's"
            )
    return notes


def _lined_up(first: str, second: str) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """The labels of the result, and where the axes of each lie among them."""

    def is_labelled(labels: str) -> bool:
        return not set(labels) & set(ALL_UNLABELLED)

    def within(labels: str, own: str) -> tuple[int, ...]:
        return tuple(range(len(own)) if own == labels else map(labels.index, own))

    for few, all_of in (second, first), (first, second):
        if is_labelled(few) and set(few) <= set(all_of):
            return all_of, within(all_of, first), within(all_of, second)
    if is_labelled(first + second):
        labels, at = list(first), len(first)
        for label in reversed(second):
            if label not in labels:
                labels.insert(0 if label == "T" else at, label)
            at = labels.index(label)
        union = "".join(labels)
        return union, within(union, first), within(union, second)
    count = max(len(first), len(second))
    front = ("Q" if label in first else label for label in second[: count - len(first)])
    return (
        "".join(front) + first,
        tuple(range(count - len(first), count)),
        tuple(range(count - len(second), count)),
    )


def _differ(first: Quantity | None, second: Quantity | None) -> bool:
    if not first or not second:
        return False
    return (
        first.measures != second.measures
        or abs(second.to(first.unit) / first.value - 1) > _SPACING_TOLERANCE
    )


def _metadata(result: Description, *parts: tuple[Description, tuple[int, ...]]) -> Metadata:
    """Each kind comes from the first array that spans the axes that it is about."""

    def spanning(names: str) -> list[Metadata]:
        wanted = [axis for axis, name in enumerate(result.names) if name in names]
        return [
            one.metadata
            for one, places in parts
            if all(a in places and one.shape[places.index(a)] == result.shape[a] for a in wanted)
        ] or [Metadata()]

    own, channels, colours = parts[0][0].metadata, spanning("c")[0], spanning("s")[0]
    tables = (one.table for one in spanning("t") if one.table and result.axes in ("T", "TC"))
    is_image = result.names[-2:] == "yx" or result.names[-3:] == "yxs"
    return replace(
        own,
        channel_names=channels.channel_names,
        channel_luts=channels.channel_luts,
        speakers=channels.speakers,
        frames=own.frames if parts[0][0].shape == result.shape else None,
        photometric=colours.photometric,
        extra_samples=colours.extra_samples,
        table=next(tables, None) if own.table or not own.encoding else None,
        placement=next(
            (one.placement for one in spanning("yx") if one.placement and is_image), None
        ),
        nodata=next(
            (one.metadata.nodata for one, _ in parts if one.metadata.nodata is not None), None
        ),
    )


class Side(NamedTuple):
    """How an input lies in the result."""

    shape: Shape
    #: For each of its axes: the result's, or the one index that is picked, as a range.
    places: tuple[int | range, ...]

    def part(self, region: Box) -> Box:
        pairs = zip(self.places, self.shape, strict=True)
        return tuple(
            at if isinstance(at, range) else range(1) if n == 1 else region[at] for at, n in pairs
        )

    def share(self, share: Box) -> Box:
        """A sample that is broadcast is counted with the first of its copies."""
        own = dict(zip(self.places, self.shape, strict=True))
        is_first = all(span and (own.get(a, 1) > 1 or not span[0]) for a, span in enumerate(share))
        return tuple(span if is_first else span[:0] for span in self.part(share))

    def view(self, block: Block, count: int) -> Block:
        """Of a block that holds ``part``, or else everything."""
        if any(isinstance(at, range) for at in self.places):
            pairs = zip(self.places, block.shape, strict=True)
            block = block[
                (*(slice(None) if isinstance(at, int) else at[0] * (n > 1) for at, n in pairs), ...)
            ]
        return aligned(block, [at for at in self.places if isinstance(at, int)], count)
