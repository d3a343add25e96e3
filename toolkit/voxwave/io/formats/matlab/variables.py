"""The arrays that a MATLAB variable holds, each under the expression that gives it in MATLAB."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from voxwave.core.csr import Csr, checked_csr, checked_shape
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Shape
from voxwave.io.contract import Source

#: NumPy's type for each of MATLAB's classes of numbers.
TYPES = {"double": "f8", "single": "f4", "logical": "?"}
TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
# Objects of these classes may be the file's data, so no array beside them is taken for it.
_CLASSES_OF_DATA = (
    *("table", "timetable", "timeseries", "tscollection", "dataset"),
    *("containers.Map", "dictionary", "gpuArray"),
)


class Variable(NamedTuple):
    """Something that ``--select`` can name."""

    #: It is None for what cannot be read, whose ``load`` raises the reason.
    shape: Shape | None
    #: MATLAB's class, or "sparse".
    kind: str
    load: Callable[[], HostArray | Csr | Source]


class Container(NamedTuple):
    """A cell array, a struct or a struct array."""

    shape: Shape
    #: The elements of each field, in MATLAB's order. A cell array has one field, without a name.
    fields: Mapping[str, Sequence["Member"]]


#: None stands for what is passed over, such as text and functions.
Member: TypeAlias = Variable | Container | None


def arrays_in(name: str, member: Member) -> Iterator[tuple[str, Variable]]:
    """Yield the arrays at any depth, by names such as ``runs(2).traces{1}``."""
    if isinstance(member, Variable):
        yield name, member
    elif isinstance(member, Container):
        for field, elements in member.fields.items():
            if gathered := _gathered(elements, member.shape):
                yield f"{name}.{field}" if field else name, gathered
                continue
            for number, element in enumerate(elements, 1):
                yield from arrays_in(_element_name(name, field, number, len(elements)), element)


def _element_name(name: str, field: str, number: int, count: int) -> str:
    if not field:
        return f"{name}{{{number}}}"
    return f"{name}.{field}" if count == 1 else f"{name}({number}).{field}"


def _gathered(elements: Sequence[Member], shape: Shape) -> Variable | None:
    """Return elements that are all single numbers of one class as one array."""
    numbers = [one for one in elements if isinstance(one, Variable) and one.shape == (1, 1)]
    if len(elements) < 2 or len(numbers) < len(elements):
        return None
    kind = numbers[0].kind
    if kind not in TYPES or any(one.kind != kind for one in numbers):
        return None
    return Variable(shape, kind, lambda: np.reshape(list(map(_number, numbers)), shape, order="F"))


def _number(variable: Variable) -> Any:
    loaded = variable.load()
    return loaded.load() if isinstance(loaded, Source) else loaded


def unreadable_object(class_name: str) -> Variable | None:
    """Return a variable that explains itself, if objects of that class hold data."""
    if class_name not in _CLASSES_OF_DATA:
        return None
    return Variable(None, f"{class_name}, which cannot be read", partial(_refuse, class_name))


def _refuse(class_name: str) -> Source:
    raise FormatError(
        f"only MATLAB can read its {class_name}; there, save the values as a plain array, "
        "or as CSV with writetable"
    )


def may_be_the_data(variable: Variable) -> bool:
    """Whether it is more than a single number, such as a sample rate."""
    return variable.shape is None or math.prod(variable.shape) > 1


def matrix_of_columns(offsets: Any, rows: Any, values: Any, shape: Shape) -> Csr:
    """Return a sparse matrix, which MATLAB stores by columns."""
    values = values if values.dtype.kind in "fc" else values.astype(np.float64)
    return checked_csr(offsets, rows, values, checked_shape(list(shape)[::-1]), 0).transposed()
