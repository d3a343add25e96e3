"""The types of the arguments that many public functions take."""

from collections.abc import Mapping, Sequence

from voxwave.core.units import Quantity

Length = float | str | Quantity
Lengths = Length | Sequence[Length] | Mapping[str, Length]
Axes = int | str | Sequence[int | str]
