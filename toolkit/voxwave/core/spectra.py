"""How a spectrum was made, which is all that its inverse needs to know."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from voxwave.core.coordinates import Axis
from voxwave.core.errors import ShapeError


class Frames(NamedTuple):
    """Of a spectrogram, in samples. The frames lie on the axis before that of their bins."""

    frame: int
    hop: int
    window: str


class Transformed(NamedTuple):
    """An axis of frequencies."""

    #: It is counted from the end, as -1, so that it still holds in a stack of spectra.
    place: int
    #: Of the transform, which may have padded or cropped the signal.
    length: int
    is_halved: bool
    is_shifted: bool
    norm: str
    #: The axis that it was in the signal.
    signal: Axis
    frames: Frames | None = None

    @property
    def bins(self) -> int:
        return self.length // 2 + 1 if self.is_halved else self.length


@dataclass(frozen=True)
class Spectrum:
    axes: tuple[Transformed, ...]
    #: Whether complex values are a last axis of 2.
    has_pairs: bool = False
    #: Whether the signal was a table.
    is_of_table: bool = False
    #: False once bins have been left out or moved, so that no inverse can be right.
    is_whole: bool = True

    def fits(self, shape: Sequence[int]) -> bool:
        """Return whether an array of this shape has all its bins."""
        if not self.is_whole or (self.has_pairs and tuple(shape[-1:]) != (2,)):
            return False
        return all(
            bool(one.frames) - one.place <= len(shape) and shape[one.place] == one.bins
            for one in self.axes
        )

    def broken(self) -> Self:
        return replace(self, is_whole=False)

    def with_pairs(self, has_pairs: bool) -> Self:
        """Return it for the array that has gained or lost that last axis."""
        move = self.has_pairs - has_pairs
        axes = tuple(one._replace(place=one.place + move) for one in self.axes)
        return replace(self, axes=axes, has_pairs=has_pairs)

    def moved(self, places: Sequence[int | None], count: int) -> Self:
        """Return it for an array of ``count`` axes. ``places`` says where each old one went."""
        if not self.is_whole or (self.has_pairs and list(places[-1:]) != [count - 1]):
            return self.broken()
        axes = []
        for one in self.axes:
            new = places[one.place] if bool(one.frames) - one.place <= len(places) else None
            if new is None or (one.frames and places[one.place - 1] not in (new - 1, None)):
                return self.broken()
            has_frames = one.frames and places[one.place - 1] is not None
            axes.append(one._replace(place=new - count, frames=one.frames if has_frames else None))
        return replace(self, axes=tuple(axes))

    def cut(self, shape: Sequence[int], spans: Sequence[range], dropped: Collection[int]) -> Self:
        """Return it for a part of the array. Frames may be left out, but no bins."""
        if not self.fits(shape) or (self.has_pairs and spans[-1] != range(2)):
            return self.broken()
        axes = []
        for one in self.axes:
            if spans[one.place] != range(one.bins):
                return self.broken()
            if frames := one.frames:
                span = spans[one.place - 1]
                if span.step < 0 or not span:
                    return self.broken()
                samples = range(span[0] * frames.hop, span[-1] * frames.hop + frames.frame)
                frames = frames._replace(hop=frames.hop * span.step)
                one = one._replace(signal=one.signal.cut(samples), frames=frames)
            axes.append(one)
        kept = [axis for axis in range(len(shape)) if axis not in dropped]
        places = [kept.index(axis) if axis in kept else None for axis in range(len(shape))]
        return replace(self, axes=tuple(axes)).moved(places, len(kept))

    def require_like(self, other: Self) -> None:
        """Refuse a spectrum whose bins stand for other frequencies, or are on another scale."""
        ours, theirs = ({one.place: one for one in each.axes} for each in (self, other))
        for place in ours.keys() & theirs.keys() if self.is_whole and other.is_whole else ():
            first = ours[place]
            second = theirs[place]
            for option, is_same in (
                ("--real", first.is_halved == second.is_halved),
                ("--shift", first.is_shifted == second.is_shifted),
                ("--norm", _forward(first.norm) == _forward(second.norm)),
                ("-n", first.length == second.length),
                ("--spacing", _is_same_step(first.signal, second.signal)),
            ):
                if not is_same:
                    raise ShapeError(
                        f"the spectra were not made with the same {option}, so their bins do not "
                        "match; make them alike"
                    )
            if first.signal.direction != second.signal.direction:
                raise ShapeError(
                    "the signals of the spectra run opposite ways; first put one on the other's "
                    "grid with interp --like"
                )


def _forward(norm: str) -> str:
    """Neither of these two scales the forward transform."""
    return "backward" if norm == "none" else norm


def _is_same_step(first: Axis, second: Axis) -> bool:
    ours = first.spacing
    theirs = second.spacing
    if not ours or not theirs:
        return True
    return ours.measures == theirs.measures and abs(theirs.to(ours.unit) / ours.value - 1) <= 1e-4
