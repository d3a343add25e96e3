"""The options that settle what a text table leaves ambiguous."""

from dataclasses import dataclass
from typing import Any, Self

from voxwave.core.choices import DATE_ORDERS, DECIMAL_MARKS, check_choice
from voxwave.core.errors import ParameterError

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TextOptions:
    """The options of a text table. Each is None where the file is to decide."""

    #: A space stands for any run of spaces and tabs.
    delimiter: str | None = None
    decimal: str | None = None
    dates: str | None = None
    #: The line that names the columns, counted from 1; 0 if there is none.
    header: int | None = None
    #: Further marks for a missing value, in lower case.
    missing: tuple[str, ...] = ()
    encoding: str | None = None

    @classmethod
    def parse(
        cls,
        delimiter: Any = None,
        decimal: Any = None,
        dates: Any = None,
        header: Any = None,
        missing: Any = None,
        encoding: str | None = None,
    ) -> Self:
        if delimiter is not None:
            delimiter = _NAMED_DELIMITERS.get(str(delimiter), str(delimiter))
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
                raise ParameterError(f"a delimiter is tab, space or one sign, not {delimiter!r}")
        if decimal is not None:
            decimal = {".": "point", ",": "comma"}.get(str(decimal), decimal)
            check_choice("decimal", decimal, DECIMAL_MARKS)
        if dates is not None:
            check_choice("dates", dates, DATE_ORDERS)
        if header not in (None, "none") and not (str(header).isdecimal() and int(header)):
            raise ParameterError(f"header is a line, counted from 1, or none, not {header!r}")
        line = None
        if header is not None:
            line = 0 if header == "none" else int(header)
        if encoding is not None:
            _check_encoding(encoding)
        return cls(delimiter, decimal, dates, line, _marks(missing), encoding)


def _marks(missing: Any) -> tuple[str, ...]:
    if missing is None:
        return ()
    if isinstance(missing, str) or not hasattr(missing, "__iter__"):
        missing = str(missing).split(",")
    return tuple(str(mark).strip().lower() for mark in missing)


def _check_encoding(name: str) -> None:
    try:
        b"a".decode(name, "replace")
    except (LookupError, TypeError, ValueError):
        raise ParameterError(
            f"{name!r} is no encoding of text; give one such as cp1252, cp1251 or shift_jis"
        ) from None
