"""Steps that parse their own options, as a command or a function gives them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, partial
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args

from voxwave.core.axes import AxisKey, PerAxis, parse_axes
from voxwave.core.choices import check_choice, precision_name
from voxwave.core.step import Step
from voxwave.core.units import Quantity, parse_real, parse_width

#: It takes an option's name, for messages, and its value. It must accept its own result too,
#: since ``dataclasses.replace`` parses every field again.
Parser = Callable[[str, Any], Any]


@dataclass(frozen=True, kw_only=True)
class StepWithOptions(Step):
    """A step whose fields have the names of its options.

    A field of type ``Annotated[T, parser]`` holds what the parser makes of the given value. With
    ``| None`` after that, None is left as it is. Any other field is kept as given.
    """

    def __post_init__(self) -> None:
        for name, parse, is_optional in _parsed_fields(type(self)):
            given = getattr(self, name)
            if given is not None or not is_optional:
                object.__setattr__(self, name, parse(name.replace("_", "-"), given))
        self.check()

    def check(self) -> None:
        """Raise a ``ParameterError`` if the parsed options do not go together."""


class _ParsedField(NamedTuple):
    name: str
    parse: Parser
    is_optional: bool


@cache
def _parsed_fields(kind: type[StepWithOptions]) -> list[_ParsedField]:
    found = []
    for field in fields(kind):
        is_optional = NoneType in get_args(field.type)
        declared = get_args(field.type)[0] if is_optional else field.type
        for parse in getattr(declared, "__metadata__", ()):
            found.append(_ParsedField(field.name, parse, is_optional))
    return found


def one_of(choices: tuple[str, ...]) -> Parser:
    """Return a parser that takes only these words."""

    def parse(name: str, given: Any) -> Any:
        check_choice(name, given, choices)
        return given

    return parse


def per_axis(parse_value: Parser) -> Parser:
    """Return a parser of one value for all axes, a list of values, or values for named axes."""

    def parse(name: str, given: Any) -> PerAxis[Any]:
        if isinstance(given, PerAxis):
            return given
        return PerAxis.parse(name, given, partial(parse_value, name))

    return parse


Flag = Annotated[bool, lambda _, given: bool(given)]
Real = Annotated[float, parse_real]
#: Each is in samples or has a unit, and is not negative.
Widths = Annotated[PerAxis[Quantity], per_axis(parse_width)]
AxisKeys = Annotated[tuple[AxisKey, ...], lambda _, given: parse_axes(given)]
Precision = Annotated[str, lambda _, given: precision_name(given)]
