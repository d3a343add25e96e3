"""Listed values along an axis: a coordinate, or a table's column of text."""

import math
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from voxwave.core.calendars import Calendar
from voxwave.core.deferred_warnings import defer_warning
from voxwave.core.errors import ParameterError
from voxwave.core.regions import as_slice
from voxwave.core.rounded_times import step_before_rounding
from voxwave.core.units import Quantity, units_of
from voxwave.core.zones import Zone

#: The name of a spectrum's coordinate.
FREQUENCY = "frequency"
#: The usual names of a coordinate of longitudes.
LONGITUDES = ("lon", "long", "lng", "longitude")
# How far a row may lie from an even grid, in steps, if rounding does not account for it.
_EVEN_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class Column:
    #: Empty in a table without a header.
    name: str
    #: Numbers, strings, dates (datetime64) or times of day (timedelta64).
    values: Any
    #: Its position among all the table's columns.
    place: int = 0
    #: The unit of numbers, where the header gives one that voxwave knows.
    unit: str = ""
    #: For dates with a time zone: the values are UTC, and are shown this many minutes ahead.
    utc_offset: int | None = None
    #: Where the clocks change. It overrules ``utc_offset``, which is 0 if the rows differ in it.
    zone: Zone | None = None
    #: For days that repeat: the label of a column that may hold the time of day, but was not read.
    unread_clock: str = ""
    #: For numbers that count the time since an epoch.
    calendar: Calendar | None = None
    #: The step that the user has given its rows, whatever it holds.
    assumed_step: Quantity | None = None
    #: What else its file says of it, by CF's names: ``units`` as spelled, ``long_name`` and so on.
    attributes: tuple[tuple[str, Any], ...] = ()

    @property
    def label(self) -> str:
        """Return the column as messages name it."""
        return repr(self.name) if self.name else str(self.place)

    @property
    def holds_times(self) -> bool:
        return self.values.dtype.kind in "mM"

    def rows(self, span: range) -> Self:
        step = self.assumed_step
        step = step and Quantity(step.value * abs(span.step), step.unit)
        return replace(self, values=self.values[as_slice(span)], assumed_step=step)

    def between_rows(self, indices: Any) -> Self | None:
        """Return its values at indices with fractions, on lines between rows. Text has none."""
        indices = np.asarray(indices)
        values = self.values
        is_on_rows = np.all(
            (indices == np.floor(indices)) & (indices >= 0) & (indices < len(values))
        )
        if is_on_rows:
            return replace(self, values=values[indices.astype(np.intp)], assumed_step=None)
        if values.dtype.kind not in "iufmM" or len(values) < 2:
            return None
        below = np.nan_to_num(np.floor(indices)).clip(0, len(values) - 2).astype(np.intp)
        if not self.holds_times:
            values = values.astype(np.promote_types(values.dtype, np.float64))
        elif np.datetime_data(values.dtype)[0] != "ns":
            values = values.astype(f"{values.dtype.kind}8[us]")
        between = values[below] + (values[below + 1] - values[below]) * (indices - below)
        return replace(self, values=between, assumed_step=None)

    def as_dates(self) -> Self:
        """Return it as a table shows it: numbers since an epoch become dates."""
        if self.calendar is None:
            return self
        dates = self.calendar.dates(self.values)
        return replace(self, values=dates, unit="", calendar=None, attributes=())

    def with_step(self, spacing: Quantity) -> Self:
        """Return it under ``--spacing``. Numbers without a unit learn it, if the step fits one."""
        unit = self.unit
        if not (unit or self.holds_times) and self.usual_step:
            fitting = (
                one
                for one in units_of(spacing.measures)
                if math.isclose(spacing.to(one), abs(self.usual_step), rel_tol=1e-4)
            )
            unit = next(fitting, "")
        return replace(self, unit=unit, assumed_step=spacing)

    @property
    def local(self) -> Any:
        """Return its dates or times as the clocks of its zone show them."""
        if self.zone:
            return self.values + self.zone.offsets(self.values)
        return self.values + np.timedelta64(self.utc_offset or 0, "m")

    def from_local(self, local: Any) -> Any:
        """Return dates on its zone's clocks as UTC. In a repeated hour, the first is taken."""
        if self.zone:
            return self.zone.instants(local.reshape(-1))[0].reshape(local.shape)
        return local - np.timedelta64(self.utc_offset or 0, "m")

    @cached_property
    def offsets(self) -> Any:
        """Return the distances from the first row, in the column's unit or in seconds."""
        values = self.values
        if self.holds_times:
            return (values - values[0]) / np.timedelta64(1, "s")
        # Subtracting first keeps the digits of large integers.
        wide = values if values.dtype.kind == "f" else values.astype(np.longdouble)
        with np.errstate(all="ignore"):
            return (wide - wide[0]).astype(np.float64)

    @cached_property
    def mean_step(self) -> float | None:
        """Return the mean distance between rows, which is negative if they descend."""
        if self.values.dtype.kind not in "biufmM":
            return None
        step = float(self.offsets[-1]) / (len(self.values) - 1) if len(self.values) > 1 else 0.0
        return step if step and math.isfinite(step) else None

    @cached_property
    def usual_step(self) -> float | None:
        """Return the mean distance between rows, without the gaps where rows are missing."""
        if self.is_even or self.mean_step is None:
            return self.rounded_step or self.mean_step
        steps = np.diff(self.offsets)
        middle = np.median(steps[np.isfinite(steps)]) if np.isfinite(steps).any() else 0
        # Their mean, since rounded positions make the steps differ.
        usual = steps[np.abs(steps - middle) < abs(middle) / 2]
        if (steps == 0).mean() > 0.1:  # a clock that ticks more slowly than the rows come
            usual = steps[np.abs(steps) < 4 * abs(middle)]
        return float(usual.mean()) if len(usual) else self.mean_step

    @property
    def spacing(self) -> Quantity | None:
        """Return ``usual_step`` as a length. Numbers without a unit are taken as seconds."""
        if self.usual_step is None:
            return None
        step = abs(self.usual_step)
        # A dataset's positions are rounded multiples of the step that was meant.
        if self.attributes:
            step = float(f"{step:.{6 if self.values.dtype == np.float32 else 12}g}")
        if self.holds_times and step >= 86400:
            return Quantity(step / 86400, "d")
        return Quantity(step, "s" if self.holds_times else self.unit or "s")

    def unit_for(self, given: str, axis: str = "", bare: str = "a bare number") -> str:
        """Return its own unit, for converting a length that was given in another.

        A refusal names the ``axis``, and ``bare`` as the way to do without a unit.
        """
        if self.holds_times or self.unit or not given:
            return "s" if self.holds_times else self.unit or "s"
        named = self.name or "time"
        step = abs(self.usual_step or 1)
        if FREQUENCY in named.lower():
            raise ParameterError(
                f"the coordinate {self.label} holds frequencies, {step:.6g} apart, and takes no "
                f"length with a unit here; give {bare}"
            )
        is_in_seconds = Quantity(1, given).measures == "time" and Quantity(1, given).to("s") <= 1
        if is_in_seconds and step < 1 and not dict(self.attributes).get("units"):
            # Clocks that count milliseconds or samples do not count in fractions.
            defer_warning(
                f"the coordinate {self.label} names no unit, and is taken as seconds; "
                f"say which in its header, as in '{named} (s)' or '{named} (ms)'"
            )
            return "s"
        spacing = f"{axis}={step:.6g}{given}".removeprefix("=")
        raise ParameterError(
            f"the coordinate {self.label} names no unit that {given} converts to; give {bare}, "
            f"or say how long its steps are, as with --spacing {spacing}"
        )

    @cached_property
    def is_ordered(self) -> bool:
        """Whether its rows only rise or only fall. They may repeat a value."""
        steps = np.diff(self.offsets)
        return bool((steps >= 0).all() or (steps <= 0).all())

    @cached_property
    def _drift(self) -> float:
        """This is how far a row lies from an even grid at most, in steps."""
        return float(np.abs(self.offsets / self.mean_step - np.arange(len(self.values))).max())

    @cached_property
    def rounded_step(self) -> float | None:
        """Return the true step of times that only their rounding has made uneven."""
        unit = "s" if self.holds_times else self.unit or "s"
        if self.mean_step is None or not _EVEN_TOLERANCE < self._drift < 1:
            return None
        if Quantity(1, unit).measures != "time":
            return None
        # Whole seconds or days that differ are meant to, as Monday, Wednesday and Friday are.
        second = Quantity(1, "s").to(unit)
        return step_before_rounding(self.offsets, second, second / 5)

    @cached_property
    def is_even(self) -> bool:
        """Local days, months and years count as even, though their lengths differ."""
        if self.mean_step is None:
            return len(self.values) < 2
        if self._drift <= _EVEN_TOLERANCE or self.rounded_step:
            return True
        if self.calendar:
            months = np.diff(self.calendar.months(self.values))
            return bool(months[0] and (months == months[0]).all() and self._drift < 0.15)
        if self.values.dtype.kind != "M":
            return False
        steps = np.diff(self.local)
        day = np.timedelta64(1, "D")
        if steps[0] and (steps == steps[0]).all() and not steps[0] % day:
            return True
        months = np.diff(self.local.astype("M8[M]").astype(np.int64))
        return bool(months[0] and (months == months[0]).all() and self._drift < 0.15)


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's text, which runs along its first axis. Its series are named as channels."""

    text: tuple[Column, ...] = field(default=(), kw_only=True)

    def rows(self, span: range) -> Self:
        return replace(self, text=tuple(column.rows(span) for column in self.text))

    def dropped_text(self, reason: str) -> dict[str, str]:
        """Return the warning, by topic, for a result that has no place for the text."""
        if not self.text:
            return {}
        labels = ", ".join(column.label for column in self.text)
        subject = f"columns {labels} are" if len(self.text) > 1 else f"column {labels} is"
        return {"text": f"the text {subject} dropped, since {reason}"}

    def skipped_digits(self) -> dict[str, str]:
        """Return the warning, by topic, for text that a reader may expect among the statistics."""
        labels = [column.label for column in self.text if _is_padded(column.values)]
        if not labels:
            return {}
        return {
            "digits": f"{', '.join(labels)}: digits with leading zeros are text, and are left out; "
            "if they are measurements, save them without those zeros"
        }


def _is_padded(cells: Any) -> bool:
    """Return whether text is mostly numbers, and some of them have leading zeros."""
    sample = [str(cell).strip() for cell in cells[:: len(cells) // 1000 + 1]]
    numbers = [cell for cell in sample if re.fullmatch(r"[-+]?\d+([.,]\d*)?", cell)]
    if 2 * len(numbers) < sum(map(bool, sample)) or not numbers:
        return False
    return any(re.fullmatch(r"\s*0\d+\s*", str(cell)) for cell in cells)


def civil_dates(year: Any, month: Any, day: Any) -> Any:
    """Make dates from arrays of integers, with NaT where the calendar has no such day."""
    first = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    dates = first.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == first)
    return np.where(exists, dates, np.datetime64("NaT", "D"))


def compact_dates(numbers: Any) -> Any:
    """Return the dates that numbers such as 19580329 spell, or None unless all of them do."""
    if not numbers.size or not 1600_00_00 < numbers.min() <= numbers.max() < 2300_00_00:
        return None
    whole = numbers.astype(np.int64)
    dates = civil_dates(whole // 10000, whole // 100 % 100, whole % 100)
    return None if (whole != numbers).any() or np.isnat(dates).any() else dates
