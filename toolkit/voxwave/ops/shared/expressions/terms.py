"""An expression with a type for each of its parts, as both devices run it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from voxwave.core.dtypes import DType


class Term(NamedTuple):
    #: One of ``FUNCTIONS``; or array, number, cast or relate.
    function: str
    dtype: DType
    arguments: tuple["Term", ...] = ()
    #: Which array it is, a number's value, or the outcomes that satisfy a relation.
    value: Any = None

    def parts(self) -> Iterator["Term"]:
        yield self
        for argument in self.arguments:
            yield from argument.parts()
