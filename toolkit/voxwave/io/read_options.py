"""The options that say how an input is read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from voxwave.core.axes import PerAxis, parse_layout
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, parse_spacing
from voxwave.data.tabulating import Tabulation
from voxwave.io.raw_layout import RawLayout
from voxwave.io.text_options import TextOptions
from voxwave.io.views.cuts import Cut, parse_slice


class CopyTarget(NamedTuple):
    """The output of a copy, which decides whether stored values can stay as they are."""

    #: None if it follows the input's.
    format_name: str | None
    name: str


@dataclass(frozen=True)
class ReadOptions:
    select: str | None = None
    layout: str | None = None
    spacing: PerAxis[Quantity] | None = None
    cuts: PerAxis[Cut] | None = None
    #: False keeps markers and scales as they are stored, as far as ``copied_to`` declares them.
    nodata_as_nan: bool = True
    table: Tabulation = field(default_factory=Tabulation)
    text: TextOptions = field(default_factory=TextOptions)
    index_base: int = 0
    duplicates: str = "sum"
    #: Whether to apply a declared scale. None does, except in a copy that can declare it again.
    unscale: bool | None = None
    #: How to read a file without a header; None lets its content decide.
    raw: RawLayout | None = None
    #: Whether, of several arrays, the only sparse one is meant.
    wants_matrix: bool = False
    #: The output, if the input is only copied there.
    copied_to: CopyTarget | None = None
    #: Whether the file is one of a stack, whose files must all be read in one type.
    is_stacked: bool = False

    @classmethod
    def parse(
        cls,
        select: Any = None,
        layout: Any = None,
        spacing: Any = None,
        cuts: Any = None,
        nodata_as_nan: bool = True,
        first_column: str | None = None,
        columns: Any = None,
        coordinate: Any = None,
        index_base: int = 0,
        duplicates: str = "sum",
        unscale: bool | None = None,
        raw: Any = None,
        offset: Any = None,
        **text: Any,
    ) -> Self:
        if columns is not None:
            columns = columns.split(",") if isinstance(columns, str) else columns
            columns = tuple(map(str, columns if hasattr(columns, "__iter__") else [columns]))
        coordinate = None if coordinate is None else str(coordinate)
        if index_base not in (0, 1):
            raise ParameterError(f"index_base must be 0 or 1, not {index_base!r}")
        return cls(
            None if select is None else str(select),
            None if layout is None else parse_layout(layout),
            None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing),
            None if cuts is None else parse_slice(cuts),
            nodata_as_nan,
            Tabulation(columns, coordinate, first_column or Tabulation.first_column),
            TextOptions.parse(**text),
            int(index_base),
            duplicates,
            None if unscale is None else bool(unscale),
            RawLayout.parse(raw, offset),
        )
