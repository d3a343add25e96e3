"""Plans: the radices of a transform's stages, in order. Their product is its length."""

import math
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from voxwave.core.axes import PerAxis
from voxwave.core.errors import ParameterError
from voxwave.core.units import whole_number

Plan = tuple[int, ...]
#: What the user asks for: auto, one radix to prefer, or the stages.
RadixRequest = None | int | Plan
LARGEST_RADIX = 16


def parse_radix(given: Any) -> PerAxis[RadixRequest]:
    """Read "auto", 4, "4,5,6", a sequence, "y=4,4,8 x=16,16", a list of those, or a mapping."""
    if isinstance(given, list | tuple) and given and all(isinstance(one, str) for one in given):
        if len(given) > 1 and not all("=" in one for one in given):
            raise ParameterError("--radix is given more than once, so each must name its axis")
        given = " ".join(given)
    if isinstance(given, str) and "=" in given:
        pairs = [part.split("=") for part in given.split()]
        if any(len(pair) != 2 for pair in pairs):
            raise ParameterError(f"give one axis a time, as in --radix y=4,4 --radix x=8: {given}")
        return PerAxis.named("radix", pairs, _wish)
    if isinstance(given, Mapping):
        return PerAxis.named("radix", list(given.items()), _wish)
    return PerAxis("radix", (_wish(given),))


def _wish(given: Any) -> RadixRequest:
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, str):
        if given.strip() == "auto":
            return None
        given = given.split(",") if "," in given else given
    if isinstance(given, Iterable) and not isinstance(given, str):
        return tuple(map(_radix, given))
    return None if given is None else _radix(given)


def _radix(given: Any) -> int:
    if (radix := whole_number(given, 2, LARGEST_RADIX)) is None:
        raise ParameterError(
            f"a radix is a whole number from 2 to {LARGEST_RADIX}, or auto, not {given!r}"
        )
    return radix


def requested_plan(wish: int | Plan, length: int, name: str) -> Plan:
    if isinstance(wish, tuple):
        if math.prod(wish) == length:
            return wish
        problem = f"the radices {','.join(map(str, wish))} multiply to {math.prod(wish)}"
    else:
        stages = []
        rest = length
        while rest % wish == 0:
            stages.append(wish)
            rest //= wish
        if (others := fewest_stages(rest)) is not None:
            return (*stages, *others)
        problem = f"radices go up to {LARGEST_RADIX}"
    factors = prime_factors(length)
    prime = ", a prime" if factors else ""
    shown = " = " + " × ".join(map(str, factors)) if len(factors) > 1 else prime
    raise ParameterError(
        f"{problem}, but axis {name} has length {length}{shown}; --radix auto takes any length"
    )


@cache
def fewest_stages(length: int) -> Plan | None:
    """Return the shortest plan with the most even radices, largest first.

    A length with a prime factor over 13 has none.
    """
    if length == 1:
        return ()
    rests = ((r, fewest_stages(length // r)) for r in range(2, LARGEST_RADIX + 1) if not length % r)
    plans = [tuple(sorted((r, *rest), reverse=True)) for r, rest in rests if rest is not None]
    return min(plans, key=lambda plan: (len(plan), plan), default=None)


def prime_factors(number: int) -> list[int]:
    factors = []
    trial = 2
    while trial * trial <= number:
        if number % trial:
            trial += 1
        else:
            factors.append(trial)
            number //= trial
    return [*factors, number] if number > 1 else factors
