"""Physical quantities and sizes in bytes, as people and files spell them."""

import math
import operator
import re
from contextlib import suppress
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

from voxwave.core.errors import ParameterError

# unit: (what it measures, size in metres, seconds or degrees, other spellings, the last in full)
_UNITS: dict[str, tuple[str, float, str]] = {
    "pm": ("length", 1e-12, "picometer"),
    "angstrom": ("length", 1e-10, "å ångström angstrom"),
    "nm": ("length", 1e-9, "nanometer"),
    "um": ("length", 1e-6, "μm micron micrometer"),
    "mm": ("length", 1e-3, "millimeter"),
    "cm": ("length", 1e-2, "centimeter"),
    "m": ("length", 1.0, "meter"),
    "km": ("length", 1e3, "kilometer"),
    "in": ("length", 0.0254, "inches inch"),
    "ft": ("length", 0.3048, "feet foot"),
    "ps": ("time", 1e-12, "picosecond"),
    "ns": ("time", 1e-9, "nsec nanosecond"),
    "us": ("time", 1e-6, "μs μsec usec microsecond"),
    "ms": ("time", 1e-3, "msec millisecond"),
    "s": ("time", 1.0, "sec second"),
    "min": ("time", 60.0, "minute"),
    "h": ("time", 3600.0, "hr hrs hour"),
    "d": ("time", 86400.0, "day"),
    "yr": ("time", 31557600.0, "yrs year"),
    "deg": ("angle", 1.0, "° degree"),
}
_HERTZ = {"hz": 1.0, "khz": 1e3}
_SPELLINGS = {
    spelling: unit for unit, (*_, others) in _UNITS.items() for spelling in (unit, *others.split())
}
_NUMBER_AND_UNIT = re.compile(
    r"\s*([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))\s*(\S*)\s*", re.IGNORECASE
)


class Quantity(NamedTuple):
    """A number with a unit. The empty unit means samples."""

    value: float
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.value:g}{self.unit}"

    @property
    def measures(self) -> str:
        """Return one of length, time, angle and samples."""
        return _UNITS[self.unit][0] if self.unit else "samples"

    def to(self, unit: str) -> float:
        """Return the value in another unit of the same kind."""
        if unit == self.unit:
            return self.value
        target = Quantity(1, _known_unit(unit))
        if target.measures != self.measures:
            raise ParameterError(f"{self} measures {self.measures} and cannot be given in {unit}")
        # Fifteen digits drop the binary noise of the factors: 300 nm is 0.3 um, exactly.
        return float(f"{self.value * _UNITS[self.unit][1] / _UNITS[target.unit][1]:.15g}")


def canonical_unit(spelling: str) -> str | None:
    """Return the short ASCII name of a unit, or None if it is not one that voxwave knows."""
    unescaped = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), spelling)
    # casefold also maps the micro sign to mu, and the angstrom sign to a letter.
    name = unescaped.strip().casefold().replace("metre", "meter")
    singular = name.removesuffix("s") if len(name) > 3 else name
    return _SPELLINGS.get(name) or _SPELLINGS.get(singular)


def unit_in_name(name: str) -> str | None:
    """Return the unit that a column is named after, as in "year", "Elapsed days" or "km"."""
    words = [word for word in re.findall(r"[^\W\d_]{2,}", name) if word.lower() != "in"]
    units = list(filter(None, map(canonical_unit, words)))
    # In a longer name, "mm" or "min" as often means something else.
    is_sure = units and (
        len(words) <= 1 or (Quantity(1, units[0]).measures == "time" and units[0] != "min")
    )
    is_minutes = any(word.lower() in ("mins", "minutes") for word in words)
    return units[0] if is_sure or (units and is_minutes) else None


def units_of(measures: str) -> list[str]:
    return [unit for unit, (kind, *_) in _UNITS.items() if kind == measures]


def unit_name(unit: str) -> str:
    return _UNITS[unit][2].split()[-1]


