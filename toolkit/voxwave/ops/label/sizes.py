"""The size of an object, as a number of samples or as an area or a volume such as 20um2."""

import math
import re
import unicodedata
from typing import Any, NamedTuple

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, canonical_unit, whole_number
from voxwave.ops.label.components import ANY_SIZE
from voxwave.ops.shared.distance.step import distance_unit, sample_steps

_SIZE = re.compile(
    r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d]*)(?:\^|\*\*)?([1-9]?)", re.IGNORECASE
)


class Size(NamedTuple):
    value: float
    #: Empty for samples.
    unit: str = ""
    power: int = 1

    def __str__(self) -> str:
        return f"{self.value:g}{self.unit}{self.power if self.power > 1 else ''}"

    def in_samples(self, name: str, source: Description, axes: tuple[int, ...]) -> float:
        """``axes`` are those along which an object extends."""
        if not self.unit:
            return self.value
        unit = distance_unit(source, axes) if axes else ""
        if not unit:
            raise ParameterError(
                f"{name} is {self}, but the spacing of the input is unknown; give --spacing, or "
                "a number of samples"
            )
        if self.power != len(axes):
            letters = "".join(source.names[axis] for axis in axes)
            planes = f", or label planes with --axes {letters[1:]}" if len(axes) == 3 else ""
            raise ParameterError(
                f"{name} is {self}, but the objects extend along {letters}; give it as in "
                f"{self._replace(power=len(axes))}{planes if self.power == 2 else ''}"
            )
        steps = (Quantity(step, unit).to(self.unit) for step in sample_steps(source, axes))
        # An object of just this size counts as it, whatever binary fractions make of the spacing.
        return float(f"{self.value / math.prod(steps):.7g}")


def parse_size(name: str, given: Any) -> Size:
    if isinstance(given, Size):
        return given
    # This spells the ² and ³ as digits.
    text = unicodedata.normalize("NFKC", given).strip() if isinstance(given, str) else ""
    if (match := _SIZE.fullmatch(text)) and (match[2] or not match[3]):
        if unit := canonical_unit(match[2]):
            return Size(float(match[1]), unit, int(match[3] or 1))
        if match[2].lower() in ("", "px"):
            given = match[1]
    if (samples := whole_number(given, 0, ANY_SIZE)) is None:
        raise ParameterError(
            f"{name} must be a whole number of samples from 0, or a size such as 20um2 or 100um3"
        )
    return Size(samples)
