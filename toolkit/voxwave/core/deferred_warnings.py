"""Assumptions that are made deep within binding a step, where no warning can be returned."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_raised: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    found: list[str] = []
    token = _raised.set(found)
    try:
        yield found
    finally:
        _raised.reset(token)


def defer_warning(message: str) -> None:
    if (found := _raised.get()) is not None and message not in found:
        found.append(message)
