"""Lining up arrays for work value by value: by axis label where they have labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from voxwave.core.axes import ALL_UNLABELLED, axis_names
from voxwave.core.blocks import Block
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ShapeError
from voxwave.core.keys import keys_of
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.pairing import Order, channels_like, mismatch, order_like
from voxwave.core.regions import Box, Shape
from voxwave.core.spectra import Spectrum
from voxwave.core.step import Pairing


class Broadcast(NamedTuple):
    #: With the type of the first array.
    result: Description
    #: For each array, the axis of the result that each of its own lies on.
    places: list[tuple[int, ...]]
    #: Warnings, by topic.
    warnings: dict[str, str]


def broadcast(named: Sequence[tuple[str, Description]]) -> Broadcast:
    """Line up arrays. The names are for messages; in metadata, the earlier array counts."""
    first, result = named[0]
    warnings = {}
    places = [tuple(range(len(result.shape)))]
    for name, other in named[1:]:
        labels, ours, theirs = _lined_up(result.axes, other.axes)
        shape = [1] * len(labels)
        dimensions = [Axis(letter) for letter in labels]
        is_set = [False] * len(labels)
        for one, axes in (result, ours), (other, theirs):
            for axis, length, own in zip(axes, one.shape, one.dimensions, strict=True):
                if 1 not in (length, shape[axis]) and length != shape[axis]:
                    raise ShapeError(
                        f"{name}, of shape {other.shape} and axes {other.axes}, does not fit "
                        f"{first}, of shape {result.shape} and axes {result.axes}"
                    )
                known = dimensions[axis]
                if length == shape[axis] > 1 and (what := mismatch(known, own, length)):
                    raise _other_grid(first, result, name, other, axis_names(labels)[axis], what)
                # One sample says nothing of where the many lie that it is repeated for.
                is_repeated = length != shape[axis] and is_set[axis]
                if (length != 1) if is_repeated else known.coordinate is None:
                    coordinate = own.coordinate or (Grid.of(known.spacing) if is_repeated else None)
                    dimensions[axis] = Axis(known.letter, coordinate, known.name or own.name)
                shape[axis] = shape[axis] if length == 1 else length
                is_set[axis] = True
        joined = Description(tuple(shape), result.dtype, tuple(dimensions))
        if len(labels) > max(len(ours), len(theirs)):
            only_ours = {shape[axis] for axis in set(ours) - set(theirs)}
            if only_ours & {shape[axis] for axis in set(theirs) - set(ours)} - {1}:
                raise ShapeError(
                    f"{first} has axes {result.axes} and {name} has {other.axes}, of the same "
                    "lengths; if they mean the same axes, relabel the input with --layout, and if "
                    "not, take one index at a time with --slice"
                )
            warnings["labels"] = (
                f"{first} has axes {result.axes} and {name} has {other.axes}, so the result has "
                f"{labels}"
            )
        result = replace(joined, metadata=_metadata(joined, (result, ours), (other, theirs)))
        places = [*(tuple(ours[axis] for axis in one) for one in places), theirs]
    return Broadcast(result, places, warnings)


def aligned(block: Block, places: Sequence[int], count: int) -> Block:
    """Return a view with the result's ``count`` axes."""
    if tuple(places) == tuple(range(count)):
        return block
    ordered = block.transpose(sorted(range(block.ndim), key=places.__getitem__))
    return ordered[tuple(slice(None) if axis in places else None for axis in range(count))]


def with_type(frame: Description, dtype: DType) -> Description:
    """Describe values that are worked out from those that ``frame`` describes."""
    metadata = frame.metadata.in_other_units().as_computed(dtype)
    if dtype.kind == "b" and frame.dtype != dtype:
        # 1 is true, and should look bright even where the input had white at 0.
        metadata = metadata.without_colours() if metadata.photometric == 0 else metadata
        metadata = replace(metadata, nodata=None, encoding=None)
    return replace(frame, dtype=dtype, metadata=metadata)


def places_in(ours: Description, theirs: Description) -> list[int | None]:
    """Return our axis that each axis of another array is paired with, if any."""
    _, own, other = _lined_up(ours.axes, theirs.axes)
    return [own.index(place) if place in own else None for place in other]


