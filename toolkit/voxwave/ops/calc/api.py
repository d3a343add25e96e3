"""The public calc function."""

from collections.abc import Mapping
from typing import Any

from voxwave.ops.calc.step import Calc
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Lengths


def calc(
    x: Any,
    expr: str,
    *,
    with_: Mapping[str, Any] | None = None,
    nan: str | None = None,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
    **arrays: Any,
) -> Any:
    """Work out an expression value by value, as in ``calc(x, "x - dark", dark=dark)``.

    Args:
        x: A NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        expr: As for ``voxwave calc --expr``. It is never run as Python.
        arrays: The other arrays, by their names in ``expr``.
        with_: The same as a mapping, which may hold any name.
        nan: propagate; or ignore, which leaves NaN and Inf out of statistics.

    The other arguments are those of ``smooth``.
    """
    named = []
    blocks: list[Any] = []
    for name, given in {**(with_ or {}), **arrays}.items():
        stand_in, block = argument(len(blocks) + 1, given)
        named.append((name, stand_in))
        blocks.append(block)
    return call(Calc, x, locals() | {"arrays": tuple(named)}, blocks)
