"""Numbers and dates as cells of text, and cells as lines."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.inputs import HostArray
from voxwave.io.formats.text.numbers import Cells

TEXT = pa.large_string()
#: Arrow's usual pool would keep some 20 MiB for each thread that has spelled a batch.
POOL = pa.system_memory_pool()


def joined_lines(columns: list[Cells], between: str) -> Any:
    delimiter, newline, nothing = (pa.scalar(s, TEXT) for s in (between, "\n", ""))
    columns[-1] = pc.binary_join_element_wise(columns[-1], nothing, newline, memory_pool=POOL)
    lines = pc.binary_join_element_wise(*columns, delimiter, memory_pool=POOL)
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int64)[len(lines)]]


def number_cells(values: HostArray) -> Cells:
    """Return the fewest digits that give each value back as a float64, or as an integer."""
    if values.dtype.kind in "biu":
        whole = values.view(np.uint8) if values.dtype.kind == "b" else values
        return pc.cast(
            pa.array(whole.astype(whole.dtype.newbyteorder("="))), TEXT, memory_pool=POOL
        )
    with np.errstate(all="ignore"):
        doubles = values.astype(np.float64)
    cells = pc.cast(pa.array(doubles), TEXT, memory_pool=POOL)
    # Whole numbers are spelled in full, since they may be counts or times in an integer type.
    whole = (np.abs(doubles) >= 1e10) & (np.abs(doubles) <= 2**64) & (values == np.rint(values))
    in_full = whole | (
        (values != doubles) & (np.abs(doubles) >= 2**52) & (np.abs(doubles) <= 2**64)
    )
    if in_full.any():
        digits = [
            str(int(v)) if v == int(v) else np.format_float_positional(v) for v in values[in_full]
        ]
        cells = pc.replace_with_mask(cells, pa.array(in_full), pa.array(digits, TEXT))
    return cells


def in_coarsest_unit(dates: HostArray, allows_days: bool) -> HostArray:
    for unit in ("D", "s", "ms", "us")[not allows_days :]:
        rounded = dates.astype(f"M8[{unit}]")
        if ((rounded == dates) | np.isnat(dates)).all():
            return rounded
    return dates.astype("M8[ns]")


def date_cells(dates: HostArray, zone: str | Cells) -> Cells:
    """Return the dates in ISO 8601."""
    cells = pc.replace_substring(pc.cast(pa.array(dates), TEXT), " ", "T")
    ending = pa.scalar(zone, TEXT) if isinstance(zone, str) else zone
    cells = pc.binary_join_element_wise(cells, ending, pa.scalar("", TEXT))
    return pc.fill_null(cells, "NaT")


def clock_cell(stamp: np.datetime64, hours: Any) -> str:
    """Return a time of day, whose hours may pass 24."""
    return "NaT" if hours is None else f"{int(hours.total_seconds()) // 3600:02}{str(stamp)[13:]}"
