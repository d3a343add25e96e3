"""The options that say how an output is written."""

from dataclasses import dataclass
from typing import Any, Self

from voxwave.core.axes import PerAxis
from voxwave.core.choices import COMPRESSIONS, DIALECTS, DOWNSAMPLINGS, ORDERS, check_choice
from voxwave.core.errors import ParameterError
from voxwave.core.units import whole_number


@dataclass(frozen=True)
class WriteOptions:
    compress: str = "none"
    #: The memory order of an NPY file.
    order: str = "C"
    chunks: PerAxis[int] | None = None
    #: Of a pyramid; 0 for as many as it needs.
    levels: int = 1
    downsample: str | None = None
    #: Of a TIFF; None leaves it to the data.
    dialect: str | None = None

    @classmethod
    def parse(
        cls,
        compress: str,
        order: str = "C",
        chunks: Any = None,
        levels: Any = 1,
        downsample: str | None = None,
        dialect: str | None = None,
    ) -> Self:
        check_choice("compress", compress, COMPRESSIONS)
        check_choice("order", order, ORDERS)
        lengths = None if chunks is None else PerAxis.parse("chunks", chunks, _chunk_length)
        if (count := 0 if levels == "auto" else whole_number(levels, 1, 64)) is None:
            raise ParameterError(
                f"levels must be auto, or a whole number from 1 to 64; not {levels}"
            )
        if downsample is not None:
            check_choice("downsample", downsample, DOWNSAMPLINGS)
        if dialect is not None:
            check_choice("dialect", dialect, DIALECTS)
        return cls(compress, order, lengths, count, downsample, dialect)


def _chunk_length(given: Any) -> int:
    if (number := whole_number(given, 1, 2**62)) is None:
        raise ParameterError(f"chunks must be whole numbers from 1, as in 64,128,128, not {given}")
    return number
