"""What ``--raw`` and ``--offset`` say of a file without a header."""

import math
import re
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError, ParameterError
from voxwave.core.limits import MOST_ELEMENTS
from voxwave.core.regions import Shape, format_shape
from voxwave.core.units import parse_bytes, whole_number


class RawLayout(NamedTuple):
    stored: DType
    #: One length may be -1, for as many as there are.
    shape: Shape
    offset: int

    @classmethod
    def parse(cls, raw: Any, offset: Any) -> Self | None:
        """Read "int16,-1,16", or such a sequence."""
        if raw is None:
            if offset is not None:
                raise ParameterError(
                    "--offset says where the samples of --raw start; give that too"
                )
            return None
        name, *lengths = raw.split(",") if isinstance(raw, str) else raw
        shape = [whole_number(length, -1, MOST_ELEMENTS) or 0 for length in lengths] or [-1]
        if 0 in shape or shape.count(-1) > 1:
            raise ParameterError(
                "--raw takes a type and lengths, of which one may be -1, as in int16,-1,16; "
                f"not {raw!r}"
            )
        start = whole_number(offset or 0, 0, 2**62)
        return cls(
            _stored_type(name), tuple(shape), parse_bytes(str(offset)) if start is None else start
        )

    def shape_within(self, size: int) -> Shape:
        room = size - self.offset
        unit = -math.prod(self.shape) * self.stored.itemsize
        if room < 0:
            raise FormatError(f"--offset {self.offset} lies beyond its {size} bytes")
        if -1 not in self.shape and room != -unit:
            problem = f"{format_shape(self.shape)} {self.stored.name} take {-unit}"
        elif room % abs(unit) or not room:
            problem = f"that is {room // unit} times {unit} bytes, with {room % unit} left over"
        else:
            return tuple(room // unit if length < 0 else length for length in self.shape)
        raise FormatError(
            f"it holds {room} bytes of samples, but {problem}; check --raw and --offset"
        )


def _stored_type(given: Any) -> DType:
    """Return the type, little-endian unless it is spelled as >int16 or int16be."""
    name = given
    order: Literal["<", ">", "|"] = "|"  # which leaves the order as it is
    spelled = given.strip().lower() if isinstance(given, str) else ""
    if match := re.fullmatch(r"([<>]?)(\w+?)([lb]e)?", spelled):
        # A bare "int" or "float" would be 8 bytes wide, which is rarely what is meant.
        name = match[2] if re.search(r"\d|bool", match[2]) else "O"
        order = ">" if match[1] == ">" or match[3] == "be" else "<"
    try:
        dtype: DType = np.dtype(name)
    except (TypeError, ValueError):
        dtype = np.dtype("O")
    if dtype.kind not in "biufc":
        raise ParameterError(
            f"--raw starts with a type such as int16, float32 or >uint16, not {given!r}"
        )
    return dtype.newbyteorder(order)
