"""The order in which ``--stack`` takes its inputs."""

import os
import re
from collections.abc import Sequence

_NUMBER = re.compile(r"([0-9]+(?:[.,][0-9]+)*(?:e[-+][0-9]+)?)")
_SIGNS = ("-", "+")
#: After one of these, or at the start of a name, a minus joins no words.
_SEPARATORS = ("_", "=", " ", "(", "/", "-")


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Return a key that sorts plane2 before plane10."""
    parts = re.split(r"([0-9]+)", _stem(name))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def stack_order(names: Sequence[str]) -> list[str]:
    """Return the names as given or, if they differ only in numbers, by the values of those.

    A shell sorts them as text, which puts 10 before 2, and -0.5 before -1.
    """
    parts = [_NUMBER.split(_stem(name)) for name in names]
    if len({(len(one), one[-1]) for one in parts}) != 1:
        return list(names)
    fields = list(zip(*parts, strict=True))
    keys: list[list[tuple[float, ...]]] = [[] for _ in names]
    for place in range(1, len(fields), 2):
        signs = _signs(fields[place - 1], starts_name=place == 1)
        if signs is None:
            return list(names)
        for key, sign, value in zip(keys, signs, _values(fields[place]), strict=True):
            key.append(tuple(sign * number for number in value))
    return [names[index] for index in sorted(range(len(names)), key=keys.__getitem__)]


def _stem(name: str) -> str:
    """Drop the extension, unless it is a number, as in scan.001."""
    name = os.path.normpath(name).casefold().replace("\N{MINUS SIGN}", "-")
    stem, extension = os.path.splitext(name)
    return name if extension[1:].isdigit() else stem


def _signs(texts: Sequence[str], starts_name: bool) -> list[int] | None:
    """Return the sign that each text gives the number after it, or None if they differ in more."""
    if len(set(texts)) == 1:
        # A minus that every name has is a hyphen, as in img-1, unless it cannot be, as in z_-1.
        before = texts[0].removesuffix("-")
        is_apart = before.endswith(_SEPARATORS) or (starts_name and not before)
        return [-1 if is_apart and before != texts[0] else 1] * len(texts)
    shortest = min(texts, key=len)
    for shared in shortest, shortest[:-1]:
        if set(texts) <= {shared, *(shared + sign for sign in _SIGNS)}:
            return [-1 if text == f"{shared}-" else 1 for text in texts]
    return None


def _values(texts: Sequence[str]) -> list[tuple[float, ...]]:
    """Read decimal fractions; or counters between dots, as in 2024.1.10, or in 1.9 and 1.10."""
    groups = [re.split(r"[.,]", text.partition("e")[0]) for text in texts]
    fractions = [group[1] for group in groups if len(group) == 2]
    # Nobody ends a fraction in a needless zero, unless all are padded to one width.
    has_counters = len(set(map(len, fractions))) > 1 and any(
        len(fraction) > 1 and fraction.endswith("0") for fraction in fractions
    )
    has_exponents = any("e" in text for text in texts)
    is_whole = not fractions and not has_exponents
    if is_whole or has_counters or any(len(group) > 2 for group in groups):
        return [tuple(map(int, group)) for group in groups]
    return [(float(text.replace(",", ".")),) for text in texts]
