"""How a table lies in its text: its delimiter, its names, and where its rows start."""

from dataclasses import dataclass, field

from voxwave.io.formats.text.records import SPACE, Record
from voxwave.io.formats.text.spelling import is_missing, is_value


@dataclass
class Layout:
    delimiter: str
    width: int
    #: The line at which the rows start, counted from 1.
    first_line: int = 1
    #: One a column; empty where there is no header, or no row of units.
    names: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    #: Whether a space follows each delimiter, which is then no part of the text.
    is_padded: bool = False
    #: Whether some number in the first rows can only be read with a decimal comma.
    has_decimal_commas: bool = False
    #: The columns that hold numbers or dates in the first rows.
    typed: list[int] = field(default_factory=list)
    #: Those that hold settings, and no data.
    aside: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_european(self) -> bool:
        """Whether 1,234 is a decimal."""
        return self.delimiter == ";" or self.has_decimal_commas

    def typed_cells(self, row: Record) -> list[str]:
        return [row.cells[place] for place in self.typed if place < len(row.cells)]

    def is_data(self, row: Record) -> bool:
        cells = self.typed_cells(row)
        if len(row.cells) != self.width:
            has_all = len(cells) == len(self.typed) > 1 and self.delimiter != SPACE
            return all(
                is_value(cell) or is_missing(cell) for cell in (cells if has_all else row.cells)
            )
        if len(row.cells) > 1 and row.cells == ["", *map(str, range(self.width - 1))]:
            return False  # as pandas heads unnamed columns
        if all(map(is_missing, cells)):
            return row.filled > 1 or any(cells)
        words = [not (is_value(cell) or is_missing(cell)) for cell in cells]
        return not words[0] and (is_value(cells[0]) or not any(words))
