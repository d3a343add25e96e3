"""Loops for the CPU that Numba compiles. Import a module that uses this only when it is to run."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Return the function as machine code that frees the GIL, and is cached on disk."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # no folder for the cache can be written
        return cast(Function, numba.njit(function, nogil=True, error_model="numpy"))
