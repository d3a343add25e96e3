"""The public interp function."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.blocks import on_gpu, to_host
from voxwave.core.calendars import is_iso_date
from voxwave.core.columns import Column
from voxwave.core.errors import DTypeError
from voxwave.data.array import Array
from voxwave.data.table import Table
from voxwave.ops.interp.places import Points
from voxwave.ops.interp.resident import NeedsValues, Resident, are_resident
from voxwave.ops.interp.step import Interp
from voxwave.ops.shared.arrays import as_exact_block, as_plain
from voxwave.ops.shared.calling import argument, call


def interp(
    x: Any,
    y: Any,
    xq: Any = None,
    *,
    method: str | None = None,
    extrapolation: str | complex = "nan",
    axis: int | str | None = None,
    nan: str | None = None,
    step: Any = None,
    num: Any = None,
    like: Any = None,
    join: Any = None,
    points: Any = None,
    max_gap: Any = None,
    repeats: str = "error",
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Any = None,
    out: Any = None,
) -> Any:
    """Interpolate along one axis. Every other axis holds series, which share one search.

    Args:
        x: The position of each sample, in any order: numbers or ``datetime64``. None stands for
            the axis's coordinate, or else for index × spacing.
        y: The samples: a NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        xq: The positions to interpolate at. Their shape takes the place of the axis.
        method: linear, nearest (ties to the lower), nearest-up, previous, next, pchip, spline
            or sinc. By default linear; nearest for labels and masks; or sinc to lower a sound or
            to a rate such as "8kHz".
        extrapolation: Outside the range of ``x``: nan, with a warning; extrapolate; clamp;
            error; or a number.
        axis: By default the first signal axis, which on a bare array is axis 0.
        nan: fill interpolates across NaN and Inf. propagate lets them spread, as they do by
            default, but without a warning.
        step: Instead of ``xq``, a grid with this step from the first position, as 2 or "0.2um".
        num: Instead of ``xq``, this many points from the first position to the last.
            Both take several axes, as ``{"y": 512, "x": 512}``, and ``step`` takes "finest".
        like: Instead of ``xq``, the grid of this ``Array`` or ``Table``, on all shared axes.
        join: A ``Table``, or a list of them, to put beside ``y`` on a grid that spans them all.
        points: Instead of ``xq``, scattered points: a ``Table``, a ``DataFrame`` or a mapping whose
            columns are named after axes, or rows of indices. For an ``Array`` it gives a ``Table``.
        max_gap: Leave NaN between samples that lie further apart than this.
        repeats: For samples at one position: error, first, last or mean.

    The other arguments are those of ``smooth``.
    """
    is_plain = step is num is like is max_gap is dtype is precision is layout is spacing is None
    is_plain &= join is points is None and (nan, repeats) == (None, "error")
    if is_plain and are_resident(x, y, xq):
        knots = argument(1, x)[0]
        queries = argument(2, xq)[0]
        with suppress(NeedsValues):
            return call(Resident, y, locals(), (x, xq))
    x = _positions(x)
    at = _positions(xq)
    if like is not None:
        like = argument(1, like)[0].description
    tables = join if isinstance(join, list | tuple) else [] if join is None else [join]
    others = [argument(number, table) for number, table in enumerate(tables, 1)]
    join = tuple(stand_in for stand_in, _ in others)
    table_names = tuple(f"table{number}" for number in range(len(tables) + 1))
    blocks = [*(block for _, block in others), *(column.values for column in (x, at) if column)]
    points = _points(points)
    return call(Interp, y, locals(), blocks)


def _points(given: Any) -> Points | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = Table(given, "none")
    elif hasattr(given, "iloc"):
        given = Table.from_pandas(given, "none")
    own, block = argument(1, given)
    return Points.of(to_host(block), own.description)


def _positions(given: Any) -> Column | None:
    if given is None:
        return None
    values = as_exact_block(given.data if isinstance(given, Array) else given)
    if values.dtype.kind in "UO":  # ISO dates, or Python's own
        is_dates = all(isinstance(v, str) or hasattr(v, "isoformat") for v in values.flat)
        try:
            values = values.astype("M8" if is_dates else np.longdouble)
        except (TypeError, ValueError):
            text = [v.isoformat() if hasattr(v, "isoformat") else str(v) for v in values.flat]
            if is_dates and all(map(is_iso_date, text)):  # of another calendar
                return Column("", np.reshape(text, values.shape))
            raise DTypeError("positions must be real numbers or dates") from None
    return Column("", as_plain(values, on_gpu(values)))