def _known_unit(spelling: str) -> str:
    unit = canonical_unit(spelling)
    if unit is None:
        remedy = f"use one of {', '.join(_UNITS)}, or none for samples"
        if re.match(r"-\d", spelling):
            remedy = "a comma parts two values, and each takes its unit, as in 5Hz,20Hz"
        raise ParameterError(f"unknown unit {spelling!r}; {remedy}")
    return unit


def parse_quantity(given: object) -> Quantity:
    """Read 2, "2", "0.3um", or a pair of value and unit."""
    match given:
        case (Real() as value, str() as unit):
            return Quantity(float(value), unit and _known_unit(unit))
    if isinstance(given, str):
        if match := _NUMBER_AND_UNIT.fullmatch(given):
            return Quantity(float(match[1]), match[2] and _known_unit(match[2]))
    elif hasattr(given, "__float__") and not getattr(given, "ndim", 0):
        return Quantity(float(given))
    raise ParameterError(f"{given!r} is not a number or a length such as 0.3um")


def parse_real(name: str, given: Any) -> float:
    try:
        return float(given)
    except (TypeError, ValueError):
        raise ParameterError(f"{name} must be a real number, not {given!r}") from None


def parse_width(name: str, given: object) -> Quantity:
    width = parse_quantity(given)
    if not 0 <= width.value < math.inf:
        raise ParameterError(f"{name} must be finite and not negative, not {width}")
    return width


def simplest(value: float) -> Fraction:
    """Return the ratio that a float was most likely rounded from, such as 1/10 for 0.1."""
    ratio = Fraction(value).limit_denominator(10**6)
    return ratio if abs(ratio - Fraction(value)) <= 4e-15 * abs(value) else Fraction(repr(value))


def parse_number(text: str) -> int | float | complex | None:
    """Return the number that text spells, if any. Integers of up to 64 bits stay exact."""
    if "_" in text or not re.search(r"\d|nan|inf", text, re.IGNORECASE):
        return None
    with suppress(ValueError):
        value = float(text)
        is_whole = 2**53 <= abs(value) <= 2**64 and Fraction(text).denominator == 1
        return int(Fraction(text)) if is_whole else value
    with suppress(ValueError):
        return complex(text)
    return None


def whole_number(given: Any, least: int, most: int) -> int | None:
    """Read an integer or its text. Anything else, or one outside the range, gives None."""
    try:
        number = int(given) if isinstance(given, str) else operator.index(given)
    except (TypeError, ValueError):
        return None
    return number if least <= number <= most else None


def parse_interval(given: object) -> Quantity:
    """Read a quantity, in which a rate such as 48kHz stands for the time between samples."""
    match = _NUMBER_AND_UNIT.fullmatch(given) if isinstance(given, str) else None
    if match and match[2].lower() in _HERTZ:
        rate = float(match[1]) * _HERTZ[match[2].lower()]
        return Quantity(1 / rate if rate else math.inf, "s")
    return parse_quantity(given)


def parse_spacing(given: object) -> Quantity:
    """Read the distance between samples, which must be positive and have a unit."""
    spacing = parse_interval(given)
    if not spacing.unit or not 0 < spacing.value < math.inf:
        raise ParameterError(f"a spacing must be positive and have a unit, as in 0.1um: {spacing}")
    return spacing


def declared_spacing(value: object, unit: object, measures: str) -> Quantity | None:
    """Return a file's spacing, or None if it is absent, malformed or a placeholder."""
    try:
        spacing = parse_spacing(Quantity(float(str(value)), str(unit)))
    except ValueError:
        return None
    too_small_to_be_real = spacing.measures == "length" and spacing.to("m") < 1e-14
    return None if too_small_to_be_real or spacing.measures != measures else spacing


def parse_bytes(text: str) -> int:
    """Read a size such as 512M or 1.5GiB. K, M, G and T are powers of 1024."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?b?\s*", text.lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < 1:
        raise ParameterError(f"{text!r} is not a size such as 512M or 2G")
    return size


def format_bytes(size: int) -> str:
    """Write a size for ``parse_bytes``, rounded up so that it can be offered as a remedy."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{math.ceil(size / 1024**power * 10) / 10:g}{'BKMGT'[power]}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
