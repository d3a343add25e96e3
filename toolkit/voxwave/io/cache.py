"""Decoded strips and tiles, kept for the neighbouring blocks whose halos need them again."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future

from voxwave.core.inputs import HostArray
from voxwave.system.budget import Budget

# What Python itself takes for an entry, which outweighs a small strip.
_ENTRY_BYTES = 2048
# Decoding this share of the segments again costs as much as copying all through the cache.
_BEARABLE_REPEATS = 0.15


class Repeats:
    """How often the segments of one file are asked for again."""

    def __init__(self, segments: int) -> None:
        self._is_seen = bytearray(segments)
        self._requests = 0
        self._repeats = 0

    def are_rare(self, segments: range) -> bool:
        """Count a request for each. A count that is lost between threads does no harm."""
        self._requests += len(segments)
        self._repeats += self._is_seen.count(1, segments.start, segments.stop)
        self._is_seen[segments.start : segments.stop] = b"\1" * len(segments)
        return self._repeats <= _BEARABLE_REPEATS * self._requests


class SegmentCache:
    """A cache whose ``capacity`` is two thirds recent segments, and one third those in decoding."""

    def __init__(self, capacity: int = 48 * 2**20) -> None:
        self.capacity = capacity * 2 // 3
        self._decoding = Budget(capacity // 3)
        self._segments: OrderedDict[Hashable, tuple[Future[HostArray], int]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, size: int, decode: Callable[[], HostArray]) -> HostArray:
        """Return the segment, decoded once however many threads ask for it at the same time."""
        # Decoding holds the encoded bytes, the decoded ones, and often a copy.
        with self._decoding.claim(3 * size):
            future, is_new = self._find(key, size)
            if is_new:
                try:
                    future.set_result(decode())
                except BaseException as error:
                    future.set_exception(error)
            return future.result()

    def _find(self, key: Hashable, size: int) -> tuple[Future[HostArray], bool]:
        with self._lock:
            if key in self._segments:
                self._segments.move_to_end(key)
                return self._segments[key][0], False
            self._size += size + _ENTRY_BYTES
            while self._segments and self._size > self.capacity:
                self._size -= self._segments.popitem(last=False)[1][1]
            future: Future[HostArray] = Future()
            self._segments[key] = future, size + _ENTRY_BYTES
            return future, True
