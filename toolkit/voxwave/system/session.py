"""All that one call owns. The process itself owns only caches, so calls can follow each other."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Self

from voxwave.system.host import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


class Session:
    """Within ``with``, it is the current one, also in the threads that it starts."""

    def __init__(self, streams: tuple[int, int, int] = (0, 1, 2)) -> None:
        self.stdin, self.stdout, self.stderr = streams
        self.started = time.perf_counter()
        #: Closes files, joins threads and restores settings when the call ends.
        self.cleanup = ExitStack()
        self.cancelled = threading.Event()
        #: How many batches have threads at work, which may be stuck on a pipe.
        self.batches = 0
        #: An entry for each thread that is at work in ``in_parallel``.
        self.busy: list[None] = []
        #: What removes each unfinished output, by its name.
        self.unfinished: dict[str, Callable[[], None]] = {}
        #: Held while an output is created or published, so that a signal finds it before or after.
        self.changing = threading.RLock()
        self._rehearsals: list[Callable[[], None]] = []
        self._first_miss = threading.Lock()

    @cached_property
    def cores(self) -> int:
        return usable_cores()

    @cached_property
    def helpers(self) -> "ThreadPoolExecutor":
        """Return the threads of ``in_parallel``."""
        return self.threads(self.cores, "helper")

    def threads(self, count: int, name: str) -> "ThreadPoolExecutor":
        from concurrent.futures import ThreadPoolExecutor  # slow for --help

        pool = ThreadPoolExecutor(count, f"voxwave-{name}", _current.set, (self,))
        self.cleanup.callback(pool.shutdown, cancel_futures=True)
        return pool

    def on_large_pipe(self, size: int) -> None:
        """This hears now and then how much of a large input has come."""

    def on_round(self, state: str, fraction: float) -> None:
        """This hears, from any thread, how far a long loop within one block has come."""

    @contextmanager
    def offering_rehearsal(self, rehearse: Callable[[], None]) -> Iterator[None]:
        """Within this, a kernel that is missing may start the compiling of all that a job needs."""
        self._rehearsals.append(rehearse)
        try:
            yield
        finally:
            self._rehearsals.remove(rehearse)

    def on_missing_kernel(self) -> None:
        """This hears of each kernel that is about to be compiled."""
        if self._first_miss.acquire(blocking=False):
            self.on_compiling()
            for rehearse in self._rehearsals[:1]:
                rehearse()

    def on_compiling(self) -> None:
        """This hears once that the call has to wait for the compiler."""

    def abandon(self) -> None:
        """Remove all unfinished outputs and block new ones, for a process about to exit."""
        self.changing.acquire()
        for remove in list(self.unfinished.values()):
            remove()

    def __enter__(self) -> Self:
        self.cleanup.callback(_current.reset, _current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        self.cancelled.set()
        self.cleanup.close()


_current: ContextVar[Session] = ContextVar("session")
# The library's functions share one.
_library = Session()
# A forked child would have the pool but none of its threads.
os.register_at_fork(after_in_child=lambda: globals().update(_library=Session()))


def current_session() -> Session:
    return _current.get(_library)


def cores() -> int:
    return current_session().cores
