"""The compare step: its conditions, and the shape and metadata of their result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.choices import BROADCASTS, RELATIONS, check_choice
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import ComplexOrderError, DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import HeldArray, Operand
from voxwave.core.regions import Shape
from voxwave.core.step import Pairing
from voxwave.ops.compare.bound import BoundCompare, Compared, Condition
from voxwave.ops.shared.options import Flag, StepWithOptions, one_of
from voxwave.ops.shared.relations.outcomes import OUTCOMES

_CODES = np.dtype(np.uint32)


#: Each is a relation with a number, a string or an ``Operand``.
Conditions = tuple[tuple[str, Any], ...]


def _conditions(_: str, given: Iterable[tuple[str, Any]]) -> Conditions:
    conditions = tuple(given)
    if not conditions:
        raise ParameterError("give at least one of " + ", ".join(f"--{r}" for r in RELATIONS))
    for relation, _value in conditions:
        check_choice("the relation", relation, RELATIONS)
    return conditions


@dataclass(frozen=True, kw_only=True)
class Compare(StepWithOptions):
    conditions: Annotated[Conditions, _conditions]
    broadcast: Annotated[str, one_of(BROADCASTS)]
    chars: Flag
    #: Counting takes as long as comparing, which only reading a file can hide.
    warns_of_nan: bool = False

    @cached_property
    def _held_conditions(self) -> Conditions:
        """These are the conditions with each string as an operand."""
        return tuple((relation, self._held(value)) for relation, value in self.conditions)

    def _held(self, value: Any) -> Any:
        if not isinstance(value, str | bytes):
            return value
        return HeldArray(np.empty(0, _CODES) if self.chars and not value else np.array(value))

    @property
    def operands(self) -> list[Operand]:
        return [value for _, value in self._held_conditions if isinstance(value, Operand)]

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL

    def bind(self, source: Description, *others: Description) -> BoundCompare:
        are_tables = bool(others) and all(one.metadata.table for one in (source, *others))
        if are_tables and self.broadcast != "matlab":  # rows go with rows, also for one series
            return replace(self, broadcast="matlab").bind(source, *others)
        own = self._side(source)
        shape = own.shape
        conditions = []
        sides = map(self._side, others)
        for relation, value in self._held_conditions:
            side = next(sides) if isinstance(value, Operand) else None
            is_complex = np.iscomplexobj(value) if side is None else side.dtype.kind == "c"
            other = side.dtype if side else np.dtype(complex if is_complex else float)
            _check_types(own.dtype, relation, other, source)
            if side:
                shape = self._joined(shape, side.shape)
            conditions.append(Condition(OUTCOMES[relation], value, side))
        for operand in others:
            self._require_paired(source, operand)
        output = self._describe(source, own.shape, shape)
        aligns_first_axes = self.broadcast == "matlab"
        return BoundCompare(
            source, output, own, tuple(conditions), aligns_first_axes, self.warns_of_nan
        )

    def _require_paired(self, source: Description, other: Description) -> None:
        first = 0 if self.broadcast == "matlab" else len(source.shape) - len(other.shape)
        places = range(first, first + len(other.shape))
        for place, letter, length in zip(places, other.axes, other.shape, strict=True):
            is_known = letter in source.axes and letter not in ALL_UNLABELLED and length > 1
            if is_known and source.axes.index(letter) != place:
                raise ShapeError(
                    f"compare pairs axes by their order, but the input has {source.axes} and the "
                    f"other {other.axes}; calc --expr 'x <= v' --with v=FILE pairs them by label"
                )
        require_same_grid(source, other, places, "the other")

    def _side(self, description: Description) -> Compared:
        dtype = description.dtype
        if self.chars and dtype.kind in "US":
            length = dtype.itemsize // (4 if dtype.kind == "U" else 1)
            return Compared((*description.shape, length), _CODES, is_spelled_out=True)
        return Compared(description.shape, dtype)

    def _padded(self, values: Any, filler: Any, length: int) -> Any:
        padding = filler * (length - len(values))
        return values + padding if self.broadcast == "matlab" else padding + values

    def _joined(self, first: Shape, second: Shape) -> Shape:
        length = max(len(first), len(second))
        pairs = list(zip(*(self._padded(s, (1,), length) for s in (first, second)), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            side, other = ("first", "numpy") if self.broadcast == "matlab" else ("last", "matlab")
            raise ShapeError(
                f"shapes {first} and {second} do not broadcast from their {side} axes; "
                f"--broadcast {other} aligns them at the other end"
            )
        return tuple(b if a == 1 else a for a, b in pairs)

    def _describe(self, source: Description, own: Shape, shape: Shape) -> Description:
        spelled = len(own) - len(source.shape)
        dimensions = self._padded(source.dimensions + (Axis(),) * spelled, (Axis(),), len(shape))
        axes = "".join(one.letter for one in dimensions)
        before = self._padded(own, (1,), len(shape))
        # One sample says nothing of where the many lie that it is repeated for.
        dimensions = tuple(
            one if old == new else one.with_coordinate(Grid.of(one.spacing))
            for one, old, new in zip(dimensions, before, shape, strict=True)
        )
        grown = {label for label, a, b in zip(axes, before, shape, strict=True) if a != b}
        metadata = replace(source.metadata, nodata=None, encoding=None, utc_offset=None)
        # With one series, a table has no axis for its name to belong to.
        if "C" in grown or (metadata.table and shape[1:] != source.shape[1:]):
            metadata = metadata.without_channels()
        if len(shape) > 2 or axes[:1] != source.axes[:1] or shape[:1] != source.shape[:1]:
            metadata = replace(metadata, table=None)
        # 1 is true, and should look bright even where the input had white at 0.
        if "S" in grown or metadata.photometric == 0:
            metadata = metadata.without_colours()
        return Description(shape, np.dtype(bool), dimensions, metadata)


def _check_types(own: DType, relation: str, other: DType, source: Description) -> None:
    for dtype in own, other:
        if dtype.kind not in "biufcUSO":
            raise DTypeError(f"compare takes numbers or strings, not {dtype}")
    if (own.kind in "USO") != (other.kind in "USO"):
        if source.metadata.table and source.metadata.table.text:
            remedy = "choose a column of text with --columns"
        elif own.kind in "USO":
            remedy = "give a string with --text, or compare the characters' codes with --chars"
        else:
            remedy = "--chars compares the characters' codes"
        raise DTypeError(f"strings cannot be compared with numbers; {remedy}")
    if "c" in (own.kind, other.kind) and relation not in ("eq", "ne"):
        raise ComplexOrderError(
            f"complex values have no order, so --{relation} does not apply; use --eq or --ne"
        )
