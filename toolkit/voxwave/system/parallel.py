"""Work on all cores, by the threads of the session."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from typing import TypeVar

from voxwave.system.session import current_session

T = TypeVar("T")
R = TypeVar("R")


class _Thread(threading.local):
    is_counted = False


_thread = _Thread()


def in_parallel(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map, with help from every core that is or becomes free. ``function`` should release the GIL.

    The caller works too, so calls may nest, and when all cores are busy no item changes threads.
    """
    work = list(items)
    session = current_session()
    if len(work) < 2 or session.cores < 2:
        return [function(item) for item in work]
    queue = iter(list(enumerate(work)))
    busy = session.busy
    results: dict[int, R] = {}
    helping: list[Future[None]] = []

    # If it referred to assist itself, that cycle would keep the caller's blocks alive.
    def drain(helper: Callable[[], None] | None) -> None:
        try:
            for index, item in queue:
                while helper and len(busy) < session.cores and len(helping) < len(work) - index - 1:
                    busy.append(None)
                    helping.append(session.helpers.submit(helper))
                results[index] = function(item)
        except BaseException:
            list(queue)  # so that the others stop too
            raise

    def assist() -> None:
        _thread.is_counted = True
        try:
            drain(None)
        finally:
            busy.pop()

    if is_new := not _thread.is_counted:
        _thread.is_counted = True
        busy.append(None)
    try:
        drain(assist)
    finally:
        if is_new:
            _thread.is_counted = False
            busy.pop()
        for future in helping:
            if future.cancel():
                busy.pop()
        wait([future for future in helping if not future.cancelled()])
    for future in helping:
        if not future.cancelled():
            future.result()
    return [results[index] for index in range(len(work))]
