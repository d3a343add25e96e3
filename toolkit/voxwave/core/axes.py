"""Axis labels, the choice of axes to act on, and values given per axis."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from voxwave.core.errors import ParameterError, ShapeError

T = TypeVar("T")
#: An axis as the user names it: a lower-case letter, or a position.
AxisKey = str | int

#: The label of an axis whose meaning is not known.
UNLABELLED = "Q"
#: tifffile also uses I, for a plain sequence of pages.
ALL_UNLABELLED = "QI"
_SIGNAL = "ZYX" + ALL_UNLABELLED


def parse_layout(layout: str) -> str:
    labels = str(layout).upper()
    if not all("A" <= label <= "Z" for label in labels):
        raise ParameterError(f"a layout is one letter an axis, as in TZCYX, not {layout!r}")
    if any(labels.count(label) > 1 for label in labels if label not in ALL_UNLABELLED):
        raise ParameterError(f"layout {labels} repeats a letter; use Q for unlabelled axes")
    return labels


def axis_names(labels: str) -> str:
    """Return the labels in lower case; the last unlabelled axes stand in for z, y and x."""
    names = []
    vacant = "XYZ"
    for label in reversed(labels):
        if label in ALL_UNLABELLED:
            label = next((letter for letter in vacant if letter not in labels), label)
        if label in vacant:
            vacant = vacant[vacant.index(label) + 1 :]
        names.append(label.lower())
    return "".join(reversed(names))


def parse_axis(key: Any) -> AxisKey:
    try:
        if not isinstance(key, str):
            return operator.index(key)
        name = key.strip().lower()
        return name if len(name) == 1 and name.isalpha() else int(name)
    except (TypeError, ValueError):
        raise ParameterError(
            f"{key!r} is not an axis; give its letter, as voxwave info shows it, or its number"
        ) from None


def parse_axes(axes: Any) -> tuple[AxisKey, ...] | None:
    """Read "yx", "0,-1", a number or a sequence. None stands for the signal axes."""
    if axes is None:
        return None
    if isinstance(axes, str):
        axes = axes if axes.isalpha() else axes.split(",")
    return tuple(map(parse_axis, axes if isinstance(axes, Iterable) else [axes]))


def find_axes(keys: Iterable[AxisKey], labels: str) -> list[int]:
    """Return the position of each named axis."""
    found: list[int] = []
    for key in keys:
        if isinstance(key, int):
            axis = key % len(labels) if -len(labels) <= key < len(labels) else -1
        else:
            names = axis_names(labels)
            axis = names.find(key) if key in names else labels.find(key.upper())
        if axis < 0:
            others = f"among the {len(labels)} axes" if len(labels) != 1 else "but only"
            raise ShapeError(
                f"there is no axis {key} {others} {labels}; {_axis_remedy(key, labels)}"
            )
        if axis in found:
            raise ParameterError(f"axis {key} is named twice")
        found.append(axis)
    return found


def _axis_remedy(key: AxisKey, labels: str) -> str:
    if key == "c" and "S" in labels:
        return "the colours of this image lie on axis s, so write s in place of c"
    if key == "s" and "C" in labels:
        return "the channels of this image lie on axis c, so write c in place of s"
    if not labels:
        return "it is a single value"
    numbers = f"0 to {len(labels) - 1}" if len(labels) > 1 else "0"
    by_number = f"give an axis by its number, {numbers}"
    if not set(labels) & set(ALL_UNLABELLED):
        by_number = f"give one of those letters, or a number, {numbers}"
    if isinstance(key, int):
        return by_number
    layout = f"it with --layout {key.upper()}" if len(labels) == 1 else "them with --layout"
    return f"{by_number}, or relabel {layout}"


def chosen_axes(keys: tuple[AxisKey, ...] | None, labels: str) -> list[int]:
    """Return the axes to act on, in array order: those named, or else the signal axes."""
    if keys is not None:
        return sorted(find_axes(keys, labels))
    # Where there is no image, as in a table or a sound, time is the signal.
    kinds = _SIGNAL if set(labels) & set(_SIGNAL) else "T"
    signal = [axis for axis, label in enumerate(labels) if label in kinds]
    if labels and not signal:
        raise ShapeError(f"none of the axes {labels} is a signal axis; choose some with --axes")
    return signal


@dataclass(frozen=True)
class PerAxis(Generic[T]):
    """One value for all axes, a list in array order, or values for named axes."""

    name: str
    values: tuple[T, ...]
    keys: tuple[AxisKey, ...] | None = None

    @classmethod
    def parse(cls, name: str, given: Any, parse_value: Callable[[Any], T]) -> Self:
        """Read 2, "1,2,2", "z=1,y=2", a sequence or a mapping."""
        if isinstance(given, str):
            given = given.split(",")
            if any("=" in item for item in given):
                if not all("=" in item for item in given):
                    raise ParameterError(f"{name} must name every axis or none: {','.join(given)}")
                pairs = [item.split("=", 1) for item in given]
                return cls.named(name, pairs, parse_value)
        if isinstance(given, Mapping):
            return cls.named(name, list(given.items()), parse_value)
        if hasattr(given, "tolist"):
            given = given.tolist()
        is_list = isinstance(given, Iterable) and not hasattr(given, "unit")
        return cls(name, tuple(map(parse_value, given if is_list else [given])))

    @classmethod
    def named(cls, name: str, pairs: list[Any], parse_value: Callable[[Any], T]) -> Self:
        keys = tuple(parse_axis(key) for key, _ in pairs)
        if len(set(keys)) < len(keys):
            raise ParameterError(f"{name} names an axis twice")
        return cls(name, tuple(parse_value(value) for _, value in pairs), keys)

    @property
    def is_for_all(self) -> bool:
        """Whether it is one value that names no axis."""
        return self.keys is None and len(self.values) == 1

    def assign(self, labels: str, axes: tuple[AxisKey, ...] | None = None) -> dict[int, T]:
        """Return the value of each axis that gets one, in array order."""
        if self.keys is not None:
            targets = find_axes(self.keys, labels)
            if axes is not None and not set(targets) <= set(chosen_axes(axes, labels)):
                raise ParameterError(f"{self.name} names an axis that --axes leaves out")
        elif axes is None and len(self.values) == len(labels) > 1:
            targets = list(range(len(labels)))
        else:
            targets = chosen_axes(axes, labels)
            if len(self.values) == 1:
                return dict.fromkeys(targets, self.values[0])
            if len(self.values) != len(targets):
                names = ", ".join(axis_names(labels)[axis] for axis in targets)
                raise ShapeError(
                    f"{self.name} has {len(self.values)} values for {len(targets)} axes "
                    f"({names}); give one value, or one an axis"
                )
        return dict(sorted(zip(targets, self.values, strict=True), key=operator.itemgetter(0)))
