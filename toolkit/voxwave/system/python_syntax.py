"""Using Python's own parser from several threads.

Python 3.11 counts the depth of the tree that ``ast`` is building once for all threads. If another
thread parses meanwhile, it raises SystemError, "AST constructor recursion depth mismatch".
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_ATTEMPTS = 5
_turn = threading.RLock()


def parse_in_turn(parse: Callable[[], T]) -> T:
    """Call a function that uses ``ast``. It must be one that can be called again."""
    with _turn:
        # The lock cannot hold back other libraries' threads, such as Dask's.
        for _ in range(_ATTEMPTS - 1):
            with suppress(SystemError):
                return parse()
        return parse()
