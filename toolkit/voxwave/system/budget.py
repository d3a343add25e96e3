"""A number of bytes that threads share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """First come, first served. A claim larger than the whole budget runs, but alone."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._claimed = 0
        self._queue = threading.Lock()
        self._changed = threading.Condition()

    @contextmanager
    def claim(self, size: int) -> Iterator[None]:
        with self._queue, self._changed:
            self._changed.wait_for(
                lambda: not self._claimed or self._claimed + size <= self.capacity
            )
            self._claimed += size
        try:
            yield
        finally:
            with self._changed:
                self._claimed -= size
                self._changed.notify()
