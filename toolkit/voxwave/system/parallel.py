"""Work on all cores, by one pool of threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import wait
from typing import TypeVar

from voxwave.system.session import cores, current_session

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map on all cores. ``function`` should release the GIL, and must not call this itself."""
    work = list(items)
    lanes = min(cores(), len(work))
    if lanes < 2:
        return [function(item) for item in work]
    queue = iter(list(enumerate(work)))
    results: dict[int, R] = {}

    def drain() -> None:
        for index, item in queue:
            results[index] = function(item)

    futures = [current_session().helpers.submit(drain) for _ in range(lanes)]
    wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(work))]