def order_for(ours: Description, theirs: Description, pairing: Pairing) -> Order:
    """Return the reordering that pairs another array's samples with ours."""
    if pairing is Pairing.NONE or (pairing is Pairing.KEYS and keys_of(ours) and keys_of(theirs)):
        return {}
    order = order_like(ours, theirs, places_in(ours, theirs))
    return order if pairing is Pairing.GRIDS else order | channels_like(ours, theirs)


def require_same_grid(
    ours: Description, theirs: Description, places: Sequence[int], name: str
) -> None:
    """Refuse an array on another grid. ``places`` has our axis for each of the other's."""
    for place, other, length in zip(places, theirs.dimensions, theirs.shape, strict=True):
        is_paired = 0 <= place < len(ours.shape) and length == ours.shape[place] > 1
        if is_paired and (what := mismatch(ours.dimensions[place], other, length)):
            raise _other_grid("the input", ours, name, theirs, ours.names[place], what)


def _other_grid(
    first: str, ours: Description, name: str, theirs: Description, axis: str, what: str
) -> ShapeError:
    steps = {key: step for key, step in theirs.named_spacing.items() if key in ours.names}
    spacing = ",".join(f"{letter}={step}" for letter, step in steps.items())
    as_they_are = f", or pair them as they are with --spacing {spacing}" if axis in steps else ""
    remedy = "reproject one" if what.startswith("systems") else "resample one with interp --like"
    return ShapeError(
        f"{first} and {name} lie on grids that differ: along {axis} they have other {what}; "
        f"{remedy}{as_they_are}"
    )


def _lined_up(first: str, second: str) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    """Return the labels of the result, and where the axes of each array lie among them."""

    def is_labelled(labels: str) -> bool:
        return not set(labels) & set(ALL_UNLABELLED)

    def within(labels: str, own: str) -> tuple[int, ...]:
        return tuple(range(len(own)) if own == labels else map(labels.index, own))

    for few, all_of in (second, first), (first, second):
        if is_labelled(few) and set(few) <= set(all_of):
            return all_of, within(all_of, first), within(all_of, second)
    if is_labelled(first + second):
        labels = list(first)
        at = len(first)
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


def _metadata(result: Description, *parts: tuple[Description, tuple[int, ...]]) -> Metadata:
    """Take each kind of metadata from the first array that spans the axes that it is about."""

    def spanning(names: str) -> list[Metadata]:
        wanted = [axis for axis, name in enumerate(result.names) if name in names]
        return [
            one.metadata
            for one, places in parts
            if all(a in places and one.shape[places.index(a)] == result.shape[a] for a in wanted)
        ] or [Metadata()]

    own = parts[0][0].metadata
    channels = spanning("c")[0]
    colours = spanning("s")[0]
    spectra = _spectra(result, *parts)
    tables = (one.table for one in spanning("t") if one.table and result.axes in ("T", "TC"))
    return replace(
        own,
        channel_names=channels.channel_names,
        channel_luts=channels.channel_luts,
        speakers=channels.speakers,
        kind=Kind.SPECTRUM if spectra else own.kind,
        spectrum=spectra[0] if spectra else None,
        photometric=colours.photometric,
        extra_samples=colours.extra_samples,
        table=next(tables, None) if own.table or not own.encoding else None,
        nodata=next(
            (one.metadata.nodata for one, _ in parts if one.metadata.nodata is not None), None
        ),
    )


def _spectra(result: Description, *parts: tuple[Description, tuple[int, ...]]) -> list[Spectrum]:
    """Return the records of the arrays that are spectra, those of complex values first."""
    made = [
        one.metadata.spectrum.moved(places, len(result.shape))
        for one, places in sorted(parts, key=lambda part: part[0].dtype.kind != "c")
        if one.metadata.spectrum
    ]
    # A sum over frequencies, such as a spectrum's maximum, is only a number.
    made.sort(key=lambda one: not one.fits(result.shape))
    if len(made) > 1:
        made[0].require_like(made[1])
    return made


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
        """Return a view of a block that holds ``part``, or else everything."""
        if any(isinstance(at, range) for at in self.places):
            pairs = zip(self.places, block.shape, strict=True)
            block = block[
                (*(slice(None) if isinstance(at, int) else at[0] * (n > 1) for at, n in pairs), ...)
            ]
        return aligned(block, [at for at in self.places if isinstance(at, int)], count)
